"""CPython's objects in another process. An object is its address; 0 stands for one that is not there."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

from postmortem.probe.memory.layouts import InterpreterLayout
from postmortem.probe.memory.space import Space, Unreadable, require

_TYPE_NAME, _TYPE_SIZE, _TYPE_FLAGS, _TYPE_BASE, _TYPE_DICT, _TYPE_DICT_OFFSET = 24, 32, 168, 256, 264, 288
_MOST_BASES = 32
_INLINE_VALUES, _MANAGED_DICT = 1 << 2, 1 << 4
_INT, _LIST, _TUPLE, _STR, _DICT, _EXCEPTION, _TYPE = (1 << bit for bit in (24, 25, 26, 28, 29, 30, 31))
_REMOVED = (1 << 64) - 1
_LARGEST_NATIVE = 512
_MOST_ITEMS = 1 << 20
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}


class _Keys(NamedTuple):
    """A dict's table: slots that index into entries, each of which ends with its key and its value."""

    slots: int
    slot_count: int
    slot_bytes: int
    entries: int
    entry_count: int
    entry_words: int


class Objects:
    def __init__(self, space: Space, layout: InterpreterLayout) -> None:
        self.space = space
        self.layout = layout
        self._known_types = {0: ("", 0)}
        self._known_bases: dict[int, list[str]] = {}
        self.hash: Callable[[str], int] | None = None
        """The target's hash of a name, once it is known to be right."""

    def type_name(self, obj: int) -> str:
        return self._type(obj)[0]

    def _type(self, obj: int) -> tuple[str, int]:
        """Its type's name and flags."""
        kind = self.space.word(obj + 8) if obj else 0
        if kind not in self._known_types:
            name = self.space.c_string(self.space.word(kind + _TYPE_NAME))
            self._known_types[kind] = name, self.space.word(kind + _TYPE_FLAGS)
        return self._known_types[kind]

    def type_names(self, obj: int) -> list[str]:
        """Its type's, and then those of the bases that give it its layout."""
        own = self.space.word(obj + 8) if obj else 0
        if own not in self._known_bases:
            names = [self.space.c_string(self.space.word(kind + _TYPE_NAME)) for kind in self._types(obj)]
            self._known_bases[own] = names
        return self._known_bases[own]

    def _types(self, obj: int) -> Iterator[int]:
        kind = self.space.word(obj + 8) if obj else 0
        for _ in range(_MOST_BASES):
            if not kind:
                return
            yield kind
            kind = self.space.word(kind + _TYPE_BASE)

    def _flags(self, obj: int) -> int:
        return self._type(obj)[1]

    def is_none(self, obj: int) -> bool:
        return self.type_name(obj) in ("", "NoneType")

    def is_dict(self, obj: int) -> bool:
        return bool(self._flags(obj) & _DICT)

    def is_exception(self, obj: int) -> bool:
        return bool(self._flags(obj) & _EXCEPTION)

    def integer(self, obj: int) -> int | None:
        """None for a bool, for what is no int, and for one of over 60 bits."""
        name, flags = self._type(obj)
        if not flags & _INT or name == "bool":
            return None
        size = self.space.number(obj + 16)
        count, negative = (size >> 3, size & 3 == 2) if self.layout.minor >= 12 else (abs(size), size < 0)
        if not 0 <= count <= 2:
            return None
        digits = self.space.number(obj + 24, 4 * count)
        value = digits >> 32 << 30 | digits & 0xFFFFFFFF
        return -value if negative else value

    def text(self, obj: int, most: int = 4096) -> str | None:
        """None for what is no str. A long one is cut off."""
        if not self._type(obj)[1] & _STR:
            return None
        length, _, state = self.space.words(obj + 16, 3)
        width, compact, plain = state >> 2 & 7, state & 32, state & 64
        require(width in _ENCODINGS, "a string has an unknown form")
        if compact:
            data = obj + (self.layout.ascii_text if plain else self.layout.other_text)
        else:
            data = self.space.word(obj + self.layout.other_text)
        return self.space.read(data, min(length, most) * width).decode(_ENCODINGS[width], "replace")

    def sequence(self, obj: int) -> tuple[int, ...]:
        """The items of a list or a tuple; none of anything else."""
        flags = self._flags(obj)
        if not flags & (_LIST | _TUPLE):
            return ()
        count = self.space.word(obj + 16)
        require(count <= _MOST_ITEMS, "a list is too long")
        start = self.space.word(obj + 24) if flags & _LIST else obj + (32 if self.layout.minor >= 14 else 24)
        return self.space.words(start, count)

    def members(self, obj: int) -> tuple[int, ...]:
        """The items of a list, a tuple or a set, or the values of a dict; none of anything else."""
        if self.type_name(obj) not in ("set", "frozenset"):
            return self.sequence(obj) or tuple(value for _, value in self.items(obj))
        mask, table = self.space.words(obj + 32, 2)
        require(mask < _MOST_ITEMS, "a set is too large")
        slots = self.space.words(table, 2 * (mask + 1))
        return tuple(key for key, hashed in zip(slots[::2], slots[1::2]) if key and hashed != _REMOVED)

    def fields(self, obj: int, start: int = 16) -> list[int]:
        """The objects that one of a native type points to. It has no names for them, but each has a type."""
        end = min(self.size_of(self.space.word(obj + 8)), _LARGEST_NATIVE)
        return list(filter(self.is_object, self.space.words(obj + start, max(0, end - start) // 8)))

    def size_of(self, kind: int) -> int:
        return self.space.word(kind + _TYPE_SIZE)

    def is_object(self, word: int) -> bool:
        """Whether its type's type is a type."""
        try:
            return word % 8 == 0 and word > 0 and bool(self._flags(self.space.word(word + 8)) & _TYPE)
        except Unreadable:
            return False

    def uncell(self, obj: int) -> int:
        """The value of a variable, whether or not a closure shares it."""
        return self.space.word(obj + 16) if self.type_name(obj) == "cell" else obj

    def closure(self, function: int) -> list[int]:
        if self.type_name(function) != "function":
            return []
        return [self.uncell(cell) for cell in self.sequence(self.space.word(function + self.layout.function_closure))]

    def length(self, dictionary: int) -> int:
        return self.space.word(dictionary + 16) if self.is_dict(dictionary) else 0

    def items(self, dictionary: int) -> list[tuple[int, int]]:
        return self._items(*self._table(dictionary)) if self.is_dict(dictionary) else []

    def get(self, dictionary: int, name: str) -> int:
        return self._get(*self._table(dictionary), name) if self.is_dict(dictionary) else 0

    def attribute(self, obj: int, *names: str) -> int:
        """Follows names through modules and instances. A class's defaults are not seen: only what was set."""
        for name in names:
            table = self._attributes(obj) if obj else None
            obj = self._get(*table, name) if table else 0
        return obj

    def has_attributes(self, obj: int) -> bool:
        return self._attributes(obj) is not None

    def attributes(self, obj: int) -> list[tuple[int, int]]:
        """Each name that was set on an instance, with its value."""
        table = self._attributes(obj) if obj else None
        return self._items(*table) if table else []

    def slot(self, obj: int, name: str) -> int:
        """An attribute that its class declares in `__slots__`."""
        for kind in self._types(obj):
            descriptor = self.get(self.space.word(kind + _TYPE_DICT), name)
            if self.type_name(descriptor) == "member_descriptor":
                return self.space.word(obj + self.space.word(self.space.word(descriptor + 40) + 16))
        return 0

    def module_dict(self, module: int) -> int:
        return self.space.word(module + 16) if self.type_name(module) == "module" else 0

    def _attributes(self, obj: int) -> tuple[_Keys, int] | None:
        kind, flags = self.space.word(obj + 8), self._flags(obj)
        if self.layout.shared_keys and flags & _MANAGED_DICT:
            dictionary, values = self._managed(obj, kind, flags)
            if values:
                return self._keys(self.space.word(kind + self.layout.shared_keys)), values
        else:
            offset = self.space.number(kind + _TYPE_DICT_OFFSET)
            dictionary = self.space.word(obj + offset) if offset > 0 else 0
        return self._table(dictionary) if self.is_dict(dictionary) else None

    def _managed(self, obj: int, kind: int, flags: int) -> tuple[int, int]:
        """An instance's dict, and its bare values where it has those instead. Both hang before the object."""
        dictionary = self.space.word(obj - 24)
        if self.layout.minor == 11:
            return dictionary, self.space.word(obj - 32)
        if self.layout.minor == 12:
            return (0, dictionary + 1) if dictionary & 1 else (dictionary, 0)
        inline = obj + self.space.word(kind + _TYPE_SIZE)
        return dictionary, inline + 8 if flags & _INLINE_VALUES and self.space.number(inline + 3, 1) else 0

    def _table(self, dictionary: int) -> tuple[_Keys, int]:
        """A dict's keys, and its values where it keeps them apart."""
        keys, values = self.space.words(dictionary + 32, 2)
        return self._keys(keys), values + 8 if values and self.layout.minor >= 13 else values

    def _keys(self, address: int) -> _Keys:
        if self.layout.minor >= 11:
            log_slots, _, kind = self.space.read(address + 8, 3)
            slots, slot_count, entry_words = address + 32, 1 << log_slots, 2 if kind else 3
        else:
            slots, slot_count, entry_words = address + 40, self.space.word(address + 8), 3
        entry_count = self.space.word(slots - 8)
        require(entry_count <= slot_count <= 4 * _MOST_ITEMS, "a dict is too large, or is being resized")
        slot_bytes = 1 if slot_count <= 0xFF else 2 if slot_count <= 0xFFFF else 4
        return _Keys(slots, slot_count, slot_bytes, slots + slot_count * slot_bytes, entry_count, entry_words)

    def _items(self, keys: _Keys, values: int) -> list[tuple[int, int]]:
        step = keys.entry_words
        words = self.space.words(keys.entries, keys.entry_count * step)
        held = self.space.words(values, keys.entry_count) if values else words[step - 1 :: step]
        return [(key, value) for key, value in zip(words[step - 2 :: step], held) if key and value]

    def _get(self, keys: _Keys, values: int, name: str) -> int:
        for index in self._candidates(keys, name):
            key, value = self.space.words(keys.entries + 8 * (keys.entry_words * (index + 1) - 2), 2)
            if self.text(key) == name:
                return self.space.word(values + 8 * index) if values else value
        return 0

    def _candidates(self, keys: _Keys, name: str) -> Iterator[int]:
        """The entries that may hold a name: in the dict's own order of probing, or else all."""
        if self.hash is None:
            yield from range(keys.entry_count)
            return
        slot = perturb = self.hash(name)
        for _ in range(256):
            slot &= keys.slot_count - 1
            index = self.space.number(keys.slots + slot * keys.slot_bytes, keys.slot_bytes)
            if index == -1:
                return
            if 0 <= index < keys.entry_count:
                yield index
            perturb >>= 5
            slot = slot * 5 + perturb + 1
