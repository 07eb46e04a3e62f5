"""What a name says of its value.

Training jobs speak of tokens and keys all day, so a name is read word by word: `hf_token` is a secret, `pad_token`,
`max_tokens` and `tokenizer` are not, and a bare `key` is one only if its value looks random.
"""

from __future__ import annotations

import enum
import re
from functools import lru_cache
from typing import Iterator, NamedTuple


class Secrecy(enum.Enum):
    NONE = enum.auto()
    IF_RANDOM = enum.auto()
    CERTAIN = enum.auto()


class Name(NamedTuple):
    text: str
    start: int
    end: int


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
_TELLING_WORD = re.compile(r"(?:secret|token|pass|pw|cred|key|auth|cookie|sig|dsn|_pat|_sas)[\w-]{0,40}(?![\w-])")
_NAME_BEFORE = re.compile(r"[\w-]{0,60}")
_KIND_BEFORE = re.compile(r"(?i)\b(?:api|access|secret|private)[ .]$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_NO_SECRET = re.compile(
    r"(?i:not|missing|unset|none|null|nil|true|false|str|required|\[?redacted\]?|<hidden>\S*|<\w+>?)|[\W_]{0,3}|\*+|\$\{?[A-Z_]+\}?|\{[\w.]*\}"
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
    for before, word in zip(["", *words], words):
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
        return is_random(value)
    return not (value.isdigit() and len(value) <= 6 and name.endswith(("token", "pass")))


def is_random(value: str) -> bool:
    return not value.startswith("/") and _RANDOM.fullmatch(value) is not None


def secret_names(text: str) -> Iterator[Name]:
    """Each name in `text` that may be a secret's."""
    for found in _TELLING_WORD.finditer(text.lower() if text.isascii() else text.translate(_ASCII_LOWER)):
        before = text[max(0, found.start() - 60) : found.start()]
        rest = _NAME_BEFORE.match(before[::-1])
        kind = _KIND_BEFORE.search(before[-10:]) if found[0] == "key" else None
        start = found.start() - (len(kind[0]) if kind else rest.end() if rest else 0)
        if secrecy(text[start : found.end()]) is not Secrecy.NONE:
            yield Name(text[start : found.end()], start, found.end())
