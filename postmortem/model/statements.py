"""The statements of the user's source at which ranks can go different ways. `schema/statements.py` has their fields."""

from typing import Literal, NamedTuple

StatementKind = Literal["if", "for", "while", "except", "set", "backward"]


class Statement(NamedTuple):
    kind: StatementKind
    file: str
    function: str
    line: int
    test: str = ""
    on_rank: bool = False
    body: range = range(0)
    other: range = range(0)
    jump: str = ""
    calls: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    adds: bool = False
    is_by_right: bool = False

    @property
    def is_loop(self) -> bool:
        return self.kind in ("for", "while")

    def holds(self, line: int | None) -> bool:
        """A loop's own line is in it, since a thread stands there between two turns."""
        return line in self.body or (self.kind == "if" and line in self.other) or (self.is_loop and line == self.line)
