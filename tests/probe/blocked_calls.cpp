// A thread blocked for ever in each kind of call. Should one return, it says so.
#include <linux/aio_abi.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

static char bytes[4 << 20];
static timespec day = {86400, 0};

static int connected(bool with_timeout, int sent = 0) {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  if (with_timeout) setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &day, sizeof day);
  send(ends[1], bytes, sent, 0);
  return ends[0];
}

static int end_of_a_pipe(int which) {
  int ends[2];
  return pipe(ends) ? -1 : ends[which];
}

static long in_epoll() {
  epoll_event event;
  return epoll_wait(epoll_create1(0), &event, 1, -1);
}

static long in_sigtimedwait() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  return sigtimedwait(&signals, nullptr, &day);
}

static long in_accept() {
  int server = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  bind(server, (sockaddr*)&address, sizeof address);
  listen(server, 1);
  setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &day, sizeof day);
  return accept(server, nullptr, nullptr);
}

static long in_semtimedop() {
  sembuf take = {0, -1, 0};
  return semtimedop(semget(IPC_PRIVATE, 1, 0600), &take, 1, &day);
}

static long in_io_getevents() {
  aio_context_t context = 0;
  io_event event;
  if (syscall(SYS_io_setup, 1, &context)) return pause();  // this kernel has no such call
  return syscall(SYS_io_getevents, context, 1, 1, &event, &day);
}

static long in_sem_wait() {
  sem_t semaphore;
  sem_init(&semaphore, 0, 0);
  timespec until = {time(nullptr) + day.tv_sec, 0};
  return sem_timedwait(&semaphore, &until);
}

static long in_write() { return write(end_of_a_pipe(1), bytes, sizeof bytes); }
static long in_send() { return send(connected(false), bytes, sizeof bytes, 0); }
static long in_recv_timed() { return recv(connected(true), bytes, 1, 0); }
static long in_recv_all() { return recv(connected(false, 10), bytes, 100, MSG_WAITALL); }
static long in_read() { return read(end_of_a_pipe(0), bytes, 100); }
static long in_poll() { return poll(nullptr, 0, 86400000); }
static long in_nanosleep() { return nanosleep(&day, nullptr); }
static long in_select() {
  timeval span = {day.tv_sec, 0};
  return select(0, nullptr, nullptr, nullptr, &span);
}

struct Call {
  const char* name;
  long (*make)();
};
#define CALL(name) {#name, name}
static Call calls[] = {
    CALL(in_epoll),      CALL(in_sigtimedwait), CALL(in_accept), CALL(in_semtimedop), CALL(in_io_getevents),
    CALL(in_write),      CALL(in_send),         CALL(in_recv_timed), CALL(in_recv_all), CALL(in_sem_wait),
    CALL(in_read),       CALL(in_poll),         CALL(in_nanosleep), CALL(in_select),
};

static void* block(void* argument) {
  Call* call = (Call*)argument;
  pthread_setname_np(pthread_self(), call->name);
  dprintf(1, "%s returned %ld\n", call->name, call->make());
  return nullptr;
}

int main() {
  pthread_t thread;
  for (Call& call : calls) pthread_create(&thread, nullptr, block, &call);
  pause();
}
