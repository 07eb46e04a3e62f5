"""The form in which a framework is described. Every field is optional.

A path is written from the package on, as in `torch/serialization.py`, and fits each file that starts with it.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from .acts import Act

Role = Literal["rank", "driver", "actor", "launcher", "loader", "helper"]
"""A driver has a loop of its own, which calls on other processes. An actor runs the calls that it is sent."""
RuntimeName = Literal["torch", "torch_tpu", "torch_xla", "jax"]
Noun = Literal["rank", "core", "process"]
Reach = Literal["anywhere", "call", "primitive"]


class Call(NamedTuple):
    """A Python function, and what a thread is doing while that is on its stack."""

    path: str
    functions: str
    """A pattern for the function's name, without its class."""
    act: Act
    name: str = ""
    """How users spell the call. `{}` stands for the function's name."""
    reach: Reach = "call"
    """How far into the stack it holds.

    - `anywhere`: also where it has called back into the user's code, as a loader does.
    - `call`: only inside the innermost frame of the user's.
    - `primitive`: likewise, and only where no other row says what the primitive is used for.
    """


class NativeCall(NamedTuple):
    pattern: str
    """Sought in the names of the native frames inside the innermost Python call."""
    act: Act
    name: str = ""


class Functions(NamedTuple):
    """Some functions of a library."""

    path: str
    functions: str = ".*"
    spelling: str = "{}"
    """How users spell the call. `{}` stands for the function's name."""


class Mark(NamedTuple):
    """One function, known by the end of its file's path, so that it is found however short a tool has cut that."""

    function: str
    file_end: str


class Title(NamedTuple):
    """A process that gives itself a title, in place of its command line."""

    pattern: str
    role: Role
    name: str = r"\1"
    """What a report calls it, with the pattern's groups."""
    axes: tuple[str, ...] = ()
    """The labels in it, such as `TP` of `TP3`, that make up its rank. The last counts fastest."""


class IdleLoop(NamedTuple):
    """The loop in which a process has nothing to do, while it calls nothing or one of `callees`."""

    path: str
    functions: str
    callees: str = ""
    act: Act = Act.SERVING


class Delegation(NamedTuple):
    """A call that waits for other processes of the job, which are known by their titles."""

    caller: Functions
    title: str


class RankVariable(NamedTuple):
    """An environment variable that holds a global rank, and the one that holds the job's size."""

    rank: str
    size: str


class Runtime(NamedTuple):
    """What is known of a framework that runs the devices itself."""

    name: RuntimeName
    noun: Noun
    """What its users call a rank."""
    is_lazy: bool
    """Whether any line of a job may block on the device."""
    signs: str
    """A pattern for a frame's path, a native library or a counter. That a package is installed says nothing."""
    log_signs: str
    """A pattern for a message, or for a file in a traceback."""


class Trainer(NamedTuple):
    """What is known of a framework that runs the loop for the user."""

    name: str
    paths: tuple[str, ...]
    hooks: str = ""
    """A pattern for the functions that name a phase of the loop."""
    in_a_step: tuple[Functions, ...] = ()
    past_the_steps: tuple[Functions, ...] = ()
    step_variables: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    """Where one of its frames has the number of steps done: a variable, and then attributes."""
    batches: tuple[str, ...] = ()
    """The variables that hold the batches of a step, and are empty once the data has run out."""


class Framework(NamedTuple):
    packages: tuple[str, ...] = ()
    """Its top-level packages, whose frames are not the user's."""
    checkouts: tuple[tuple[str, str], ...] = ()
    """A package, and a pattern for what it holds. Users name their own folders after frameworks too, so a source
    checkout is known by its layout."""
    distributions: tuple[tuple[str, str], ...] = ()
    """A distribution whose version a dump records, and the name under which it does."""
    coordinates: bool = False
    """Whether any wait inside its packages may be for the other ranks, whatever it looks like."""
    runtime: Runtime | None = None
    trainers: tuple[Trainer, ...] = ()

    calls: tuple[Call, ...] = ()
    native_calls: tuple[NativeCall, ...] = ()
    all_must_call: tuple[Functions, ...] = ()
    """Collectives in disguise, which users tend to call on one rank alone."""
    whole_job_calls: tuple[str, ...] = ()
    """The names of its collectives that take every rank, and go through none of torch's groups."""
    background: tuple[Functions, ...] = ()
    """A thread that runs one of these is the library's own, and no evidence."""
    preparing: tuple[Functions, ...] = ()
    """Work that ends by itself, such as an import or a compile, also where another thread does it."""
    computing: tuple[Functions, ...] = ()
    """Work that gets on for as long as its own thread uses a CPU."""
    step_counters: tuple[str, ...] = ()
    """The counters in its memory that rise only as the job steps."""
    compile_counters: tuple[str, ...] = ()
    must_agree: tuple[str, ...] = ()
    """The variables and attributes of its own naming that must be the same on every rank."""

    idle_loops: tuple[IdleLoop, ...] = ()
    call_entries: tuple[Mark, ...] = ()
    """A thread that has one of these on its stack runs a call which another process has sent."""
    delegations: tuple[Delegation, ...] = ()

    titles: tuple[Title, ...] = ()
    services: tuple[str, ...] = ()
    """Patterns for the command lines of its processes that are no part of any one job, and are not collected."""
    launchers: tuple[str, ...] = ()
    """Its scripts and modules that start the ranks."""
    role_frames: tuple[tuple[Mark, Role], ...] = ()
    helper_commands: tuple[str, ...] = ()
    """Patterns for the command lines of its processes that are neither ranks nor launchers."""
    rank_variables: tuple[RankVariable, ...] = ()
    local_rank_variables: tuple[str, ...] = ()
    node_variables: tuple[str, ...] = ()
