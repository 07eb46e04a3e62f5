"""Hosts behind real sshd, inside a sandbox that serves as the login node.

Each host has its own processes, mounts and hostname, and cannot see the checkout. They share the sandbox's loopback,
an address each, so nothing can leave it.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support import POSTMORTEM, ROOT, runtimes
from tests.support.polling import wait_for
from tests.support.sandbox import SAFE_ENVIRONMENT

HERE = Path(__file__).parent
TRAINER = 1500
"""The uid of `trainer`, who may sudo, and one less than that of `guest`, who needs a password for it."""
AS_TRAINER = ["setpriv", f"--reuid={TRAINER}", f"--regid={TRAINER}", "--clear-groups"]
ONCE = ("--samples", "1", "--native", "none")
FOR_LONG = ("--samples", "1000", "--interval", "0.3")
STILL = "import time\ntime.sleep(86400)"
MOVING = "import time\ndef train():\n    for step in range(10**9):\n        time.sleep(0.05)\ntrain()"


@dataclass
class Host:
    cluster: "Cluster"
    name: str
    address: str
    pid: int
    """Of its process 1, as the login node numbers it."""

    def enter(self):
        return ["nsenter", "--target", self.pid, "--pid", "--mount", "--uts", "env", "--chdir=/srv/run"]

    def run(self, command, **options):
        return self.cluster.box.run([*self.enter(), *command], **options)

    def start(self, command, **options):
        return self.cluster.box.start([*self.enter(), *command], **options)

    def start_rank(self, rank, size, code=STILL, before=()):
        """A light process that passes for a rank."""
        script = f"rank-{self.name}-{rank}.py"
        (self.cluster.box.folder / script).write_text(f"print('begun', flush=True)\n{code}\n")
        started = self.start([*before, "/usr/bin/python3", script], env=rank_environment(rank, size))
        started.wait_for_output("begun")
        return started

    def commands(self):
        """The command line of each of its processes."""
        return self.run(["ps", "-eww", "-o", "args="], check=True).stdout.splitlines()

    def signal_logins(self, number):
        """Signals the sshd processes that serve root's logins, and not the one that listens."""
        rows = (line.split(None, 1) for line in self.run(["ps", "-e", "-o", "pid=,args="]).stdout.splitlines())
        pids = [pid for pid, command in rows if re.match(r"sshd(-session)?: root", command)]
        self.run(["sh", "-c", f"kill -{int(number)} {' '.join(pids)}"])

    def await_probe_gone(self):
        left = re.compile("POSTMORTEM|py-spy|^gdb|/gdb ")
        wait_for(lambda: not any(map(left.search, self.commands())), lambda: f"the probe to end: {self.commands()}")

    def files(self):
        """All that is in the places where a login could write."""
        places = ["/tmp", "/var/tmp", "/dev/shm", "/home", "/run"]
        return set(self.run(["find", *places], check=True).stdout.splitlines())


class Cluster:
    def __init__(self, box, has_postmortem=False):
        if os.geteuid():
            runtimes.unavailable("sshd needs real root")
        runtimes.program("sshd")
        self.box, self.hosts = box, {}
        self._hidden = "/mnt" if has_postmortem else ROOT
        box.folder.chmod(0o755)
        for key in ("host-key", "key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", box.folder / key], check=True)
        (box.folder / "known_hosts").write_text("* " + (box.folder / "host-key.pub").read_text())
        # The default key exchange costs a tenth of a second.
        (box.folder / "ssh_config").write_text(
            "IdentityFile /srv/run/key\nIdentitiesOnly yes\nUserKnownHostsFile /srv/run/known_hosts\n"
            "UpdateHostKeys no\nKexAlgorithms curve25519-sha256\n"
        )
        self.ssh = "ssh -F /srv/run/ssh_config"
        self._addresses = {}

    def address_of(self, name):
        """Nothing listens there until the host is added."""
        if name not in self._addresses:
            number = len(self._addresses)
            self._addresses[name] = f"127.1.{number // 250}.{number % 250 + 1}"
            with open(self.box.etc_hosts, "a") as hosts:
                hosts.write(f"{self._addresses[name]} {name}\n")
        return self._addresses[name]

    def add(self, name, hostname=None, *, shell="/bin/sh", home=None, path=None, quirks=":", sshd=""):
        """`home` has the text of files by name, `quirks` is shell code run at boot, and `sshd` more configuration."""
        folder, inside, address = self.box.folder / "hosts" / name, f"/srv/run/hosts/{name}", self.address_of(name)
        (folder / "home").mkdir(parents=True)
        users = {"root": 0, "trainer": TRAINER, "guest": TRAINER + 1}
        accounts = "".join(f"{user}:x:{uid}:{uid}::/home/user:{shell}\n" for user, uid in users.items())
        others = [line for line in Path("/etc/passwd").read_text().splitlines(True) if not line.startswith("root:")]
        files = {
            "passwd": accounts + "".join(others),
            "shadow": "".join(f"{user}:*:20000:0:99999:7:::\n" for user in users),
            "sudoers": "Defaults !fqdn\ntrainer ALL=(ALL) NOPASSWD: ALL\nguest ALL=(ALL) ALL\n",
            "sshd_config": (
                f"{sshd}\nListenAddress {address}\nHostKey /srv/run/host-key\nAuthorizedKeysFile /srv/run/key.pub\n"
                f"StrictModes no\nPidFile none\nSetEnv PATH={path or SAFE_ENVIRONMENT['PATH']}\n"
            ),
            **{f"home/{file}": text for file, text in (home or {}).items()},
        }
        for file, text in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text)
        boot = ["sh", HERE / "host_init.sh", inside, hostname or name, self._hidden, quirks]
        started = self.box.start(["unshare", "--pid", "--fork", "--mount", "--uts", *boot], log=f"{name}.log")
        started.wait_for_output("Server listening")
        started.wait_for_output("process 1 is")
        self.hosts[name] = Host(self, name, address, int(re.search(r"process 1 is (\d+)", started.output())[1]))
        return self.hosts[name]

    def install(self, tool, stand_in):
        """The environment in which `tool` is a module of this folder."""
        path = self.box.folder / "stand-ins" / tool
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\nexec {sys.executable} -S {HERE / stand_in} "$@"\n')
        path.chmod(0o755)
        return {"PATH": f"{path.parent}:{SAFE_ENVIRONMENT['PATH']}"}

    def command(self, verb, hosts, *options):
        return [POSTMORTEM, verb, "--hosts", hosts, "--ssh", self.ssh, *options]

    def collect(self, hosts, output, *options):
        return self.box.run(self.command("collect", hosts, "--pid-all", "-o", output, *options))

    def doctor(self, hosts, *options):
        return self.box.run(self.command("doctor", hosts, *options))


def rank_environment(rank, size):
    return {"RANK": str(rank), "WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}


def await_a_sample(dumps, name):
    wait_for(lambda: list(dumps.glob(f"{name}-*/pid-*/sample-1/py-spy.json")), f"a second sample from {name}")


def manifests(dumps):
    """The newest manifest of each host, by the name that reached it, with its `folder` added."""
    found = [{**json.loads(path.read_text()), "folder": path.parent} for path in dumps.glob("*/manifest.json")]
    return {manifest["address"]: manifest for manifest in sorted(found, key=lambda manifest: manifest["started"])}


def sample_times(manifest):
    """When each sample of a host's first process was taken, on the collector's clock."""
    process = manifest["folder"] / f"pid-{next(iter(manifest['processes']))}"
    states = (process / f"sample-{number}" / "state.json" for number in range(manifest["samples"]))
    return [json.loads(state.read_text())["time"] - manifest["clock_offset"] for state in states]
