"""Stands for a Kubernetes cluster, whose pods are those of /srv/run/pods.json.

With `serve PORT` it is the API on loopback, for the real kubectl. Otherwise it is kubectl itself. Either way a pod's
own containers lack CAP_SYS_PTRACE, and a debug container cannot be entered at the first try.
"""

import argparse
import base64
import hashlib
import json
import os
import struct
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from loopback_api import JsonApi, be_api_or_client

RUN = Path("/srv/run")
PODS = {pod["metadata"]["name"]: pod for pod in json.loads((RUN / "pods.json").read_text())}
RESOURCE = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["get", "list"]}


def chosen(namespace, selector):
    wanted = {tuple(term.split("=")) for term in selector.split(",")}
    items = [
        pod
        for pod in PODS.values()
        if pod["metadata"]["namespace"] == namespace and wanted <= pod["metadata"]["labels"].items()
    ]
    return {"apiVersion": "v1", "kind": "PodList", "items": items}


def way_into(name, container, last_try=True):
    """The words that run a command in a container, or why there are none."""
    enter = json.loads(PODS[name]["metadata"]["annotations"]["enter"])
    if container == "trainer":
        return [*enter, "setpriv", "--bounding-set", "-sys_ptrace"]
    if container == "proxy":
        return 'exec: "sh": executable file not found in $PATH'
    debug = RUN / f"debug-{name}-{container}"
    if debug.with_suffix(".tried").exists():
        return enter if debug.read_text() == "SYS_PTRACE trainer" else "it may not trace the trainer"
    if last_try:
        debug.with_suffix(".tried").touch()
    return f'unable to upgrade connection: container not found ("{container}")'


def add_debug_container(name, container, target, capabilities, command):
    (RUN / f"debug-{name}-{container}").write_text(" ".join([*capabilities, target]))
    enter, nowhere = json.loads(PODS[name]["metadata"]["annotations"]["enter"]), subprocess.DEVNULL
    subprocess.Popen([*enter, *command], stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def kubectl():
    words = sys.argv[1:]
    if words == ["debug", "--help"]:
        print("    --keep-labels=false:")
        return
    own, command = (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, [])
    parser = argparse.ArgumentParser()
    parser.add_argument("verb", choices=["get", "exec", "debug"])
    parser.add_argument("name")
    for flag in ("-l", "-o", "-c", "--image", "--target", "--profile", "--attach", "--keep-labels"):
        parser.add_argument(flag)
    parser.add_argument("-n", default="default")
    for flag in ("-i", "--quiet"):
        parser.add_argument(flag, action="store_true")
    call = parser.parse_args(own)
    if call.verb == "get":
        print(json.dumps(chosen(call.n, call.l)) if call.o == "json" else "NAME READY STATUS")
    elif call.n != PODS[call.name]["metadata"]["namespace"]:
        sys.exit(f'Error from server (NotFound): pods "{call.name}" not found')
    elif call.verb == "debug":
        assert call.keep_labels == "true"
        add_debug_container(call.name, call.c, call.target, ["SYS_PTRACE"] * (call.profile == "general"), command)
    elif isinstance(way := way_into(call.name, call.c or "proxy"), str):
        sys.exit(f"error: {way}")
    else:
        sys.exit(subprocess.call([*way, *command], stdin=None if call.i else subprocess.DEVNULL))


class Api(JsonApi):
    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        match url.path.strip("/").split("/"):
            case ["version"]:
                self.answer({"major": "1", "minor": "32", "gitVersion": "v1.32.0"})
            case ["api"]:
                self.answer({"kind": "APIVersions", "versions": ["v1"]})
            case ["apis"]:
                self.answer({"kind": "APIGroupList", "groups": []})
            case ["api", "v1"]:
                self.answer({"kind": "APIResourceList", "groupVersion": "v1", "resources": [RESOURCE]})
            case ["api", "v1", "namespaces", namespace, "pods"]:
                self.answer(chosen(namespace, query["labelSelector"][0]))
            case ["api", "v1", "namespaces", _, "pods", name]:
                self.answer(PODS[name])
            case ["api", "v1", "namespaces", _, "pods", name, "exec"]:
                # When a WebSocket is refused, kubectl asks again by POST, for SPDY.
                self.execute(way_into(name, query["container"][0], last_try=self.command == "POST"), query)
            case _:
                self.answer({"kind": "Status", "status": "Failure", "code": 404}, 404)

    do_POST = do_GET

    def do_PATCH(self):
        name, part = urlsplit(self.path).path.split("/")[-2:]
        assert part == "ephemeralcontainers"
        (added,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["spec"]["ephemeralContainers"]
        capabilities = added["securityContext"]["capabilities"]["add"]
        add_debug_container(name, added["name"], added["targetContainerName"], capabilities, added["command"])
        PODS[name]["spec"].setdefault("ephemeralContainers", []).append(added)
        self.answer(PODS[name])

    def execute(self, way, query):
        """The `v5.channel.k8s.io` protocol: a WebSocket whose messages start with the number of their stream."""
        if isinstance(way, str):
            self.answer({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": way, "code": 400}, 400)
            return
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Protocol", "v5.channel.k8s.io")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        self.close_connection, self.sending, pipe = True, threading.Lock(), subprocess.PIPE
        child = subprocess.Popen([*way, *query["command"]], stdin=pipe, stdout=pipe, stderr=pipe)
        threading.Thread(target=self.pass_input, args=(child.stdin,), daemon=True).start()
        threading.Thread(target=self.pass_output, args=(child.stderr, 2), daemon=True).start()
        self.pass_output(child.stdout, 1)
        self.send_frame(b"\3" + json.dumps({"status": "Failure" if child.wait() else "Success"}).encode())
        self.send_frame(struct.pack(">H", 1000), kind=8)

    def pass_output(self, stream, number):
        while data := os.read(stream.fileno(), 30_000):
            self.send_frame(bytes([number]) + data)

    def send_frame(self, data, kind=2):
        size = bytes([len(data)]) if len(data) < 126 else struct.pack(">BH", 126, len(data))
        with self.sending:
            self.wfile.write(bytes([0x80 | kind]) + size + data)

    def pass_input(self, stream):
        with stream:
            for message in self.messages():
                if message[0] == 255:  # the stream is closed
                    return
                stream.write(message[1:])
                stream.flush()

    def messages(self):
        message = b""
        while head := self.rfile.read(2):
            size = head[1] & 127
            size = size if size < 126 else int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
            mask = int.from_bytes((self.rfile.read(4) * (size // 4 + 1))[:size], "big")
            data = (int.from_bytes(self.rfile.read(size), "big") ^ mask).to_bytes(size, "big")
            if head[0] & 15 == 9:
                self.send_frame(data, kind=10)
            elif head[0] & 15 < 8:
                message += data
                if head[0] & 0x80:
                    yield message
                    message = b""


if __name__ == "__main__":
    be_api_or_client(Api, kubectl)
