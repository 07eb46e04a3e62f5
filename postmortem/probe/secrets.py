"""Keeps tokens and passwords out of a dump.

The environment and the arguments pass allow-lists. Free text (logs, source lines) cannot, so it loses whatever looks
like a secret, and every value that the job itself is known to hold as one.
"""

from __future__ import annotations

import re
from typing import Callable, Collection, Iterable, Mapping, Sequence

from postmortem.secrecy.find import USER_NAMES, find_secrets, without_overlaps

HIDDEN = "<hidden>"
_SHORTEST_KNOWN = 6

_ALLOWED_VARIABLE = re.compile(
    r"""(?:LOCAL_|GROUP_|ROLE_|NODE_|CROSS_)?(?:RANK|WORLD_SIZE) | LOCAL_SIZE | ROLE_NAME | MASTER_(?:ADDR|PORT)
    | TORCHELASTIC_(?:RUN_ID|RESTART_COUNT|MAX_RESTARTS|ERROR_FILE|USE_AGENT_STORE)
    | TORCH_(?:FR_(?:BUFFER_SIZE|DUMP_TEMP_FILE)|DISTRIBUTED_DEBUG|CPP_LOG_LEVEL|SHOW_CPP_STACKTRACES)
    | (?:TORCH_)?NCCL_(?:ASYNC_ERROR_HANDLING|BLOCKING_WAIT|DESYNC_DEBUG|DUMP_ON_TIMEOUT|ENABLE_(?:MONITORING|TIMING)
        |HEARTBEAT_TIMEOUT_SEC|TRACE_BUFFER_SIZE|DEBUG_INFO_(?:TEMP|PIPE)_FILE)
    | NCCL_(?:DEBUG(?:_SUBSYS|_FILE)?|ALGO|PROTO|NET|NET_GDR_LEVEL|SOCKET_IFNAME|(?:IB|P2P|SHM)_DISABLE|P2P_LEVEL
        |IB_(?:HCA|GID_INDEX|TIMEOUT|RETRY_CNT)|(?:NVLS|CUMEM|RAS)_ENABLE|RAS_ADDR|CROSS_NIC|VERSION)
    | GLOO_SOCKET_IFNAME | (?:CUDA|HIP|ROCR)_VISIBLE_DEVICES | CUDA_(?:LAUNCH_BLOCKING|DEVICE_MAX_CONNECTIONS|VERSION)
    | PYTORCH_(?:CUDA_)?ALLOC_CONF | (?:OMP|MKL)_NUM_THREADS | PYTHONFAULTHANDLER | AMD_SERIALIZE_KERNEL
    | SLURM_(?:JOB_?ID|STEP_?ID|PROCID|LOCALID|NODEID|NTASKS|NPROCS|NNODES|RESTART_COUNT|STEP_NUM_(?:TASKS|NODES)
        |JOB_NUM_NODES|NTASKS_PER_NODE|(?:JOB_|STEP_)?NODELIST|ARRAY_(?:JOB|TASK)_ID)
    | OMPI_COMM_WORLD_(?:LOCAL_|NODE_)?(?:RANK|SIZE) | OMPI_MCA_ess_base_jobid | PMI_(?:RANK|SIZE)
    | PMIX_(?:RANK|NAMESPACE) | MPI_LOCAL(?:RANKID|NRANKS)
    | PJRT_(?:DEVICE|LOCAL_PROCESS_(?:RANK|COUNT)|CPU_ASYNC_CLIENT) | (?:CPU|GPU|TPU)_NUM_DEVICES | CLOUD_TPU_TASK_ID
    | TPU_(?:WORKER_(?:ID|HOSTNAMES)|VISIBLE_(?:CHIPS|DEVICES)|PROCESS_(?:PORT|BOUNDS|ADDRESSES)|ACCELERATOR_TYPE
        |HOST_BOUNDS|CHIPS_PER_(?:HOST|PROCESS)_BOUNDS|TOPOLOGY|NAME|LOG_DIR)
    | MEGASCALE_(?:SLICE_ID|NUM_SLICES|COORDINATOR_ADDRESS) | JOB_COMPLETION_INDEX | LIBTPU_INIT_ARGS
    | XRT_(?:SHARD_(?:ORDINAL|LOCAL_ORDINAL|WORLD_SIZE)|HOST_(?:ORDINAL|WORLD_SIZE))
    | XLA_(?:FLAGS|USE_(?:BF16|SPMD)|AUTO_SPMD|DOWNCAST_BF16|(?:IR|HLO)_DEBUG|COMPILATION_CACHE_SIZE)
    | PT_XLA_DEBUG(?:_LEVEL)?
    | JAX_(?:PLATFORMS|PROCESS_ID|NUM_PROCESSES|COORDINATOR_(?:ADDRESS|PORT)|LOCAL_DEVICE_IDS)""",
    re.VERBOSE,
)

# Whole words only, where a part of one would mislead: `tokenizer`, `max_tokens`, `author`, `monkey`.
_SECRET_WORD = (
    r"(?:secret|passw(?:or)?d|passphrase|passcode|credential|cookie|token(?!iz|s\b|s_)|api_?key|access_?key"
    r"|authorization|(?<![a-z])(?:auth|pass|pwd|pw|pin(?!_mem)|otp|creds?|key|dsn|sig|signature|bearer)(?![a-z]))"
)
_SAYS_SECRET = re.compile(_SECRET_WORD, re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_VALUE = r"""(?P<value>[bfr]?"[^"\n]{0,4096}"|[bfr]?'[^'\n]{0,4096}'|(?:(?:Bearer|Basic|token)[ ])?[^\s"',;&)\]}]+)"""
_NAMED_VALUE = re.compile(
    rf"""{_SECRET_WORD}[\w.-]{{0,40}}["']?\]?(?::[ ]?str)?[ \t]{{0,8}}(?:=(?!=)|:(?!:))[ \t]{{0,8}}{_VALUE}""",
    re.IGNORECASE,
)
_OPTION_VALUE = re.compile(
    rf"""--[\w-]{{0,40}}?{_SECRET_WORD}[\w-]{{0,40}}(?:[ ]|["'],[ ]?)(?!-){_VALUE}""", re.IGNORECASE
)
_URL_USER = re.compile(r"(?<=://)[^\s/@]{1,512}(?=@)")
# Only the lines that hold one of these are searched, which is some ten times faster on a log.
_HINTS = (
    b"secret",
    b"pass",
    b"cred",
    b"cookie",
    b"token",
    b"key",
    b"auth",
    b"pw",
    b"pin",
    b"otp",
    b"dsn",
    b"sig",
    b"@",
)
_HARMLESS_VALUE = re.compile(r"True|False|None|true|false|null|\d{1,3}|[{\[]|\"\"|''")
# In `the backward pass: CUDA error` and the store's `by key: /0/rank_1`, the word is prose and the rest is evidence.
_PROSE = re.compile(r"(?<= )(?<!(?i:api) )(?:pass|token|key|signature): (?:[A-Za-z]{1,11}\b|/)")
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{20,}")
_QUOTED = re.compile(r"""(["'])(.+?)(?:\.\.\.)?\1""")

_NUMBER = re.compile(r"[-+]?\d{1,7}(?:\.\d{1,9})?(?:[eE][-+]?\d{1,3})?(?::\d{1,5})?")
_OPTION = re.compile(r"--[A-Za-z][\w.-]{0,60}|-[A-Za-z]")
_SETTING_NAME = re.compile(r"\+{0,2}[A-Za-z_][\w.]{0,60}")
_PROGRAM_OR_CONFIG = re.compile(
    r"[\w./+-]+\.(?:py|sh|ya?ml|json|toml|gin)|(?:[\w./+-]*/)?(?:python[\d.]*|torchrun|deepspeed|accelerate|launch)"
)
_MULTIPROCESSING_CODE = re.compile(r"from multiprocessing\.\w+ import \w+; ?\w+\(")


def says_secret(name: str) -> bool:
    """Whether a variable or option of this name is likely to hold a secret."""
    return bool(_SAYS_SECRET.search(_CAMEL_HUMP.sub("_", name)))


def allowed_environment(environment: Mapping[str, str], known: Collection[str] = ()) -> dict[str, str]:
    """The variables that say who a rank is or how its runtime is set up."""
    return {
        name: scrub(value, known) for name, value in sorted(environment.items()) if _ALLOWED_VARIABLE.fullmatch(name)
    }


def allowed_arguments(arguments: Sequence[str]) -> list[str]:
    """A command line with its program, script, option names and numbers. Any other word could be a secret."""
    if not arguments:
        return []
    # A process that has set its own title has it all in one argument.
    words = arguments[0].split() if len(arguments) == 1 else list(arguments)
    return [scrub(word) for word in words[:1]] + [_allowed_word(*pair) for pair in zip(words, words[1:])]


def _allowed_word(before: str, word: str) -> str:
    name, equals, value = word.partition("=")
    if before.startswith("-") and "=" not in before and says_secret(before) and not word.startswith("--"):
        return HIDDEN
    if _OPTION.fullmatch(name) or (value.strip("=") and _SETTING_NAME.fullmatch(name)):
        return scrub(name) + equals + (HIDDEN if equals and says_secret(name) else _allowed_value(value))
    if before == "-m" and re.fullmatch(r"[a-z_][a-z_.]*\d?", word):
        return word
    code = _MULTIPROCESSING_CODE.match(word)
    return f"{code[0]}...)" if code else _allowed_value(word)


def _allowed_value(value: str) -> str:
    return scrub(value) if not value or _NUMBER.fullmatch(value) or _PROGRAM_OR_CONFIG.fullmatch(value) else HIDDEN


def secret_values(environment: Mapping[str, str], arguments: Sequence[str]) -> set[str]:
    """What a process holds that is named or shaped like a secret, to be struck from any text that repeats it."""
    named = [*environment.items(), *(word.partition("=")[::2] for word in arguments)]
    named += [pair for pair in zip(arguments, arguments[1:]) if _OPTION.fullmatch(pair[0])]
    values = {value for name, value in named if says_secret(name) and not value.startswith(("/", "--"))}
    # A run's id looks random too.
    public = {value for name, value in environment.items() if _ALLOWED_VARIABLE.fullmatch(name)}
    values.update(filter(_LOOKS_RANDOM.fullmatch, {*environment.values(), *arguments} - public))
    values.update(user.partition(":")[2] for _, value in named for user in _URL_USER.findall(value))
    return {value for value in values if len(value) >= _SHORTEST_KNOWN}


def quoted_values(text: str) -> set[str]:
    """The strings within the repr of a value."""
    return {found[2] for found in _QUOTED.finditer(text) if len(found[2]) >= _SHORTEST_KNOWN}


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """The text, less the `known` values and whatever looks like a secret."""
    for value in sorted(known, key=len, reverse=True):
        text = text.replace(value, HIDDEN + "\n" * value.count("\n"))
    spans = without_overlaps(span for span in find_secrets(text) if span.kind != USER_NAMES)
    text = _replaced(text, (span[:2] for span in spans), lambda _: HIDDEN)
    return _replaced(text, sorted(_lines_with_hints(text)), _scrub_doubtful)


def _replaced(text: str, spans: Iterable[tuple[int, int]], change: Callable[[str], str]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in spans:
        pieces += (text[done:start], change(text[start:end]))
        done = end
    return "".join(pieces) + text[done:]


def _lines_with_hints(text: str) -> set[tuple[int, int]]:
    lowered, lines = text.encode("ascii", "replace").lower(), set()
    for hint in _HINTS:
        at = lowered.find(hint)
        while at >= 0:
            end = lowered.find(b"\n", at) + 1 or len(lowered)
            lines.add((lowered.rfind(b"\n", 0, at) + 1, end))
            at = lowered.find(hint, end)
    return lines


def _scrub_doubtful(line: str) -> str:
    """A dump is stricter than a report: it also loses a URL's user, and any value of a name such as `key`."""
    line = _URL_USER.sub(HIDDEN, line)
    return _NAMED_VALUE.sub(_hide_value, _OPTION_VALUE.sub(_hide_value, line))


def _hide_value(found: re.Match[str]) -> str:
    if _HARMLESS_VALUE.fullmatch(found["value"]) or _PROSE.match(found.string, found.start()):
        return found[0]
    return found.string[found.start() : found.start("value")] + HIDDEN
