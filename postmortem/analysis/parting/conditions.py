"""Works out a condition of the user's source from the values in a dump. It reads the syntax tree, and runs nothing."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from postmortem.knowledge import code
from postmortem.model.common import ProcessIds

_UNKNOWN = object()
_SOME_OBJECT = object()
"""It is not None, and no more is known of it."""
_WORDS = {"None": None, "True": True, "False": False}
_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PURE_CALLS = frozenset(("int", "bool", "float", "len", "range", "enumerate", "zip", "min", "max", "abs", "isinstance"))


@lru_cache(maxsize=1 << 10)
def _parsed(test: str) -> ast.expr | None:
    try:
        return ast.parse(f"({test})", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # it was cut short, or a secret was struck from it
        return None


def evaluate(test: str, values: Mapping[str, str], who: ProcessIds) -> bool | None:
    """None where the values do not decide."""
    tree = _parsed(test)
    return _Evaluation(values, who).truth(tree) if tree else None


def names_in(test: str) -> tuple[str, ...]:
    """The variables that it reads, each with its attributes. A function that may give anything counts as one."""
    tree = _parsed(test)
    return tuple(dict.fromkeys(_names(tree))) if tree else (test,)


def _names(node: ast.AST) -> Iterator[str]:
    if _is_dotted_name(node):
        yield ast.unparse(node)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _PURE_CALLS:
        yield from (name for argument in node.args for name in _names(argument))
    else:
        yield from (name for child in ast.iter_child_nodes(node) for name in _names(child))


def _is_dotted_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted_name(node.value))


def _from_text(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    try:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return _SOME_OBJECT


def _all(truths: list[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _apply(op: ast.AST, left: object, right: object) -> object:
    """Only to numbers, so that nothing here can take long."""
    if type(op) in _OPERATORS and isinstance(left, int | float) and isinstance(right, int | float):
        try:
            return _OPERATORS[type(op)](left, right)
        except ArithmeticError:
            pass
    return _UNKNOWN


class _Evaluation:
    def __init__(self, values: Mapping[str, str], who: ProcessIds) -> None:
        self._values, self._who = values, who

    def truth(self, node: ast.expr) -> bool | None:
        if isinstance(node, ast.BoolOp):
            truths = [self.truth(part) for part in node.values]
            return _all(truths) if isinstance(node.op, ast.And) else _negated(_all(list(map(_negated, truths))))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return _negated(self.truth(node.operand))
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
            return _all([self._compare(op, *operands[at : at + 2]) for at, op in enumerate(node.ops)])
        value = self._value(node)
        if value is _SOME_OBJECT and self._values.get(ast.unparse(node)) in ("<list>", "<tuple>", "<dict>"):
            value = self._look_up(f"len({ast.unparse(node)})")
        return None if value is _UNKNOWN or value is _SOME_OBJECT else bool(value)

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> bool | None:
        if isinstance(op, ast.IsNot | ast.NotIn | ast.NotEq):
            opposite = {ast.IsNot: ast.Is, ast.NotIn: ast.In, ast.NotEq: ast.Eq}[type(op)]
            return _negated(self._compare(opposite(), left, right))
        if isinstance(op, ast.In) and isinstance(right, ast.Tuple | ast.List | ast.Set):
            return _negated(_all([self._compare(ast.NotEq(), left, item) for item in right.elts]))
        if isinstance(op, ast.Eq) and isinstance(left, ast.Tuple) and isinstance(right, ast.Tuple):
            return _all([self._compare(op, *pair) for pair in zip(left.elts, right.elts, strict=False)])
        a, b = self._value(left), self._value(right)
        if isinstance(op, ast.Is | ast.Eq) and (a is None or b is None) and _UNKNOWN not in (a, b):
            return a is b
        result = _apply(op, a, b)
        return result if isinstance(result, bool) else None

    def _value(self, node: ast.expr) -> object:
        if isinstance(node, ast.Constant):
            return _SOME_OBJECT if isinstance(node.value, str | bytes) else node.value
        if isinstance(node, ast.BinOp):
            return _apply(node.op, self._value(node.left), self._value(node.right))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return _apply(ast.Sub(), 0, self._value(node.operand))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "int" and len(node.args) == 1:
            number = self._value(node.args[0])
            return number if isinstance(number, int) else _UNKNOWN
        text = ast.unparse(node)
        for rows in (".shape[0]", ".size(0)"):
            text = f"len({text.removesuffix(rows)})" if text.endswith(rows) else text
        return self._look_up(text)

    def _look_up(self, expression: str) -> object:
        if expression in self._values:
            return _from_text(self._values[expression])
        name = expression.replace("['RANK']", ".RANK").removesuffix("()").rpartition(".")[2]
        rank, local_rank = self._who.rank, 0 if self._who.rank == 0 else self._who.local_rank
        if rank is not None and code.GLOBAL_RANK.fullmatch(name):
            return rank
        if rank is not None and code.IS_FIRST_RANK.fullmatch(name):
            return rank == 0
        return local_rank == 0 if local_rank is not None and code.IS_FIRST_ON_ITS_HOST.fullmatch(name) else _UNKNOWN
