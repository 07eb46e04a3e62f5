"""Runs a script on the nodes of a Ray cluster, as one driver for all. It is sent as text to the user's own Python.

    bridge ADDRESS SOCKET SCRIPT    prints the nodes as one line of JSON, and serves until its input ends
    relay SOCKET NODE               has the bridge run the script on a node, with this process's own three streams

`ray.py` starts one relay a node, as it would start ssh. The name below keeps the probe from collecting any of this.
"""

from __future__ import annotations

import array
import contextlib
import importlib
import json
import os
import select
import socket
import subprocess
import sys
import threading
from typing import Any

_PIECE_BYTES = 1 << 18
_STREAMS = 3
_NODE_ID_BYTES = 256


class POSTMORTEM_HELPER:
    """The actor on each node."""

    def __init__(self, script: str) -> None:
        pipe = subprocess.PIPE
        self._child = child = subprocess.Popen(["sh", "-c", script], stdin=pipe, stdout=pipe, stderr=pipe)
        assert child.stdin and child.stdout and child.stderr
        self._input, self._outputs = child.stdin, {child.stdout.fileno(): 1, child.stderr.fileno(): 2}

    def write(self, data: bytes) -> None:
        """No bytes end the input."""
        with contextlib.suppress(OSError), contextlib.closing(self._input) if not data else contextlib.nullcontext():
            self._input.write(data)
            self._input.flush()

    def read(self) -> tuple[int, bytes] | int:
        """A stream's number and its next bytes; or once both have ended, the exit status."""
        while self._outputs:
            descriptor = select.select(list(self._outputs), [], [])[0][0]
            if data := os.read(descriptor, _PIECE_BYTES):
                return self._outputs[descriptor], data
            del self._outputs[descriptor]
        return self._child.wait()


def bridge(address: str, path: str, script: str) -> None:
    answer, sys.stdout = sys.stdout, sys.stderr
    ray = importlib.import_module("ray")
    ray.init(address=address, log_to_driver=False, logging_level="ERROR")
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen(socket.SOMAXCONN)
    print(json.dumps(ray.nodes(), default=str), file=answer, flush=True)
    while server in select.select([server, sys.stdin], [], [])[0]:
        threading.Thread(target=_serve, args=(ray, server.accept()[0], script), daemon=True).start()


def _serve(ray: Any, connection: socket.socket, script: str) -> None:
    node, ((_, _, passed),), _, _ = connection.recvmsg(_NODE_ID_BYTES, socket.CMSG_LEN(_STREAMS * 4))
    streams = array.array("i", passed)
    place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.decode(), soft=False)
    # One thread reads while the other writes. It takes no CPU slot, so a full cluster has room for it.
    actor = (
        ray.remote(POSTMORTEM_HELPER).options(num_cpus=0, max_concurrency=2, scheduling_strategy=place).remote(script)
    )
    threading.Thread(target=_pass_input, args=(ray, actor, streams[0]), daemon=True).start()
    with connection, open(streams[1], "wb") as output, open(streams[2], "wb") as errors, contextlib.suppress(OSError):
        try:
            while not isinstance(piece := ray.get(actor.read.remote()), int):
                stream = output if piece[0] == 1 else errors
                stream.write(piece[1])
                stream.flush()
            connection.send(bytes([piece & 0xFF]))
        except ray.exceptions.RayError as error:
            errors.write(" ".join(str(error).split()).encode() + b"\n")
            errors.flush()


def _pass_input(ray: Any, actor: Any, descriptor: int) -> None:
    with open(descriptor, "rb", buffering=0) as stream, contextlib.suppress(ray.exceptions.RayError):
        data = b"more"
        while data:
            data = stream.read(_PIECE_BYTES)
            ray.get(actor.write.remote(data))


def relay(path: str, node: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendmsg([node.encode()], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", range(_STREAMS)))])
        sys.exit(next(iter(connection.recv(1)), 1))


if __name__ == "__main__":
    (bridge if sys.argv[1] == "bridge" else relay)(*sys.argv[2:])
