"""What to do next after a crash, or after a hang that only logs show. `topic/Trainer` is tried before `topic`."""

_KERNEL = "`postmortem collect --logs LOG` on its host adds the kernel's record and the cgroup's OOM counters."
_LIVE = "If it hangs again, run `postmortem collect --pid-all` on each host before ending it."
_RUN = "Start the next run with `postmortem run -- COMMAND`: it keeps each process's stacks, memory and exit."
_RECORDER = "Set `TORCH_FR_BUFFER_SIZE=2000`, and give the dumps that a timeout writes to `postmortem report`."
_LESS_MEMORY = "Use less host memory: fewer loader workers, less prefetching, no copy of the data set in each process."
_RESUME = "Resume from the last checkpoint."

ADVICE: dict[str, tuple[str, ...]] = {
    "exception": ("Fix the exception{at}. The errors after it need no fix of their own.",),
    "all-alike": ("As it is the same everywhere, it should show in a run of one process too.",),
    "cuda-error": (
        "CUDA reports an error at some later call. Run with `CUDA_LAUNCH_BLOCKING=1` to find the kernel at fault.",
        f"If it keeps to one GPU, suspect that GPU: look for Xid lines. {_KERNEL}",
    ),
    "cuda-assert": (
        "An index is out of range, most often a label or a token id. Check the batch, and run with "
        "`CUDA_LAUNCH_BLOCKING=1` or on the CPU to see the line.",
    ),
    "nccl-error": ("Run with `NCCL_DEBUG=WARN`, and give every host's log: NCCL's warning has the real error.",),
    "garbage-size": (
        "That size was read from a collective that went wrong: check that all ranks make the same calls.",
    ),
    "duplicate-gpu": ("Call `torch.cuda.set_device(local_rank)` first, and start no more ranks than there are GPUs.",),
    "unused-parameters": (
        "Some parameters got no gradient. `TORCH_DISTRIBUTED_DEBUG=DETAIL` names them; freeze them, or pass "
        "`find_unused_parameters=True`.",
    ),
    "unused-parameters/Lightning": (
        'Freeze the parameters that get no gradient, or use `strategy="ddp_find_unused_parameters_true"`.',
    ),
    "unused-parameters/Trainer": (
        "Freeze the parameters that get no gradient, or set `ddp_find_unused_parameters=True`.",
    ),
    "port-in-use": (
        "Another job, or what is left of the last one, holds the port. End it, or set another `MASTER_PORT`.",
    ),
    "tpu-in-use": ("Another process holds the TPU; `sudo lsof -w /dev/accel* /dev/vfio/*` shows which. End it.",),
    "tpu-init": ("Read `/tmp/tpu_logs`, and check that libtpu fits the framework's version and the TPU's type.",),
    "disk-full": ("Free some space, or keep fewer checkpoints. The file that was being written is damaged.",),
    "open-files": ("Raise `ulimit -n`, or call `torch.multiprocessing.set_sharing_strategy('file_system')`.",),
    "loader-gone": ("A DataLoader worker died. Run with `num_workers=0` to see its error.", _KERNEL),
    "loader-crash": ("The crash is in the data set's code. Run with `num_workers=0` and `PYTHONFAULTHANDLER=1`.",),
    "check-failed": ("A check in native code failed; its message, quoted above, is the lead to follow.",),
    "signal": (
        "Run with `PYTHONFAULTHANDLER=1` and `ulimit -c unlimited`; `postmortem collect --core FILE` reads the core.",
    ),
    "SIGSEGV": (
        "Find the native call that crashed{at}: run with `PYTHONFAULTHANDLER=1` and `ulimit -c unlimited`, then "
        "`postmortem collect --core FILE`.",
        "Look at host memory too, though nothing here shows that it ran out: a failed allocation can end in SIGSEGV, "
        f"above all where a smaller job or input works. {_KERNEL}",
    ),
    "SIGBUS": (
        "SIGBUS most often means that shared memory is full. Check `df -h /dev/shm`; in a container, raise "
        "`--shm-size` or mount a memory-backed volume there.",
        "Otherwise a mapped file was cut short, or its storage went away.",
    ),
    "SIGILL": ("A library was built for a newer CPU than this host's. Install a build that fits.",),
    "killed": (
        f"The usual sender is the kernel, for lack of host memory, but SIGKILL alone does not prove it. {_KERNEL}",
        "If the kernel has no record of it, ask the scheduler: `sacct -j JOB`, `kubectl describe pod POD`.",
    ),
    "host-oom": (
        f"{_LESS_MEMORY} Or raise the job's memory limit.",
        "If it happens at a checkpoint, save shards and do not gather the whole model on the host.",
        "`postmortem run -- COMMAND` draws each process's memory over time, which tells a leak from a peak.",
    ),
    "host-oom/DeepSpeed": (
        "Offloading keeps the optimizer and the parameters in host memory, and a checkpoint adds a copy. Offload "
        "less, turn `pin_memory` off, or turn off `stage3_gather_16bit_weights_on_model_save`.",
        _LESS_MEMORY,
    ),
    "slurm-oom": ("Ask Slurm for more memory with `--mem`; `sacct -j JOB -o MaxRSS,ReqMem` shows the need.",),
    "pod-oom": ("Raise the container's `resources.limits.memory`. A memory-backed /dev/shm counts against it.",),
    "evicted-memory": ("Request as much memory as the pod uses: one that exceeds its request is evicted first.",),
    "loader-killed": (f"Confirm that it was memory: {_KERNEL}",),
    "shared-memory": ("Enlarge /dev/shm: `docker run --shm-size=16g`, or a memory-backed `emptyDir` in Kubernetes.",),
    "device-oom": (
        "Use less device memory{at}: a smaller batch with gradient accumulation, activation checkpointing, bfloat16, "
        "or a sharded optimizer.",
        "If only some ranks run out, look for longer inputs there, or for every rank putting something on device 0.",
    ),
    "device-oom/Lightning": (
        "Lower the batch size and raise `accumulate_grad_batches`, or use bf16-mixed precision or the FSDP strategy.",
    ),
    "device-oom/Trainer": (
        "Lower `per_device_train_batch_size` and raise `gradient_accumulation_steps`, or set "
        "`gradient_checkpointing=True`. In evaluation, set `eval_accumulation_steps`.",
    ),
    "device-oom/DeepSpeed": ("Lower `train_micro_batch_size_per_gpu`, or go to a higher ZeRO stage or to offloading.",),
    "xla-oom": ("Check that each new shape does not leave another compiled program on the device.",),
    "device-fault": (f"Take the host out of the job, and have its device checked. {_RESUME}",),
    "xid": ("Run `nvidia-bug-report.sh` on that host before it is reset.",),
    "tpu-halt": (
        "Keep `/tmp/tpu_logs` of every worker. If it halts at the same step on another slice, suspect the program.",
    ),
    "launch-id": (
        "The workers ran different programs. Give all the same code, flags and shapes, and no branch on the rank.",
    ),
    "models-differ": ("Build the same model on every rank before wrapping it in DDP.",),
    "transport": (
        "Check the link between the hosts that the error names: `ibstat`, the switch's counters, the firewall.",
        "Check `NCCL_SOCKET_IFNAME`, `NCCL_IB_HCA` and `NCCL_IB_GID_INDEX`, and run nccl-tests on the same hosts.",
        "A peer that died gives the same error, so give its log too if it is not here.",
    ),
    "time-limit": (f"{_RESUME} Ask for more time, or save on a warning: `sbatch --signal=USR1@300 --requeue`.",),
    "preempted": (f"{_RESUME} On capacity that can be taken back, save more often, and on SIGTERM.",),
    "evicted": (f"{_RESUME} `kubectl describe pod POD` gives the reason for the eviction.",),
    "node-failure": (f"{_RESUME} Leave the failed host out until it has been checked.",),
    "cancelled": ("`sacct -j JOB -o State%30` shows who cancelled it.",),
    "hangup": ("Its terminal closed. Start it under tmux or a scheduler: `nohup` does not shield torchrun.",),
    "terminated": (
        "Find the sender: a preemption or maintenance event, a time limit, or a `kill` or `pkill` that hit the job.",
        "`gcloud compute tpus tpu-vm describe`, `sacct -j JOB` or `kubectl describe pod POD` may tell.",
    ),
    "lost-peer": (f"Give the log of the peer that went away. If it ends without a word, {_KERNEL}", _RUN),
    "broken-pool": (
        f"A death with no message is most often a kill for lack of host memory, or a segfault. {_KERNEL}",
        _RUN,
        "Or run again with `PYTHONFAULTHANDLER=1`, and on a TPU read the last lines in `/tmp/tpu_logs`. In one process "
        "(`debug_single_process=True`), the shell shows the signal.",
    ),
    "no-reason": ("Give the whole output of every rank: the reason stands above the launcher's summary.", _RUN),
    "silent-hang": (_LIVE, _RUN),
    "done": ("Nothing to do.",),
    "stuck-watchdog": (
        "The watchdog itself was stuck, in a CUDA call or for the GIL. Look for Xid lines on that host.",
    ),
    "first-call": ("It was still busy before its first collective. Do slow set-up beforehand, or raise the timeout.",),
    "logged-missed-collective": (
        "Find out what {who} did meanwhile: a checkpoint, an evaluation or a data load that only it runs, or a branch "
        "that skips the call. If that work is only slow, raise the timeout.",
        _LIVE,
    ),
    "logged-io-stall": ("Check the storage that {who} uses: its mount or its server has stopped answering.",),
    "logged-data-stall": ("Look at what the input of {who} waits for{at}: a slow mount, a bad file, a lock.", _LIVE),
    "logged-shutdown": (
        "Look at what {who} still did at the end, such as a last checkpoint, and wait for it first.", _LIVE,
    ),
    "logged-undetermined": (
        "Give the log of every rank: the one at fault is one that reports no timeout.", _LIVE, _RECORDER,
    ),
    "logged-startup": (
        "Check that every process was started, with the same world size, address and port, and can reach that address. "
        "Under Slurm, start with `srun`; on a TPU pod, with `--worker=all`.",
        "Read the logs of those that did not come: they may have failed, or still be loading.",
    ),
    "logged-startup/Lightning": (
        "Under Slurm, start with `srun`, with `--ntasks-per-node` equal to `devices` and `--nodes` to `num_nodes`.",
        "Check that every process can reach `MASTER_ADDR`, and read the logs of those that did not come.",
    ),
    "mismatched-collective": (
        "Every rank must make the same collective calls, in the same order, with the same shapes. Find the condition "
        "that sends {who} another way{at}.",
        _RECORDER,
    ),
    "mismatched-collective/Lightning": (
        "Every rank must log the same keys with `sync_dist=True`, in the same order, and take the same way through its "
        "callbacks. Find the condition that sends {who} another way{at}.",
    ),
    "rendezvous": ("Some device never came to this collective: look for one that failed or ran out of memory.", _LIVE),
    "slow-compile": (
        "Pass large arrays as arguments, so that XLA does not fold them as constants, and use `lax.scan` or a smaller "
        "graph in place of long unrolled loops{at}.",
        "If it does finish, a persistent compilation cache saves the time in the next run.",
    ),
}  # fmt: skip
