"""Finds the values of `name=value` pairs whose name says secret, in the spellings of shells, code, JSON and gdb.

Training jobs speak of tokens and keys all day, so a name is read word by word: `hf_token` is a secret, `pad_token`,
`max_tokens` and `tokenizer` are not, and a bare `key` is one only if its value looks random.
"""

import enum
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple


class Secrecy(enum.Enum):
    NONE = enum.auto()
    IF_RANDOM = enum.auto()
    CERTAIN = enum.auto()


class _Value(NamedTuple):
    start: int
    end: int
    bare: bool
    """Whether it stands without quotes."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SECRET_ENDINGS = tuple(
    _words(
        "secret secrets password passwd passphrase credential credentials creds apikey authkey accesskey secretkey"
        " privatekey authorization cookie"
    )
)
_KINDS_OF_KEY = _words(
    "api access secret private account auth license encryption signing master client app subscription session ssh"
    " wandb openai anthropic comet hf aws service storage"
)
_KINDS_OF_TEXT_TOKEN = _words(
    "pad eos bos unk mask sep cls eot eod next prev start end stop per last first new special image video audio"
    " input output target current max min num n unexpected"
)
_ABOUT_A_SECRET = _words(
    "file path dir name id ids idx index len length count size type types limit budget loss error exception url"
    " endpoint enabled required timeout expiry ttl mode method provider env var stdin dim embedding embeddings"
)
_DOUBTFUL = _words("key keys auth sig signature pass pwd pw pat sas tokens")

# The fixed word comes first and the name's start is found afterwards, because most text holds none of the words.
_PAIR = re.compile(
    r"(?:secret|token|pass|pw|cred|key|auth|cookie|sig|dsn|_pat|_sas)[\w-]{0,40}(?![\w-])"
    r"(?:(?P<assign>(?:\\?[\"']\]?)?(?:: ?(?:str|bytes|optional\[str\])(?: \| none)?(?= ?=))?[ \t]{0,20}"
    r"(?:={1,2}(?= ?[\"'])|=>|:=|=(?!=)|:(?!:)|%3d)[ \t]{0,20})"
    r"|(?P<comma>\\?[\"'], ?)(?=\\?[\"'])|[ \t\0]{1,8}(?![-\s]))"
)
_NAME_BEFORE = re.compile(r"[\w-]{0,60}")
_NAME_AFTER = re.compile(r"[\w-]*")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_VALUE = re.compile(
    r"(?:\x1b\[[0-9;]{0,12}m){0,3}(?:\w{1,60}@entry=)?(?:0x[0-9a-f]{1,16} (?=\"))?(?:[bfru](?=[\"']))?"
    r"(?:\\\"(?P<escaped>[^\"\\\n]*)|\"(?P<double>(?:[^\"\\\n]|\\.)*)|'(?P<single>(?:[^'\\\n]|\\.)*)"
    r"|(?:(?i:bearer|basic|token) )?(?P<bare>(?:(?![&;,][\w-]{1,40}=|\\n)[^\s\"'\0\x1b])+))"
)
_WINDOW = 400
_NO_SECRET = re.compile(
    r"(?i:none|null|nil|true|false|str|required|\[?redacted\]?|<hidden>\S*|<\w+>?)|[\W_]{0,3}|\*+|\$\{?[A-Z_]+\}?|\{[\w.]*\}"
)
_CODE = re.compile(
    r"[a-z]*[_.][\w.]*[a-z_][(\[]|[a-z]+[(\[]$|(?:self|args|cfg|config|settings|os)\.[A-Za-z_.]+$|0x[0-9a-f]{1,16}$"
)
_RANDOM = re.compile(r"(?=\D*\d)(?:(?=[^A-Za-z]*[A-Za-z])[\w+/=%-]{20,}|(?=[^A-Z]*[A-Z])(?=[^a-z]*[a-z])[\w+/=-]{12,})")


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    """What a variable's, flag's or key's name says of its value."""
    words = [word.lower() for word in _WORD.findall(name)]
    if words in (["pass"], ["auth"]) or words[-3:] == ["access", "key", "id"] or words[-1:] == ["dsn"]:
        return Secrecy.CERTAIN
    if not words or words[-1] in _ABOUT_A_SECRET or name in ("PWD", "OLDPWD"):
        return Secrecy.NONE
    shouted = name.isupper()
    for before, word in zip(["", *words], words, strict=False):
        if word.endswith(_SECRET_ENDINGS) or (word in ("key", "keys") and before in _KINDS_OF_KEY):
            return Secrecy.CERTAIN
        if word.endswith("token") and before not in _KINDS_OF_TEXT_TOKEN and (shouted or word == words[-1]):
            return Secrecy.CERTAIN
    if words[-1] in ("pwd", "pw") or (words[-1] == "pass" and words[0] in ("db", "user", "admin", "smtp", "proxy")):
        return Secrecy.CERTAIN
    if shouted and words[-1] in ("key", "auth", "pass", "pat"):
        return Secrecy.CERTAIN
    return Secrecy.IF_RANDOM if words[-1] in _DOUBTFUL or "token" in words else Secrecy.NONE


def is_secret(name: str, value: str) -> bool:
    """Whether `value`, standing under `name`, must go."""
    level = secrecy(name)
    if level is Secrecy.NONE or _NO_SECRET.fullmatch(value):
        return False
    if level is Secrecy.IF_RANDOM:
        return _is_random(value)
    return not (value.isdigit() and len(value) <= 6 and name.endswith(("token", "pass")))


def _is_random(value: str) -> bool:
    return not value.startswith("/") and _RANDOM.fullmatch(value) is not None


def secret_values(text: str) -> Iterator[tuple[int, int]]:
    """Where each secret value starts and ends."""
    lower = text.lower() if text.isascii() else text.translate(_ASCII_LOWER)
    position = 0
    while pair := _PAIR.search(lower, position):
        position = pair.end()
        name = _name_around(text, pair.start())
        if secrecy(name) is Secrecy.NONE:
            continue
        # A window first, so that a line of endless harmless pairs is not read to its end for each of them.
        value = _value_at(text, position, position + _WINDOW)
        if value and _holds_secret(name, pair, text[value.start : value.end], bare=value.bare):
            if value.end > position + _WINDOW // 2:
                value = _value_at(text, position, len(text)) or value
            position = value.end
            yield value.start, value.end


def _name_around(text: str, position: int) -> str:
    before = _NAME_BEFORE.match(text[max(0, position - 60) : position][::-1])
    after = _NAME_AFTER.match(text, position)
    assert before and after
    return before[0][::-1] + after[0]


def _is_assignment(name: str, pair: re.Match[str]) -> bool:
    """A space follows only a flag, and a comma only a flag in a list or a variable with its default."""
    if pair["assign"]:
        return (name, pair["assign"].strip()) != ("pass", ":")  # "backward pass: ..."
    return name.startswith("--") or (bool(pair["comma"]) and name.isupper())


def _holds_secret(name: str, pair: re.Match[str], value: str, *, bare: bool) -> bool:
    if not _is_assignment(name, pair):
        # As in a table, or in "invalid token 9f8e...".
        return secrecy(name) is Secrecy.CERTAIN and _is_random(value)
    return is_secret(name, value) and not (bare and (value == name or _CODE.match(value)))


def _value_at(text: str, position: int, limit: int) -> _Value | None:
    found = _VALUE.match(text, position, limit)
    if not found or not found.lastgroup:
        return None
    start, end = found.span(found.lastgroup)
    bare = found.lastgroup == "bare"
    return _Value(start, start + len(found["bare"].rstrip(",;:)]}\\")) if bare else end, bare)
