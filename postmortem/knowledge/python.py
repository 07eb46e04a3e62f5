"""Python itself: the standard library, the interpreter, and the system calls beneath them."""

from __future__ import annotations

import re

from .acts import Act
from .framework import Call, Framework, Functions, IdleLoop, Mark, NativeCall

# As py-spy's text shortens them. Left out are modules, such as `code` and `test`, whose names users give their scripts.
STANDARD_MODULES = frozenset(
    """
    asyncio bdb.py cmd.py codecs.py concurrent contextlib.py copy.py ctypes functools.py genericpath.py glob.py
    gzip.py http importlib json logging multiprocessing os.py pathlib pathlib.py pdb.py pickle.py posixpath.py
    queue.py re re.py runpy.py selectors.py shutil.py socket.py socketserver.py ssl.py subprocess.py tarfile.py
    tempfile.py threading.py traceback.py urllib weakref.py zipfile zipfile.py
    """.split()  # noqa: SIM905
)

FORK = Mark("_launch", "multiprocessing/popen_fork.py")
FORKS = (FORK, Mark("_serve_one", "multiprocessing/forkserver.py"))
"""A forked child has its parent's frames from one of these outward."""
PROCESS_JOIN = Mark("join", "multiprocessing/process.py")
WAITS_FOR_CHILDREN = (
    PROCESS_JOIN,
    Mark("wait", "multiprocessing/pool.py"),
    Mark("wait", "subprocess.py"),
    Mark("result", "futures/_base.py"),
)
POOL_WORKER = Mark("_process_worker", "futures/process.py")
POOL_RESULTS = Mark("_chain_from_iterable_of_lists", "futures/process.py")
SHARED_LOCK = re.compile(r"multiprocessing/synchronize|(?i:semlock)")
"""The file or the native function of a lock that works across processes."""
THREAD_START = "_bootstrap"
PROCESS_START = Mark("_bootstrap", "multiprocessing/process.py")
UNNAMED_TASK = re.compile(r"(Task-\d+)?")
UNRETRIEVED = "Task exception was never retrieved"

# Native frames of the interpreter.
EVALUATION = re.compile(r"_?PyEval_EvalFrame")
FINALIZATION = re.compile(r"Py_Finalize|atexit_callfuncs|_?_?run_exit_handlers")
GIL_WAIT = re.compile(r"take_gil|PyEval_(RestoreThread|AcquireThread)|PyGILState_Ensure|_PyEval_AcquireLock")
LOCK_FUNCTIONS = ("PyThread_", "_PyMutex")
MAIN_FUNCTIONS = ("__libc_start", "Py_Main", "Py_RunMain")

SYSTEM_CALLS = {
    **dict.fromkeys(("nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend"), Act.SLEEPING),
    **dict.fromkeys(("flock", "fcntl"), Act.FILE_LOCK),
    **dict.fromkeys(("open", "openat", "openat2"), Act.OPENING),
    **dict.fromkeys(("read", "readv", "pread64", "preadv", "recvfrom", "recvmsg"), Act.READING),
    **dict.fromkeys(("write", "writev", "pwrite64", "pwritev", "sendto", "sendmsg"), Act.WRITING),
    **dict.fromkeys(("fsync", "fdatasync"), Act.WRITING),
    **dict.fromkeys(("connect", "accept", "accept4"), Act.NETWORK),
    **dict.fromkeys(("wait4", "waitid"), Act.CHILD_PROCESS),
}
POLLS = frozenset(("poll", "ppoll", "select", "pselect6", "epoll_wait", "epoll_pwait"))

SOURCE_LINES = (
    (re.compile(r"\.(item|cpu|tolist|numpy|block_until_ready)\(\)"), Act.READING_RESULT),
    (re.compile(r"\bsleep\("), Act.SLEEPING),
    (re.compile(r"\b(flock|lockf)\("), Act.FILE_LOCK),
    (re.compile(r"\.acquire\(|^\s*with [\w.]+(, [\w.]+)*:", re.IGNORECASE), Act.THREAD_LOCK),
)
"""What a line of the user's code blocks in, for when no frame shows it."""
HANDLE_WAIT = re.compile(r"\.(wait|is_completed)\(\)")
BROKEN_CONNECTIONS = ("BrokenPipeError", "ConnectionResetError", "ConnectionRefusedError", "EOFError")
"""What is raised at one end of a pipe or a socket when the process at the other end has gone."""

NETWORK_ERRORS = (
    *("ConnectionError", "ConnectionResetError", "ConnectTimeout", "ReadTimeout", "ReadTimeoutError"),
    *("ChunkedEncodingError", "IncompleteRead", "RemoteDisconnected", "EndpointConnectionError"),
)
STORAGE_ACTS = (Act.OPENING, Act.READING, Act.FILE, Act.NETWORK, Act.UNINTERRUPTIBLE)

FRAMEWORK = Framework(
    calls=(
        Call("pdb.py", "interaction|_cmdloop", Act.BREAKPOINT, reach="anywhere"),
        Call("bdb.py", r"dispatch_\w+", Act.BREAKPOINT, reach="anywhere"),
        Call("threading.py", "_shutdown", Act.THREADS_AT_EXIT, reach="anywhere"),
        Call("multiprocessing/util.py", "_exit_function", Act.CHILDREN_AT_EXIT, reach="anywhere"),
        Call("queue.py", "get", Act.EMPTY_QUEUE, reach="primitive"),
        Call("multiprocessing/queues.py", "get", Act.EMPTY_QUEUE, reach="primitive"),
        Call("queue.py", "put|join", Act.FULL_QUEUE, reach="primitive"),
        Call("subprocess.py", "wait|communicate|run", Act.CHILD_PROCESS, reach="primitive"),
        Call("multiprocessing/process.py", "join", Act.CHILD_PROCESS, reach="primitive"),
        Call("multiprocessing/pool.py", "wait|get|next|join", Act.CHILD_PROCESS, reach="primitive"),
        Call("multiprocessing/synchronize.py", "__enter__", Act.THREAD_LOCK, reach="primitive"),
        Call("multiprocessing/synchronize.py", "wait", Act.EVENT, reach="primitive"),
        Call("multiprocessing/connection.py", "_?recv.*|_?send.*", Act.PIPE, reach="primitive"),
        Call("concurrent/futures/", "result|wait|as_completed|shutdown", Act.THREAD, reach="primitive"),
        Call("threading.py", "join", Act.THREAD, reach="primitive"),
        Call("threading.py", "wait", Act.EVENT, reach="primitive"),
        Call("threading.py", "acquire|__enter__", Act.THREAD_LOCK, reach="primitive"),
        Call("logging/__init__.py", "acquire|_acquireLock", Act.THREAD_LOCK, "logging", reach="primitive"),
        Call("socket.py", "readinto|accept|create_connection|getaddrinfo", Act.NETWORK, reach="primitive"),
        Call("ssl.py", "read|recv.*|send.*|do_handshake", Act.NETWORK, reach="primitive"),
        Call("asyncio/runners.py", "run", Act.EVENT_LOOP, reach="primitive"),
        Call("asyncio/base_events.py", "run_until_complete", Act.EVENT_LOOP, reach="primitive"),
        Call("uvloop/__init__.py", "run", Act.EVENT_LOOP, reach="primitive"),
        Call("asyncio/queues.py", "get", Act.EMPTY_QUEUE, reach="primitive"),
        Call("asyncio/queues.py", "put|join", Act.FULL_QUEUE, reach="primitive"),
        Call("asyncio/locks.py", "wait|wait_for", Act.EVENT, reach="primitive"),
        Call("asyncio/locks.py", "acquire", Act.THREAD_LOCK, reach="primitive"),
        Call("asyncio/tasks.py", "sleep", Act.SLEEPING, reach="primitive"),
        Call("asyncio/streams.py", "read.*|drain|open_.*connection", Act.NETWORK, reach="primitive"),
        Call("asyncio/selector_events.py", "sock_.*", Act.NETWORK, reach="primitive"),
        Call("asyncio/subprocess.py", "wait|communicate", Act.CHILD_PROCESS, reach="primitive"),
        Call("shutil.py", ".*", Act.FILE, "shutil.{}", reach="primitive"),
    ),
    native_calls=(
        NativeCall(
            r"PyThread_acquire_lock|^_PyMutex_LockTimed|^(__)?pthread_mutex_lock|lll_lock_wait", Act.THREAD_LOCK
        ),
        NativeCall(r"^(time_sleep|pysleep)$|nanosleep", Act.SLEEPING),
        NativeCall(r"^(__GI_)?_*(flock|lockf(64)?)$", Act.FILE_LOCK),
        NativeCall(r"^(__GI_)?_*(libc_)?(p?read|p?write|open|openat|fsync|recv|recvfrom|connect)(64)?$", Act.FILE),
    ),
    idle_loops=(IdleLoop("asyncio/base_events.py", "serve_forever"),),
    background=(
        Functions("multiprocessing/queues.py", "_feed"),
        Functions("multiprocessing/resource_tracker.py", "main"),
        Functions("multiprocessing/pool.py", r"_handle_\w+"),
        Functions("multiprocessing/resource_sharer.py", "_serve"),
        Functions("concurrent/futures/process.py", "wait_result_broken_or_wakeup|_queue_management_worker"),
    ),
    preparing=(Functions("importlib/_bootstrap.py"),),
    computing=(Functions("gzip.py"), Functions("tarfile"), Functions("zipfile")),
    role_frames=(
        (Mark("main", "multiprocessing/resource_tracker.py"), "helper"),
        (Mark("main", "multiprocessing/semaphore_tracker.py"), "helper"),
        (Mark("serve_forever", "multiprocessing/managers.py"), "helper"),
        (Mark("main", "multiprocessing/forkserver.py"), "launcher"),
    ),
    helper_commands=(r"multiprocessing\.(resource|semaphore)_tracker",),
)
