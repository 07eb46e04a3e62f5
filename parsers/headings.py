"""What people type above a pasted dump: `rank 3:`, `=== host n1 ===`, or the command that printed it."""

import re
from itertools import dropwhile, islice
from typing import Any

from msgspec.structs import astuple

from postmortem.model.common import NOBODY, ProcessIds, merged
from postmortem.parsers.text.lines import is_progress_bar
from postmortem.parsers.text.scanner import Line, Log

_REACH = 12
_MAX_LENGTH = 300
_NUMBER = r"[ _:=#-]{0,3}(\d{1,7})(?!\w|\.\d)"
_NAME = r"([A-Za-z0-9][\w.-]{0,80}\w)"
_NAME_OF_HOST = r"((?=[\w.]{0,80}[\d-])[A-Za-z0-9][\w.-]{0,80}\w)"

# The first row that fits a stretch of the text has it.
_IN_HEADING = tuple(
    (field, re.compile(rf"(?<![A-Za-z]){pattern}", re.IGNORECASE | re.ASCII))
    for field, pattern in (
        ("local_rank", rf"local[ _-]?rank{_NUMBER}"),
        ("node", rf"(?:node|group|machine)[ _-]?rank{_NUMBER}"),
        ("rank", rf"(?:(?:global[ _-]?)?rank|core|ordinal|process[ _](?:index|id)|jax process){_NUMBER}"),
        ("pid", rf"(?:pid|process(?=\W{{1,3}}\d{{3}})){_NUMBER}"),
        ("task", rf"(?:task|process){_NUMBER}"),
        ("node", r"(?<!loader )(?:worker|node|host)[ :=#]{1,3}(\d{1,5})(?![\w.-])"),
        ("local_rank", r"gpu[ :#]{1,2}(\d{1,2})(?![\w.%-]| %)"),
        ("host", rf"(?:(?:host(?:name)?|node|pod)[ :=]{{1,3}}|on (?!(?:host|node|pod)\b)){_NAME_OF_HOST}"),
    )
)
_IN_COMMAND = tuple(
    (field, re.compile(pattern, re.ASCII))
    for field, pattern in (
        ("host", rf"\bssh (?:-\w (?!-)\S{{1,80}} |-\w{{1,4}} ){{0,6}}(?:[\w.-]{{1,40}}@)?{_NAME} (?!.*--worker)"),
        ("host", rf"\bkubectl exec (?:-[nc] \S{{1,80}} |-\w{{1,4}} ){{0,6}}(?:pod/)?{_NAME} "),
        ("host", rf"\bsrun .*(?:-w ?|--nodelist[ =]){_NAME} "),
        ("node", r"--worker[ =](\d{1,5})\b(?![,-])"),
        ("pid", r"(?:py-spy|gdb|eu-stack)\b.* (?:-p ?|--pid[ =]|attach )(\d{1,7})\b"),
        ("pid", r"(?:pystack remote|[gp]stack|dump_stacks\.py|gdb \S{1,200}) (?:--?[\w-]{1,30} ){0,6}(\d{1,7})\b"),
        ("pid", r"/proc/(\d{1,7})/"),
    )
)
_PROMPT = re.compile(rf"(?:\([\w.-]{{1,40}}\) )?\[?[\w.-]{{1,40}}@{_NAME}[: ][^$#]{{0,200}}[$#] |[$%+] |\(gdb\) ")
_TOOL = re.compile(r"(?:# )?(?:sudo |ssh |kubectl |gcloud |srun |py-spy dump -|gdb -|eu-stack -|pystack remote |ps )")
_DECORATION = " \t#=*-_~`[]<>:|/"
_REMARK = re.compile(r"\([^()]*\)")
_OF_SEVERAL = re.compile(
    r"\b(?:others?|except|rest|all(?![ -](?:reduce|gather|to))|but|same|remaining|every|each|not)\b"
    r"|\b(?:ranks|unlike|than|while|(?:wait\w*|blocked|stuck) (?:for|on|by) (?:rank|core))\b"
    r"|\b(?:rank|core|worker|gpu)\W{0,2}\d+ ?(?:[,&~+\u2013-]|\.\.|and|to|or|through) ?\d",
    re.IGNORECASE,
)
_BARE_HOST = re.compile(_NAME_OF_HOST)
_FILLER = re.compile(
    r"\b(?:on|of|the|from|py-spy|gdb|dump|stacks?|(?:back|stack)?trace(?:back)?|bt|process|output|stuck|hung|log|txt)\b"
    r"|[\W_]",
    re.IGNORECASE,
)


def heading_above(log: Log, line: Line, floor: int = 0, strict: bool = False) -> ProcessIds:
    """Whom the heading and the command right above `line` name. Line `floor`, and all above it, is something else.

    `strict` is for what a job prints itself, below lines of its own such as `== rank 0 saves ==`. Then a heading must
    say nothing but the name.
    """
    who = NOBODY
    if line.number - 1 <= floor:
        return who
    for above in islice(dropwhile(lambda above: above.number >= line.number, log.before()), _REACH):
        text = above.text.strip()
        if not (text or line.stream) and above.raw.endswith("]") and above.who.rank is not None:
            text = f"rank {above.who.rank}"  # On a line of its own, `[rank 3]` is a heading, and no prefix.
        if above.number <= floor or len(text) > _MAX_LENGTH:
            break
        if not text.strip(_DECORATION) or is_progress_bar(text):
            continue
        named = in_command(text)
        if named is None:
            typed = not above.text or (above.stream in ((), line.stream) and "level" not in above.fields)
            named = in_heading(text, strict) if typed else NOBODY
            if named == NOBODY or any(
                a is not None and b is not None for a, b in zip(astuple(who), astuple(named), strict=True)
            ):
                break
        who = merged(who, named)
    return who


def in_command(text: str) -> ProcessIds | None:
    """Whom a command was aimed at, or None if `text` is no command."""
    prompt = _PROMPT.match(text)
    if not (prompt or _TOOL.match(text)) or len(text) > _MAX_LENGTH:
        return None
    command, _, comment = text[prompt.end() if prompt else 0 :].partition(" # ")
    fields: dict[str, Any] = {}
    for field, pattern in _IN_COMMAND:
        if found := pattern.search(f"{command} "):
            fields.setdefault(field, found[1] if field == "host" else int(found[1]))
    if prompt and prompt[1] and not re.search(r"\b(?:ssh|kubectl|srun|docker|pdsh)\b", command):
        fields["host"] = prompt[1]
    return merged(ProcessIds(**fields), in_heading(f"{comment}:"))


def in_heading(text: str, strict: bool = False) -> ProcessIds:
    """Whom a heading names. One that speaks of several processes, and a line of a log, name nobody."""
    if _OF_SEVERAL.search(_REMARK.sub("", text)):
        return NOBODY
    rest = _REMARK.sub(lambda remark: "" if _OF_SEVERAL.search(remark[0]) else remark[0], text)
    fields: dict[str, Any] = {}
    for field, pattern in _IN_HEADING:
        values = set(pattern.findall(rest))
        if len(values) > 1:
            return NOBODY
        if values:
            fields.setdefault(field, values.pop() if field == "host" else int(values.pop()))
            rest = pattern.sub(" ", rest)
    set_off = text.startswith(("#", "==", "--", "**", "__", ">>"))
    bare = rest.strip(_DECORATION + "(),")
    if "host" not in fields and (set_off or fields) and _BARE_HOST.fullmatch(bare) and not _is_file_or_tool(bare):
        fields["host"], rest = bare, ""
    introduces = set_off or text.rstrip("*_`").endswith(":")
    if (introduces and not strict) or not _FILLER.sub("", _REMARK.sub("", rest)):
        return ProcessIds(**fields)
    return NOBODY


def _is_file_or_tool(word: str) -> bool:
    return word.endswith((".txt", ".log", ".out", ".py")) or not any(char.isdigit() for char in word)
