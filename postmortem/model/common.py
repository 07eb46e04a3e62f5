"""What every kind of evidence has: where it stands in the input, and whom it is about."""

from msgspec import Struct
from msgspec.structs import astuple


class Source(Struct, frozen=True):
    """A place in the input. A member of an archive is `archive.zip/member`."""

    file: str
    line: int | None = None
    """Counted in the order in which the lines were written."""
    line_in_file: int | None = None
    """Where the file has that line, if it holds them in another order or form, as a notebook does."""

    @property
    def cited_line(self) -> int | None:
        return self.line_in_file or self.line

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.cited_line}"


class ProcessIds(Struct, frozen=True):
    """As much as one piece of evidence says about its process. Only `rank` is global."""

    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    local_rank: int | None = None
    node: int | None = None
    """The host's index in the job: a TPU worker, torchrun's group rank."""
    task: int | None = None
    """A Slurm task or MPI rank. It is the global rank only where each task is one rank, and not an agent."""

    @property
    def host_and_pid(self) -> tuple[str | None, int | None]:
        return self.host, self.pid


NOBODY = ProcessIds()


def agree(a: ProcessIds, b: ProcessIds) -> bool:
    """Whether nothing speaks against their being one process."""
    if a.rank != b.rank and a.rank is not None and b.rank is not None:
        return False
    return a == b or all(x is None or y is None or x == y for x, y in zip(astuple(a), astuple(b), strict=True))


def merged(first: ProcessIds, second: ProcessIds) -> ProcessIds:
    """`first`, with what it lacks taken from `second`."""
    if second in (first, NOBODY):
        return first
    return ProcessIds(
        second.host if first.host is None else first.host,
        second.pid if first.pid is None else first.pid,
        second.rank if first.rank is None else first.rank,
        second.local_rank if first.local_rank is None else first.local_rank,
        second.node if first.node is None else first.node,
        second.task if first.task is None else first.task,
    )


class Identity(Struct, frozen=True):
    """A statement that these numbers belong to one process."""

    who: ProcessIds
    origin: str
    """Where the numbers came from, for the reader: "torch.distributed's globals", "the launcher's log"."""
    source: Source
    world_size: int | None = None
    coordinator_id: int | None = None
    """Where the rank is `jax.process_index()`: the number by which JAX's coordinator knows the process."""


class Gap(Struct, frozen=True):
    """Something that we could not see, and how to get it."""

    what: str
    why: str
    remedy: str
