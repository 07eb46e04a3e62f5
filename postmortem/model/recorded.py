"""What `run` and `watch` recorded while the job ran."""

from dataclasses import dataclass

from postmortem.model.common import Source, Who


@dataclass(frozen=True, slots=True)
class MemoryCurve:
    who: Who
    source: Source
    points: tuple[tuple[float, int], ...]
    """Seconds since the epoch, and resident bytes."""
    limit_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class CoreLog:
    """What the torch_xla recorder kept of one core."""

    who: Who
    source: Source
