"""Finds what must not be posted, by its own shape or by the text before it.

Each pattern starts at a fixed word or a boundary, and what may fail after that is bounded, so a search is linear.
"""

from __future__ import annotations

import re
from typing import Iterable, Iterator, NamedTuple

from postmortem.secrecy.layouts import values_laid_out
from postmortem.secrecy.names import secret_names
from postmortem.secrecy.pairs import value_of_pair

TOKENS = "tokens and keys"
URL_PASSWORDS = "passwords in URLs"
NAMED_VALUES = "values named as secrets"
USER_NAMES = "user names"


class SecretSpan(NamedTuple):
    start: int
    end: int
    kind: str


class _Rule(NamedTuple):
    kind: str
    hints: tuple[str, ...]
    """In lower case. Text that holds none of them is not searched."""
    pattern: str
    """Its first group is what goes."""


# A token may follow an escaped line break, a percent escape or a colour code, each of which ends in a letter or digit.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;0-9][0-9\[]m))"
_WORD = r"[^\s-]\S{0,300}"
_OPTIONS = r"(?:(?:--(?:host|api|path|config-dir) +\S{1,300}|--?\w\S{0,300}) +){0,6}"
_HAS_DIGIT_OR_CAPITAL = r"(?=[a-z_-]{0,60}[0-9A-Z])"


def _token(hints: str, pattern: str) -> _Rule:
    return _Rule(TOKENS, tuple(hints.split()), rf"{_START}({pattern})")


_RULES = (
    _token("hf_ api_org_", r"(?:hf|hf_oauth|api_org)_(?:(?=[a-z]{0,20}[0-9A-Z])[A-Za-z0-9]{14,}|[a-z]{20,})"),
    # At their full length these are tokens even when glued to a word.
    _Rule(TOKENS, ("hf_", "ghp_"), r"((?:hf|ghp)_[A-Za-z0-9]{30,})"),
    _token("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"gh[pousr]_[A-Za-z0-9]{16,}|github_pat_\w{16,}"),
    _token("glpat- gldt- glrt- glptt-", r"gl(?:pat|dt|rt|ptt)-[\w.-]{16,}"),  # GitLab
    _token(
        "sk-", rf"sk-(?:{_HAS_DIGIT_OR_CAPITAL}|(?=[a-z-]{{0,12}}[a-z]{{20}}))[\w-]{{18,}}"
    ),  # OpenAI, Anthropic and their like
    _token("k_live_ k_test_ whsec_", r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{12,}"),  # Stripe
    _token("akia asia", r"(?:AKIA|ASIA)[A-Z0-9]{12,}"),  # AWS
    _token("aiza ya29. gocspx- 1//0", r"AIza[\w-]{20,}|ya29\.[\w.-]{16,}|GOCSPX-[\w-]{16,}|1//0[\w-]{30,}"),  # Google
    _token("xox xapp-", r"(?:xox[abeoprs]|xapp)-[A-Za-z0-9-]{10,}"),  # Slack
    _token("wandb_v1_ local-", r"wandb_v1_[\w-]{16,}|local-[0-9a-f]{40}"),
    _token("pypi-a npm_ dckr_pat_", r"pypi-A[\w-]{20,}|npm_[A-Za-z0-9]{30,}|dckr_pat_[\w-]{16,}"),
    _token("nvapi- dapi gsk_ r8_ xai-", r"nvapi-[\w-]{20,}|dapi[0-9a-f]{32}|(?:gsk_|r8_|xai-)[A-Za-z0-9]{30,}"),
    _token("hvs. tskey- dop_v1_", r"(?:hvs\.|tskey-|dop_v1_)[\w-]{20,}"),  # Vault, Tailscale, DigitalOcean
    _token("sg.", r"SG\.[\w-]{16,40}\.[\w-]{16,}"),  # SendGrid
    _token("eyj", r"eyJ[\w-]{16,}(?:\.[\w-]+){0,4}"),  # a JWT, or other JSON in base64
    _Rule(TOKENS, ("hooks.slack.com", "/api/webhooks/"), r"(?:hooks\.slack\.com/\w{1,20}|/api/webhooks)/([\w/-]{16,})"),
    _Rule(TOKENS, ("bearer ",), rf"[Bb]earer {_HAS_DIGIT_OR_CAPITAL}([\w.~+/=-]{{8,}})"),
    _Rule(TOKENS, ("wandb",), r"wandb\.login\([\"']([0-9a-f]{32,})"),
    _Rule(NAMED_VALUES, ("wandb login",), rf"wandb login {_OPTIONS}(?!https?:)[\"']?([\w-]{{20,}}|(?=\w*\d)\w{{6,}})"),
    # MinIO's client takes a name, an address, and then the two keys.
    *(
        _Rule(NAMED_VALUES, ("alias set", "host add"), rf"\bmc(?:li)? {_OPTIONS}(?:alias set|config host add) {keys}")
        for keys in (rf"(?:{_OPTIONS}{_WORD} +){{{before}}}[\"']?([^\s\"'$-][^\s\"']*)" for before in (2, 3))
    ),
    _Rule(URL_PASSWORDS, ("@",), r":\\?/\\?/[^\s/:@\"'\[]{0,100}:(?!\d{1,5}/)([^\s\"'<>]{1,300})@(?=[\w\[])"),
    # A message that was shortened before its "@".
    _Rule(URL_PASSWORDS, ("://",), r"://[^\s/:@\[]{1,100}:(?!\d{0,5}\.\.\.)([^\s/@]{1,300})\.\.\.(?![^\s,;])"),
    _Rule(URL_PASSWORDS, ("@",), r"https?://([\w-]{20,300})@"),
    _Rule(NAMED_VALUES, ("cookie: ",), r"[Cc]ookie: ([\w-]{1,100}=[^\r\n\"']+)"),
    _Rule(NAMED_VALUES, ("curl ",), r" (?:-u|--user)[ =][\"']?[^\s:]{1,100}:([^\s\"']+)"),
    _Rule(
        NAMED_VALUES,
        ("sshpass", " login"),
        r"(?:sshpass|(?:docker|podman|registry|az) login[^\n]{0,100}?) -p ?[\"']?([^\s\"']+)",
    ),
    _Rule(NAMED_VALUES, ("login ",), r"\blogin \S{1,100}\s{1,10}password (\S+)"),  # .netrc
    _Rule(
        USER_NAMES,
        ("home", "users"),
        r"(?:^|[/\\])(?:home\d{0,2}|homes|[Uu]sers)(?:\\{0,2}/|\\{1,2})"
        r"(?!USER\b|\w{1,60}\.(?:py|cc|cpp|h)\b)((?:(?:users|\d{1,8}|[a-z])/(?=[\w.-]{2,40}/))?\w(?:[\w.@-]{0,62}\w)?)",
    ),
    _Rule(USER_NAMES, ("%2fhome%2f", "%2fusers%2f"), r"(?i:%2f(?:home|users)%2f)(?!USER\b)([\w.-]{1,64})"),
    _Rule(USER_NAMES, ("~",), r"(?<![^\s\"'=:(])~([a-z][\w.-]{0,62})/"),
)
_HINTED = [(hint, rule) for rule in _RULES for hint in rule.hints]
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----")
_PRIVATE_KEY_END = re.compile(r"-----END [A-Z ]{0,30}PRIVATE KEY")
_LONGEST_KEY = 16_000
_KEY_LINE = re.compile(
    r"(?<![A-Za-z0-9+/=\\])[A-Za-z0-9+/=]{16,}|(?<=\\n)[A-Za-z0-9+/=]+|[A-Za-z0-9+/]{1,15}=+"
    r"|(?<=\n)[A-Za-z0-9+/]{4,15}(?=\r?\n)"
)


def find_secrets(text: str) -> Iterator[SecretSpan]:
    """What to remove from `text`, in no order and perhaps overlapping. No span holds a line break."""
    lower = text.lower()
    for rule in {rule for hint, rule in _HINTED if hint in lower}:
        yield from (SecretSpan(*found.span(1), rule.kind) for found in re.finditer(rule.pattern, text, re.MULTILINE))
    if "private key" in lower:
        yield from _private_keys(text)
    yield from _named_values(text)


def without_overlaps(spans: Iterable[SecretSpan]) -> Iterator[SecretSpan]:
    """In order, with those that overlap joined."""
    current = None
    for span in sorted(spans):
        if current and span.start <= current.end:
            current = current._replace(end=max(current.end, span.end))
            continue
        if current:
            yield current
        current = span
    if current:
        yield current


def _named_values(text: str) -> Iterator[SecretSpan]:
    done = 0
    for name in secret_names(text):
        if name.end <= done:  # it stands within a value
            continue
        pair = value_of_pair(text, name)
        done = pair[1] if pair else done
        yield from (SecretSpan(*span, NAMED_VALUES) for span in (pair, *values_laid_out(text, name)) if span)


def _private_keys(text: str) -> Iterator[SecretSpan]:
    """The lines of each key, one by one, because a launcher may have put its prefix before each."""
    footer = _PRIVATE_KEY_END.search(text, 0, _LONGEST_KEY)
    if footer and not _PRIVATE_KEY.search(text, 0, footer.start()):  # The text starts within a key.
        yield from (SecretSpan(*line.span(), TOKENS) for line in _KEY_LINE.finditer(text, 0, footer.start()))
    end = 0
    while header := _PRIVATE_KEY.search(text, end):
        end = text.find("-----END", header.end(), header.end() + _LONGEST_KEY)
        if end < 0:
            end = header.end() + _LONGEST_KEY
        yield from (SecretSpan(*line.span(), TOKENS) for line in _KEY_LINE.finditer(text, header.end(), end))
