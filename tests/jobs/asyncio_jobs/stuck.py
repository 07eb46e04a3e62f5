"""asyncio programs, most of which stand still. The arguments are a coroutine here, and perhaps `uvloop`."""

import asyncio
import contextlib
import socket
import sys
import time
from pathlib import Path


async def heartbeat():
    beats = 0
    while True:
        await asyncio.sleep(0.2)
        beats += 1


async def produce(queue):
    raise ValueError("bad batch")  # BUG dead_task dropped_task


async def consume(queue, lock):
    async with lock:
        await queue.get()  # BUG retrieved


async def save(lock):
    async with lock:
        pass


async def dead_task():
    queue, lock = asyncio.Queue(), asyncio.Lock()
    producers = [asyncio.create_task(produce(queue), name="producer")]
    await asyncio.gather(asyncio.create_task(consume(queue, lock), name="consumer"), save(lock), heartbeat())
    return producers


async def dropped_task():
    queue = asyncio.Queue()
    asyncio.create_task(produce(queue))  # noqa: RUF006
    await consume(queue, asyncio.Lock())


async def retrieved():
    queue = asyncio.Queue()
    producer = asyncio.create_task(produce(queue))
    with contextlib.suppress(ValueError):
        await producer
    await consume(queue, asyncio.Lock())


async def rollouts(go):
    yield 1
    await go.wait()  # BUG unset_event


async def collect(go):
    return [each async for each in rollouts(go)]


async def unset_event():
    go = asyncio.Event()
    tasks = [asyncio.create_task(asyncio.wait_for(asyncio.shield(collect(go)), 9999)) for _ in range(40)]
    await asyncio.wait([*tasks, asyncio.create_task(heartbeat())])


async def take(first, second):
    async with first:
        await asyncio.sleep(0.1)
        async with second:  # BUG lock_order
            pass


async def lock_order():
    a, b = asyncio.Lock(), asyncio.Lock()
    await asyncio.gather(asyncio.create_task(take(a, b), name="ab"), asyncio.create_task(take(b, a), name="ba"))


async def ask(limit):
    ours, _theirs = socket.socketpair()
    reader, _writer = await asyncio.open_connection(sock=ours)
    async with limit:
        await reader.readline()  # BUG silent_server


async def silent_server():
    limit = asyncio.Semaphore(2)
    for answer in asyncio.as_completed([ask(limit) for _ in range(5)]):
        await answer


def upload():
    time.sleep(3600)  # BUG in_a_thread


async def in_a_thread():
    await asyncio.to_thread(upload)


async def tokenize():
    await asyncio.sleep(0.1)
    time.sleep(3600)  # BUG blocked_loop


async def blocked_loop():
    other = asyncio.create_task(tokenize())
    await asyncio.sleep(1)
    return other


async def never_done():
    await asyncio.get_running_loop().create_future()  # BUG in_a_group


async def in_a_group():
    if sys.version_info < (3, 11):
        await asyncio.gather(never_done(), asyncio.sleep(0))
    async with asyncio.TaskGroup() as group:
        group.create_task(never_done())
        group.create_task(asyncio.sleep(0))


async def feed(queue):
    while True:
        await asyncio.sleep(0.2)
        await queue.put(object())


async def drain(queue):
    while True:
        await queue.get()


async def healthy():
    queue = asyncio.Queue()
    await asyncio.gather(feed(queue), drain(queue))


async def main():
    asyncio.get_running_loop().call_later(0.05, Path("ready").touch)
    await globals()[sys.argv[1]]()


run = __import__("uvloop").run if "uvloop" in sys.argv else asyncio.run
run(main())
