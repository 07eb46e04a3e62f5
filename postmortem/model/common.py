"""What every kind of evidence has: where it stands in the input, and whom it is about."""

from typing import NamedTuple

from msgspec import Struct


class Source(NamedTuple):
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


class ProcessIds(NamedTuple):
    """As much as one piece of evidence says about its process. Only `rank` is global."""

    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    local_rank: int | None = None
    node: int | None = None
    """The host's index in the job: a TPU worker, torchrun's group rank."""
    task: int | None = None
    """A Slurm task or MPI rank. It is the global rank only where each task is one rank, and not an agent."""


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
