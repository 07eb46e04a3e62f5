"""SGLang: a tokenizer asks the schedulers, which are the ranks, and a detokenizer answers for them."""

from __future__ import annotations

from .framework import Delegation, Framework, Functions, IdleLoop, Title

_MANAGERS = "sglang/srt/managers/"
_BETWEEN_BATCHES = "recv_requests|on_idle|maybe_sleep_on_idle|self_check_during_idle|check_memory"

FRAMEWORK = Framework(
    packages=("sglang",),
    checkouts=(("sglang", "srt"),),
    distributions=(("sglang", "sglang"),),
    coordinates=True,
    idle_loops=(
        IdleLoop(_MANAGERS + "scheduler.py", r"event_loop_\w+|ingest_requests", _BETWEEN_BATCHES),
        IdleLoop(_MANAGERS + "detokenizer_manager.py", "event_loop", "sock_recv|recv_pyobj"),
    ),
    delegations=(
        Delegation(Functions(_MANAGERS + "tokenizer_manager.py", ".*_one_response"), "sglang::(scheduler|detokenizer)"),
    ),
    titles=(
        Title(r"sglang::(scheduler\w*)", "rank", axes=("PP", "TP")),
        Title(r"sglang::detokenizer\b", "driver", "the detokenizer"),
        Title(r"sglang::(data_parallel_controller)", "launcher"),
        Title(r"sglang::(tokenizer_worker|detokenizer_router)", "helper"),
    ),
)
