"""Stands for Google Cloud, where the one TPU is that of /srv/run/tpu.json.

With `serve PORT` it is the API on loopback, for the real gcloud. Otherwise it is gcloud itself, with the quirks of
release 528: it splits the command at spaces, talks on standard error, and runs the command again when ssh fails.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

from loopback_api import JsonApi, be_api_or_client

NODE = json.loads(Path("/srv/run/tpu.json").read_text())
NOT_FOUND = {"error": {"code": 404, "message": "not found", "status": "NOT_FOUND"}}


class Api(JsonApi):
    def do_GET(self):
        path = self.path.partition("?")[0]
        answers = {f"/v2/{NODE['name']}": NODE, "/compute/v1/projects/lab": {"commonInstanceMetadata": {}}}
        self.answer(answers.get(path, NOT_FOUND), 200 if path in answers else 404)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(NOT_FOUND, 404)


def gcloud():
    parser = argparse.ArgumentParser()
    for word in ("compute", "tpus", "tpu-vm"):
        parser.add_argument(word, choices=[word])
    parser.add_argument("verb", choices=["describe", "ssh"])
    parser.add_argument("tpu")
    for flag in ("--zone", "--project", "--format", "--command"):
        parser.add_argument(flag)
    for flag in ("--quiet", "--internal-ip"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--worker", type=int, default=0)
    parser.add_argument("--ssh-flag", action="append", default=[])
    call = parser.parse_args()
    user, _, name = call.tpu.rpartition("@")
    if f"projects/{call.project}/locations/{call.zone}/nodes/{name}" != NODE["name"]:
        sys.exit(f"ERROR: (gcloud.compute.tpus.tpu-vm.{call.verb}) NOT_FOUND: not found")
    if call.verb == "describe":
        print(json.dumps(NODE) if call.format == "json" else "state: READY")
    else:
        ssh(call, user)


def ssh(call, user):
    endpoint = NODE["networkEndpoints"][:: len(NODE.get("networkConfigs", "1"))][call.worker]
    address = endpoint["ipAddress"] if call.internal_ip else endpoint["accessConfig"]["externalIp"]
    flags = [word for flag in call.ssh_flag for word in shlex.split(flag)]
    print("Using ssh batch size of 1. Attempting to SSH into 1 nodes with a total of 1 workers.", file=sys.stderr)
    for _ in range(10):
        print(f"SSH: Attempting to connect to worker {call.worker}...", file=sys.stderr)
        status = subprocess.call(["ssh", "-T", *flags, f"{user}@{address}", "--", *call.command.split(" ")])
        if status != 255:
            sys.exit(status)
        print("Retrying: SSH command error: [/usr/bin/ssh] exited with return code [255].", file=sys.stderr)
        time.sleep(0.5)
    sys.exit(255)


if __name__ == "__main__":
    be_api_or_client(Api, gcloud)
