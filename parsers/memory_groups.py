"""What a group's counters, queues and ring, as read from memory, say of its progress."""

from typing import Any

from postmortem.model.progress import GroupProgress
from postmortem.parsers.checked import of_type


def group_progress(group: dict[str, Any]) -> GroupProgress:
    members = tuple(range(*group["member_range"])) if "member_range" in group else tuple(group.get("members", ()))
    return GroupProgress(of_type(group["name"], str), members=members or None)
