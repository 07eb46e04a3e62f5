"""The shape of a row in the tables of messages."""

from typing import NamedTuple

from postmortem.model.events import Kind, Witness

N = r"\d{1,9}"
BIG = r"-?\d{1,20}"
HOST = r"[A-Za-z0-9][\w.-]{0,99}"
GAP = r".{0,300}?"
DEATHS = (
    "Segmentation fault|Bus error|Aborted|Killed|Terminated|Illegal instruction|Floating[ -]point exception|Hangup"
    "|Interrupt"
)
"""Signals as a shell spells them."""


class Row(NamedTuple):
    """One message. Where several rows fit a line, the first that is not `vague` has it.

    The groups of `pattern` are named for a field of `Who`, or:

    - `signal` (a name, a number, a shell's words), `code` (an exit code), `time`;
    - `named` (a list of ranks), `tasks` (a list of Slurm tasks, each of which gets the event);
    - `world`, `local_size`, `nodes`: how many ranks the job has, how many this host has, and how many hosts;
    - `version_NAME`: the version of a package;
    - `group`, `group_rank`, `group_size`: a process group, the writer's place in it, and its size;
    - `seq`, `op`, `numel`, `numel_out`, `millis`, `enqueued`, `completed`: a collective, and a rank's counters;
    - `mine`, `peer`, `theirs`: the two sides of a mismatch;
    - `arrived`, `expected`, `first`, `barrier`: who came to a meeting;
    - `job`, `victim`, `name`, `reason`, `epoch`: a Slurm job, the pid and name of a killed child, why, and when.

    The scanner adds `level`, `tid` and `repeated` from the prefixes; `collected`, the seconds of a collector's stamp
    before the writer's own; `hearsay` for a person's words; and for a traceback `context`, `tangled` and `uncaught`.
    """

    kind: Kind
    triggers: str | tuple[str, ...]
    """Exact text, one piece of which the line must hold."""
    pattern: str = ""
    topic: str = ""
    witness: Witness = "self"
    vague: bool = False
    """Whether it says little, so that any other row, on this line or the next few, is the better reading."""
    facts: tuple[tuple[str, str], ...] = ()
    """What the message implies without saying it."""

    @property
    def literals(self) -> tuple[str, ...]:
        return (self.triggers,) if isinstance(self.triggers, str) else self.triggers


AGENT = (("agent", "yes"),)
"""A launcher runs between the scheduler's task and the ranks, so that a task's number is no rank."""
ONE_HOST = (("nodes", "1"),)
SPAWN = (*AGENT, ("spawn", "yes"))
"""mp.spawn reports a failed child, by its index."""
