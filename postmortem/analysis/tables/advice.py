"""What to do next, by topic. A key `topic/name` is for one runtime or trainer, and is tried before the plain one."""

COLLECT = "`postmortem collect --pid-all`"

ADVICE: dict[str, tuple[str, ...]] = {
    "missed-collective": (
        "Find out what holds {who} at {place}: the others cannot go on until that ends.",
        "If that work is meant to be slow, give it a time limit, or move it off the training loop into a thread.",
    ),
    "one-rank-work": (
        "Find out what holds {who} at {place}, in a branch that the other {nouns} do not take. Give that work a "
        "time limit, or move it off the training loop.",
        "If it makes a collective call itself, every {noun} must make that call, outside the condition.",
    ),
    "long-work": (
        "The work of {who} is getting on, so the job may go on by itself. Collect again in a minute to see.",
        "If that work can outlast the collective's timeout, raise the timeout or spread the work over the {nouns}.",
    ),
    "mismatched-collective": (
        "Every {noun} must make the same collective calls, in the same order, with the same shapes. "
        "Find the condition that sends {who} another way, near {place}.",
    ),
    "mismatched-collective/torch": (
        "Every rank must make the same collective calls, in the same order, with the same shapes. "
        "Find the condition that sends {who} another way, near {place}.",
        "`TORCH_DISTRIBUTED_DEBUG=DETAIL` makes the next run raise at the first call that differs.",
    ),
    "mismatched-collective/torch_xla": (
        "Every core must run the same graph. Find what is different on {who} near {place}: a `.item()`, a print or "
        "a branch on one core cuts the graph at another point.",
        "Under `postmortem run`, the report names the step and the line at which the graphs parted.",
    ),
    "order": (
        "Enter the groups in the same order on every {noun}, and pair each send with a receive that is not "
        "itself behind a send.",
    ),
    "shapes": ("Give every {noun} the same shapes: pad the batch, or drop a short last one with `drop_last=True`.",),
    "master-only-save": (
        "Every core must call `xm.save`, not the master alone: it runs the pending graph, all-reduce included. "
        "Take the call out of the `if`; it writes only on the master by itself.",
    ),
    "master-only": (
        "Every {noun} must make this call, not the master alone. Take it out of the `if`, "
        "and keep only the printing or writing inside.",
    ),
    "master-only/Lightning": (
        "Every rank must call `trainer.save_checkpoint`, `self.log(..., sync_dist=True)` and a metric's `compute()`. "
        "Take the call out of `if trainer.is_global_zero`; to log from one rank, pass `rank_zero_only=True`.",
    ),
    "master-only/Trainer": (
        "Every rank must call `trainer.save_model()`, `trainer.evaluate()` and `accelerator.gather()`. Take the call "
        "out of `if is_world_process_zero`: the Trainer writes on the main process only by itself.",
    ),
    "master-only/Accelerate": (
        "Every process must call `accelerator.gather()`, `reduce()`, `save_state()` and `wait_for_everyone()`. "
        "Take the call out of `if accelerator.is_main_process`.",
    ),
    "master-only/FSDP": (
        "Under FSDP `state_dict()` and a forward pass gather the shards, so every rank must call them. "
        "Keep only `torch.save` under the rank's `if`.",
    ),
    "early-exit": (
        "Give every {noun} the same number of steps: use `DistributedSampler` with `drop_last=True`, or pad the "
        "shorter shards, or agree on the smallest count before the loop.",
        "If the loop can `break`, decide that on a value that all {nouns} share, by reducing it first.",
    ),
    "early-exit/torch": (
        "Give every rank the same number of steps: use `DistributedSampler` with `drop_last=True`, pad the shorter "
        "shards, or wrap the loop in DDP's `model.join()`.",
        "If the loop can `break`, decide that on a value that all ranks share, by reducing it first.",
    ),
    "early-exit/jax": (
        "Give every process the same number of steps: pad the shorter shards or drop the remainder, "
        "or agree on the smallest count with `multihost_utils.process_allgather` before the loop.",
    ),
    "early-exit/Lightning": (
        "Give every rank the same number of batches: leave `use_distributed_sampler` on, or for an "
        "`IterableDataset` set `limit_train_batches` to what the shortest shard holds.",
    ),
    "early-exit/Trainer": (
        "Give every rank the same number of batches: set `dataloader_drop_last=True`, or for an `IterableDataset` "
        "set `max_steps` to what the shortest shard holds, or `dispatch_batches` in `accelerator_config`.",
    ),
    "early-exit/Accelerate": (
        "Give every process the same number of batches: pass the loader through `accelerator.prepare` with "
        "`even_batches=True`, or wrap the loop in `accelerator.join_uneven_inputs`.",
    ),
    "early-exit/FSDP": (
        "Give every rank the same number of batches, by `drop_last=True` or padding: FSDP has no `join()`.",
    ),
    "gone": (
        "Find out why {who} ended: `postmortem collect --logs LOG` adds its log and the kernel's record.",
        "If it ran out of data, give every {noun} the same number of steps.",
    ),
    "data-stall": (
        "Look at what the input of {who} is waiting for, at {place}: a slow or dead mount, a bad file, a lock.",
        "Give that read a time limit. `DataLoader(timeout=...)` turns such a hang into an error.",
    ),
    "data-stall/jax": ("Look at what the input of {who} is waiting for, at {place}, and give that read a time limit.",),
    "io-stall": (
        "Check what {place} waits for on {who}: is the mount, the server or the other end of the pipe alive?",
        "Give the call a time limit, so that it fails and does not hold up the job.",
    ),
    "checkpoint": (
        "Check the storage that is written to at {place}. If it is only slow, write to a local disk and copy "
        "afterwards, save in the background, or raise the collective's timeout.",
    ),
    "file-lock": (
        "Do not hold a file lock across a collective: release it first, or let one {noun} do the work "
        "while the others wait at a barrier.",
        "If the holder is no part of this job, end it, or point the job at another cache folder.",
    ),
    "lock-deadlock": (
        "Take the locks in the same order in every thread, and hold none across a wait for another thread. "
        "Start at {place}.",
    ),
    "gil": ("The call at {place} keeps the GIL. Use one that releases it, or move it to a process of its own.",),
    "stopped": (
        "Resume {who} with `kill -CONT {pid}`; the job goes on if no timeout has passed. We left it stopped.",
        "Find what stopped it: a profiler or debugger that was killed, Ctrl-Z, or a read from a terminal.",
    ),
    "debugger": ("Detach the debugger from {who}, or continue in it. We left it as it was.",),
    "breakpoint": ("Remove the breakpoint at {place}, or continue from it. `PYTHONBREAKPOINT=0` ignores them all.",),
    "compiling": (
        "Keep the shapes the same from step to step: pad to a few fixed sizes, and drop or pad the last batch.",
        "If this is the first compile, wait for it; a persistent compilation cache saves it next time.",
    ),
    "compiling/torch_xla": (
        "Keep the shapes the same from step to step: pad to a few fixed sizes, drop or pad the last batch, and avoid "
        "operations whose output shape depends on the data, such as `nonzero` and boolean masks.",
        "`PT_XLA_DEBUG=1` prints the cause of each compile.",
    ),
    "slow": (
        "Compare {who} with the others at {place}: its share of the data, its storage, its host's load, its device.",
    ),
    "startup": (
        "Check that every {noun} was started, with the same world size and address, and can reach that address.",
        "Do downloads and other slow set-up after joining, or raise the rendezvous timeout.",
    ),
    "nodes": (
        "Check that the launcher runs on every node, with the same `--nnodes`, rendezvous id and endpoint, "
        "and that each node can reach that endpoint.",
    ),
    "shutdown": (
        "The results are written, so it is safe to end the job once you have checked them.",
        "Have every {noun} close its group or reach its exit, and end its threads and children first; see {place}.",
    ),
    "exception": ("Fix the exception at {place}. The other {nouns} only wait for {who}; end the job.",),
    "exception/torch_xla": (
        "Fix the exception at {place}. The other cores only wait for {who}; end the job.",
        "To see such an exception at once, print it in a `try` around your function, or start with `postmortem run`.",
    ),
    "fabric": (
        "Look for link, Xid or ECC errors on the hosts: `postmortem collect --logs LOG` gathers the kernel's record.",
        "Run a collective test, such as nccl-tests, on the same hosts to find the bad link.",
    ),
    "no-stack": (
        "Get the stack of {who} while the job hangs, to see the line: `postmortem collect --pid-all`.",
        "If the job is gone, read the log of {who}, and the kernel's record on that host.",
    ),
    "stuck-device": (
        "Check the accelerator of {who}: Xid or ECC errors in `dmesg`, and `nvidia-smi`. Drain the host if any show.",
        "If it is sound, a kernel never returned: `CUDA_LAUNCH_BLOCKING=1` shows which on the next run.",
    ),
    "no-dump": ("Read the log of {who} and its host's kernel record: a rank that is frozen or dead writes no dump.",),
    "unseen-ranks": ("The culprit may be on a host that we lack: `postmortem collect --pid-all --hosts A,B`.",),
    "one-sample": (f"While it hangs, run {COLLECT} on each host: it reads each rank's progress, several times.",),
    "undetermined": (
        "Start the next run with `postmortem run -- COMMAND`, which records each collective and graph as it happens.",
    ),
    "nothing-recognised": (
        f"If the job still hangs, run {COLLECT} on each host, then `postmortem report dumps/`.",
        "If it has died, give every rank's whole log; `postmortem collect --logs LOG` adds the kernel's record.",
    ),
    "none": ("Nothing to do. If it seems stuck later, collect again into the same folder.",),
}
