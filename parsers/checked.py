"""Values out of a file that anyone may have written: each has the type that the model promises, or we raise."""

from typing import TypeVar

_Value = TypeVar("_Value")
_MOST_BITS = 64


def of_type(value: object, kind: type[_Value]) -> _Value:
    if type(value) is not kind:
        raise ValueError(f"it has {type(value).__name__} where {kind.__name__} belongs")
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        raise ValueError("it has a number that is too large")
    return value


def maybe(value: object, kind: type[_Value]) -> _Value | None:
    return None if value is None else of_type(value, kind)


def table(value: object, kind: type[_Value]) -> dict[str, _Value]:
    """Of a JSON object, whose keys can only be text."""
    items = of_type(value, dict)
    if kind is int or not set(map(type, items.values())) <= {kind}:
        return {key: of_type(item, kind) for key, item in items.items()}
    return dict(items)
