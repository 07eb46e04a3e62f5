"""The statements of a source file at which ranks can go different ways, from its syntax tree. Nothing is run."""

from __future__ import annotations

import ast
import re
import warnings
from functools import lru_cache
from typing import Iterator, Sequence

from postmortem.knowledge import code
from postmortem.knowledge.torch import BACKWARD
from postmortem.schema.statements import MODULE, StoredStatement

DOTTED_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.\w+)*")
_MOST_LINES = 20_000
_MOST_STATEMENTS = 400
_MOST_CALLS = 8
_JUMPS = {ast.Continue: "continue", ast.Break: "break", ast.Return: "return"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor)
_ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)


@lru_cache(maxsize=128)
def statements_of(lines: tuple[str, ...], on_stacks: frozenset[str]) -> list[StoredStatement]:
    """Those of the functions that are on some stack, and the few elsewhere that may have sent a rank there.

    None of a file that is too long, or whose syntax this Python does not know.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("\n".join(lines) if len(lines) <= _MOST_LINES else "")
        walk = _Walk(lines)
        found = list(walk.through(tree.body, MODULE, None))
    except (SyntaxError, ValueError, RecursionError):
        return []
    read = {name for each in found for name in DOTTED_NAME.findall(each.get("test", ""))}
    found = [each for each in found if each["line"] not in walk.plain or not read.isdisjoint(each.get("targets", ()))]
    steering = [each["line"] for each in found if any(map(code.STEERS_A_TRAINER.search, each.get("targets", ())))]
    found.sort(key=lambda statement: statement["function"] not in on_stacks)
    kept = [each for each in found if each["function"] in on_stacks or _matters_afterwards(each, steering)]
    return sorted(kept[:_MOST_STATEMENTS], key=lambda statement: statement["line"])


def _matters_afterwards(statement: StoredStatement, steering: list[int]) -> bool:
    """`steering` are the lines at which a trainer is told to stop, save or evaluate."""
    last = statement.get("other", statement.get("body", [statement["line"]]))[-1]
    if statement["kind"] in ("if", "set") and any(statement["line"] <= line <= last for line in steering):
        return True
    return statement["on_rank"] or (statement["kind"] != "set" and statement["function"] in code.SHAPE_A_STEP)


class _Walk:
    def __init__(self, lines: Sequence[str]) -> None:
        self.plain: set[int] = set()
        """The lines of assignments that choose nothing. They matter only if some condition reads their target."""
        self._lines = lines
        self._from_the_rank: set[str] = set()

    def through(self, body: list[ast.stmt], function: str, under: StoredStatement | None) -> Iterator[StoredStatement]:
        """`under` is the innermost `if` that holds `body`."""
        for node in body:
            if isinstance(node, _FUNCTIONS):
                yield from self.through(node.body, node.name, None)
            elif isinstance(node, _ASSIGNMENTS):
                yield from self._assignment(node, function, under)
            else:
                own = list(self._block(node, function))
                yield from own
                for inner in _bodies(node):
                    yield from self.through(inner, function, own[0] if isinstance(node, ast.If) else under)

    def _block(self, node: ast.stmt, function: str) -> Iterator[StoredStatement]:
        if isinstance(node, (ast.If, ast.While)):
            statement = self._statement("if" if isinstance(node, ast.If) else "while", node, function, node.test)
            yield _with_body(statement, node.body, node.orelse)
        elif isinstance(node, _LOOPS):
            statement = self._statement("for", node, function, node.iter)
            statement["targets"] = self._targets([node.target])
            yield _with_body(statement, node.body, [])
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _name(node.value.func) == BACKWARD:
            yield self._statement(BACKWARD, node, function, None)
        elif isinstance(node, ast.Try):
            for handler in node.handlers:
                if not isinstance(handler.body[-1], ast.Raise):
                    yield _with_body(
                        self._statement("except", handler, function, handler.type), handler.body, node.body
                    )

    def _assignment(
        self, node: ast.Assign | ast.AugAssign | ast.AnnAssign, function: str, under: StoredStatement | None
    ) -> Iterator[StoredStatement]:
        statement = self._statement("set", node, function, node.value)
        statement["targets"] = self._targets(node.targets if isinstance(node, ast.Assign) else [node.target])
        parts = list(ast.walk(node))
        chooses = any(isinstance(part, ast.IfExp) for part in parts) or isinstance(node.value, ast.Subscript)
        if statement["on_rank"] and (not chooses or isinstance(node.value, ast.Compare)):
            statement["is_by_right"] = True
            self._from_the_rank.update(statement["targets"] if _is_plain(node.value) else ())
        statement["on_rank"] |= bool(under and under["on_rank"])
        is_a_count = re.search(r"\blen\(", statement.pop("test"))
        if isinstance(node, ast.AugAssign):
            statement["adds"] = True
        if not (under or chooses or is_a_count or statement["on_rank"] or "adds" in statement):
            self.plain.add(node.lineno)
        if statement["targets"]:
            yield statement

    def _statement(
        self, kind: str, node: ast.stmt | ast.excepthandler, function: str, test: ast.expr | None
    ) -> StoredStatement:
        names = [_name(part) for part in ast.walk(test)] if test else []
        on_rank = any(name in self._from_the_rank or code.RANK.search(name) for name in names)
        return {"kind": kind, "function": function, "line": node.lineno, "test": self._text(test), "on_rank": on_rank}

    def _targets(self, nodes: list[ast.expr]) -> list[str]:
        parts = (part for node in nodes for part in getattr(node, "elts", [node]))
        return [self._text(part) for part in parts if isinstance(part, (ast.Name, ast.Attribute))]

    def _text(self, node: ast.expr | None) -> str:
        """On one line. Columns count bytes."""
        if node is None:
            return ""
        rows = [line.encode() for line in self._lines[node.lineno - 1 : node.end_lineno]]
        rows[-1] = rows[-1][: node.end_col_offset]
        rows[0] = rows[0][node.col_offset :]
        return " ".join(row.decode(errors="replace").partition(" # ")[0].strip(" \t\\") for row in rows)


def _name(node: ast.AST) -> str:
    """Of a variable or an attribute. A string counts where it is spelled as an environment variable is."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) and node.value.isupper() else ""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _is_plain(value: ast.expr | None) -> bool:
    """Whether it stands for the rank in another form, as `is_last` does, and is no model or loader made from it."""
    return not isinstance(value, ast.Call) or _name(value.func) == "int" or bool(code.RANK.search(_name(value.func)))


def _bodies(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from (getattr(part, field, []) for field in ("body", "orelse", "finalbody"))


def _with_body(statement: StoredStatement, body: list[ast.stmt], other: list[ast.stmt]) -> StoredStatement:
    statement["body"] = _span(body)
    if other:
        statement["other"] = _span(other)
    if type(body[-1]) in _JUMPS:
        statement["jump"] = _JUMPS[type(body[-1])]
    calls = (_name(part.func) for node in body for part in ast.walk(node) if isinstance(part, ast.Call))
    if telling := list(dict.fromkeys(filter(_is_telling, calls))):
        statement["calls"] = telling[:_MOST_CALLS]
    return statement


def _is_telling(call: str) -> bool:
    return any(pattern.search(call) for pattern in (code.COLLECTIVE, code.EVERY_STEP, code.NOW_AND_THEN))


def _span(body: list[ast.stmt]) -> list[int]:
    return [body[0].lineno, body[-1].end_lineno or body[-1].lineno]
