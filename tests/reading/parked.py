"""A process whose threads stand still, for the tools that print stacks. It says its pid once they do."""

import faulthandler
import os
import signal
import threading
import time
from pathlib import Path


def park(lock, step=3, text='a) at b (c "d'):
    lock.acquire()


def is_parked(thread):
    return Path(f"/proc/self/task/{thread.native_id}/stat").read_text().rpartition(")")[2].split()[0] == "S"


faulthandler.enable()
faulthandler.register(signal.SIGUSR1)
held = threading.Lock()
held.acquire()
threads = [threading.Thread(target=park, args=(held,), name=f'w "{n}"', daemon=True) for n in range(2)]
for each in threads:
    each.start()
time.sleep(0.01)  # Lets go of the GIL, so that no thread sleeps for want of it.
while not all(map(is_parked, threads)):
    time.sleep(0.01)
os.write(1, b"parked\n")
time.sleep(600)
