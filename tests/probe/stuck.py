"""A small program that gets stuck in the way that its argument names, and says `ready` just before."""

import ctypes
import faulthandler
import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time


def ready():
    print("ready", flush=True)


def sleep(seconds=86400):
    ready()
    time.sleep(seconds)


def secrets(step=7):
    password = os.environ["DB_PASSWORD"]
    innocent = "quiet-literal-4f1c"
    settings = {"wandb": "nested-literal-9a2e"}
    pin = 83920174
    ready()
    time.sleep(86400)
    return password, innocent, settings, pin


def threads():
    for _ in range(200):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    sleep()


def flock(take=fcntl.flock):
    with open("cache.lock", "w") as file:
        ready()
        take(file, fcntl.LOCK_EX)
        print("locked", flush=True)
        time.sleep(86400)


def lockf():
    flock(fcntl.lockf)


def fifo():
    os.mkfifo("shard.fifo")
    ready()
    os.open("shard.fifo", os.O_RDONLY)


def tcp():
    server = socket.create_server(("127.0.0.1", 7001))
    client = socket.create_connection(server.getsockname(), timeout=600)
    ready()
    client.recv(1)


def uninterruptible():
    """A parent is in state D until the child that borrows its memory has called exec."""
    os.mkfifo("never.fifo")
    ready()
    os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 9, "never.fifo", os.O_RDONLY, 0)])


def signal_handler():
    """In a handler, on the alternate stack that faulthandler sets up."""
    faulthandler.enable()
    libc = ctypes.CDLL(None)
    action = (ctypes.c_size_t * 19)()
    action[0], action[17] = ctypes.cast(libc.pause, ctypes.c_void_p).value, 0x08000000
    libc.sigaction(signal.SIGUSR1, action, None)
    ready()
    libc["raise"](signal.SIGUSR1)


def exit_when_sampled():
    ready()
    while not any("sample-0" in folders for _, folders, _ in os.walk(".")):
        time.sleep(0.01)


def zombie():
    child = subprocess.Popen(["sh", "-c", "exit 3"])
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    sleep()


def count_signals():
    """Real-time signals queue, so each one that was sent must arrive."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(signal.SIGRTMIN, lambda *_: None)
    sent = received = 0
    ready()
    while not os.path.exists("enough"):
        os.kill(os.getpid(), signal.SIGRTMIN)
        sent += 1
        os.write(writer, b"\0")
        received += len(os.read(reader, 4096)) - 1
    print(f"sent {sent}, lost {sent - received}", flush=True)


def steps():
    ready()
    for _step in range(10**6):
        time.sleep(0.05)


def abort(depth=3):
    token = os.environ["DB_PASSWORD"]
    ready()
    os.abort()
    return token


if __name__ == "__main__":
    globals()[sys.argv[1]]()
