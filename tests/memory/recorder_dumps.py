"""Flight Recorder dumps of NCCL jobs, made up with the keys and values that torch 2.9 writes."""

import pickle

FRAMES = [
    {"name": "all_reduce", "filename": "/env/site-packages/torch/distributed/distributed_c10d.py", "line": 2935},
    {"name": "wrapper", "filename": "/env/site-packages/torch/distributed/c10d_logger.py", "line": 81},
    {"name": "train", "filename": "/job/train.py", "line": 88},
    {"name": "<module>", "filename": "/job/train.py", "line": 120},
]


def entry(seq, name="nccl:all_reduce", *, done=True, group="0", pg_id=0, p2p_seq=0, **changes):
    return {
        "frames": list(FRAMES),
        "record_id": 0,
        "pg_id": pg_id,
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "thread_name": "python",
        "thread_id": "140115277761408",
        "collective_seq_id": seq,
        "p2p_seq_id": p2p_seq,
        "op_id": seq + p2p_seq,
        "profiling_name": name,
        "time_created_ns": 1_700_000_000_000_000_000 + seq * 1_000_000,
        "input_sizes": [[1024, 512]],
        "input_dtypes": ["Float"],
        "output_sizes": [[1024, 512]],
        "output_dtypes": ["Float"],
        "state": "completed" if done else "scheduled",
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": 1_700_000_000_000_500_000 + seq * 1_000_000 if done else None,
        "retired": done,
        "timeout_ms": 600_000,
        "is_p2p": "send" in name or "recv" in name,
        **changes,
    }


def dump(entries, groups, statuses=None, first_id=0):
    """`groups` has each name's members; `statuses`, each `pg_id`'s last enqueued and last completed numbers."""
    return {
        "version": "2.10",
        "pg_config": {
            name: {"name": name, "desc": "default_pg" if name == "0" else "undefined", "ranks": str(list(ranks))}
            for name, ranks in groups.items()
        },
        "pg_status": {
            str(pg_id): {"last_enqueued_collective": a, "last_started_collective": -1, "last_completed_collective": b}
            for pg_id, (a, b) in (statuses or {}).items()
        },
        "entries": [{**each, "record_id": number} for number, each in enumerate(entries, first_id)],
    }


def pickled(value):
    return pickle.dumps(value, protocol=2)
