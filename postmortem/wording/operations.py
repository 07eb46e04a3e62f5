"""Collectives and their groups, in words."""

from collections.abc import Sequence

from postmortem.knowledge import torch
from postmortem.model.explanation import Group, Op
from postmortem.model.facts import Signature
from postmortem.model.progress import Collective, GroupProgress
from postmortem.wording.english import counted

_MOST_NAMED = 3
_HASH_DIGITS = 12
"""A group's name may be a hash, which is cut to this length."""


def group_title(group: Group) -> str:
    if group.is_default or (group.name == torch.DEFAULT_GROUP and not group.description):
        return "the default group"
    is_described = group.description not in ("", "undefined")
    return f"group {group.name[:_HASH_DIGITS]}" + (f" ({group.description})" if is_described else "")


def groups_title(groups: Sequence[Group]) -> str:
    """`groups 2, 4`, or of many, `64 groups (tp)`."""
    if len(groups) < 2:
        return "".join(map(group_title, groups))
    names = sorted((group.name[:_HASH_DIGITS] for group in groups), key=lambda name: (len(name), name))
    told = f"groups {', '.join(names)}" if len(groups) <= _MOST_NAMED else counted(len(groups), "group")
    described, *others = {group.description for group in groups}
    return told if others or described in ("", "undefined") else f"{told} ({described})"


def op_name(op: Op) -> str:
    """Without its number or its peer."""
    if op.phase != "work":
        return "the rendezvous" if op.phase == "startup" else "the shutdown"
    return f"barrier {op.barrier}" if op.barrier else op.name or "collective"


def op_label(op: Op) -> str:
    """`all_reduce #7`, `send to rank 2`."""
    if op.peer:
        return f"{op.name} {'to' if 'send' in op.name else 'from'} rank {op.peer.number}"
    return op_name(op) if op.seq is None else f"{op_name(op)} #{op.seq}"


def op_title(op: Op | None) -> str:
    """As a sentence names it: `all_reduce #7 of group 2`, `the all-reduce`."""
    if op is None:
        return "a collective"
    if op.group and not op.group.is_default and op.group.name != torch.DEFAULT_GROUP:
        return f"{op_label(op)} of {group_title(op.group)}"
    if op.seq is not None or op.peer or op.barrier or op.phase != "work":
        return op_label(op)
    return "the " + (op.name.replace("_", "-") if op.name.startswith("all_") else op_name(op))


def pending_title(group: GroupProgress, entry: Collective) -> str:
    if entry.p2p:
        return entry.op
    is_default = group.description == torch.DEFAULT_GROUP_DESCRIPTION or group.name == torch.DEFAULT_GROUP
    return f"{entry.op} #{entry.seq}" + ("" if is_default else f" of group {group.name[:_HASH_DIGITS]}")


def shapes(all_shapes: tuple[tuple[int, ...], ...]) -> str:
    return ", ".join(str(list(shape)) for shape in all_shapes)


def signature(call: Signature) -> str:
    """`all_gather of Float [512]`."""
    size = shapes(call.shapes) or ("" if call.elements is None else counted(call.elements, "element"))
    of = " ".join(filter(None, (call.dtype, size)))
    return call.op + (f" of {of}" if of else "") + ("" if call.seq is None else f", #{call.seq}")
