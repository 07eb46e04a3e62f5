"""Files, buckets and checkpoints that cannot be read or written."""

from postmortem.catalogue.entry import InCall, KnownFailure, Topic, Words
from postmortem.model.reports import FailureTrait

_TORCH = "https://github.com/pytorch/pytorch/blob/main"
_PYTHON = "https://github.com/python/cpython/blob/main"

ENTRIES = (
    KnownFailure(
        "disk-full",
        title="The disk or the quota is full",
        signs=(
            FailureTrait.DISK_FULL,
            Words("unexpected pos ", r"inline_container\.cc"),
        ),
        meaning="A write failed, which most often means that its file system or your quota there is full. The file "
        "that was being written is incomplete.",
        steps=(
            "Check the path with `df -h`, `df -i` and `quota -s`. Free some space, or keep fewer checkpoints.",
            "If the path is in your home directory or `/tmp`, move the caches to a larger disk with `HF_HOME`, "
            "`TRITON_CACHE_DIR` and `TMPDIR`.",
            "Resume from the last checkpoint that was written in full.",
        ),
        documented=f"{_TORCH}/caffe2/serialize/inline_container.cc",
        example="RuntimeError: [enforce fail at inline_container.cc:600] . unexpected pos 4096 vs 3984",
    ),
    KnownFailure(
        "too-many-open-files",
        title="The process has too many open files",
        signs=(
            FailureTrait.OPEN_FILES,
            Words("received 0 items of ancdata"),
        ),
        meaning="It reached its limit of file descriptors. Each tensor that comes from a DataLoader's worker holds "
        "one for as long as it is kept.",
        steps=(
            "Raise `ulimit -n` in the job's script, or call "
            "`torch.multiprocessing.set_sharing_strategy('file_system')`.",
            "If it comes only after many steps, look for files that are never closed, and for batches that are kept "
            "in a list. Keep a `clone()` of such tensors instead.",
        ),
        documented=f"{_TORCH}/torch/utils/data/dataloader.py",
        example="RuntimeError: received 0 items of ancdata",
    ),
    KnownFailure(
        "missing-file",
        title="A file or directory is missing",
        signs=(
            Words("[Errno 2] No such file or directory", r"Error: "),
            Words("Parent directory ", r"Parent directory \S+ does not exist"),
        ),
        meaning="That path did not exist on that host when the process asked for it.",
        steps=(
            "Check the path on that host, and inside the container if there is one. A relative path starts from the "
            "directory in which the job runs.",
            "If the job makes the file or its directory itself, let the other ranks wait at a barrier until it is "
            "there, on storage that all hosts share.",
        ),
        documented=f"{_PYTHON}/Doc/library/exceptions.rst",
        example="FileNotFoundError: [Errno 2] No such file or directory: 'data/shard-07.bin'",
        is_general=True,
    ),
    KnownFailure(
        "permission-denied",
        title="A path may not be used",
        signs=(Words("[Errno 13] Permission denied"), Words("[Errno 30] Read-only file system")),
        meaning="The job's user has no right to that path, or the path is mounted read-only.",
        steps=(
            "Compare `id` inside the job with `namei -l PATH`. A container often runs as another user, and a cache or "
            "lock in a shared directory may be someone else's.",
            "Point the output or the cache at a directory that you can write to, for example with `HF_HOME`, "
            "`TRITON_CACHE_DIR` or `TMPDIR`.",
        ),
        documented=f"{_PYTHON}/Doc/library/exceptions.rst",
        example="PermissionError: [Errno 13] Permission denied: '/shared/cache/vocab.lock'",
        is_general=True,
    ),
    KnownFailure(
        "stale-file-handle",
        title="A file on shared storage was replaced while in use",
        signs=(Words("Stale file handle"),),
        meaning="The file server no longer knows a file that this host had open. Most often another host deleted or "
        "replaced it, as happens when ranks fill one cache at once.",
        steps=(
            "Keep the compilers' caches on each host's own disk, with `TRITON_CACHE_DIR` and "
            "`TORCHINDUCTOR_CACHE_DIR`.",
            "Let one rank write any other shared file while the rest wait at a barrier.",
            "If `ls` gives the same error on that host, the file system must be mounted again.",
        ),
        documented="https://github.com/pytorch/pytorch/issues/173679",
        example="OSError: [Errno 116] Stale file handle",
        action="restart",
    ),
    KnownFailure(
        "storage-io-error",
        title="The storage failed a read or a write",
        signs=(
            Words("[Errno 5] Input/output error"),
            Words("[Errno 108] Cannot send after transport endpoint shutdown"),
        ),
        meaning="The system could not carry out the call. That points to a disk, a mount or a file server, and not to "
        "the code.",
        steps=(
            "Read `dmesg -T` on that host, and try the same file from another one. Tell whoever runs the storage the "
            "path and the time.",
            "Resume from the last checkpoint, and check any file that was being written.",
            "If the call that failed only prints, the terminal has closed. Send the output to a file.",
        ),
        documented=f"{_PYTHON}/Doc/library/errno.rst",
        example="OSError: [Errno 5] Input/output error: '/mnt/data/shard-07.bin'",
        is_general=True,
        action="restart",
    ),
    KnownFailure(
        "bucket-access-refused",
        title="A bucket refused access",
        signs=(
            Words("does not have storage.", r"storage\.\w+\.\w+ access"),
            Words("Provided scope(s) are not authorized"),
            Words("Unable to locate credentials"),
            Words("Your default credentials were not found"),
            Words(
                "An error occurred (",
                r"\((?:AccessDenied|403|ExpiredToken|InvalidAccessKeyId)\) "
                r"when calling the \w*(?:Object|Bucket|Upload)",
            ),
        ),
        meaning="The job has no valid cloud credentials, or runs as an account that may not do this. That account is "
        "often the machine's and not yours.",
        steps=(
            "See which account it is with `gcloud auth list` or `aws sts get-caller-identity` on that host, and grant "
            "it access to the bucket. Check the bucket's name too.",
            "If the job had been running for hours, its temporary credentials may have expired. Use a role or a "
            "service account, whose credentials are renewed.",
            "On Google Cloud, the VM's access scopes must allow the call as well.",
        ),
        documented="https://github.com/boto/botocore/blob/develop/botocore/exceptions.py",
        example="botocore.exceptions.ClientError: An error occurred (AccessDenied) when calling the PutObject "
        "operation: Access Denied",
    ),
    KnownFailure(
        "damaged-checkpoint",
        title="A checkpoint is cut short, or is no checkpoint",
        signs=(
            Words("PytorchStreamReader failed reading"),
            Words(
                "Error while deserializing",
                r"(?i)header ?too ?(?:large|small)|incomplete ?(?:metadata|buffer)|invalid ?header",
            ),
            Words("UnpicklingError: invalid load key"),
        ),
        meaning="The file is not whole, or not in the format that was expected. Its save or download may have been "
        "interrupted, or several ranks may have written it at once.",
        steps=(
            "Compare its size with that of a good copy, and download it again or resume from the checkpoint before. A "
            "file of about 130 bytes is a Git LFS pointer, which `git lfs pull` replaces.",
            "Read a `.safetensors` file with safetensors, and one from `torch.save` with `torch.load`.",
            "Let one rank write each file under a temporary name and then rename it. Let the others wait at a barrier "
            "before they read it.",
        ),
        documented=f"{_TORCH}/caffe2/serialize/inline_container.cc",
        example="RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory",
    ),
    KnownFailure(
        "weights-only-load",
        title="torch.load refuses objects other than weights",
        signs=(Words("Weights only load failed. This file can still be loaded"), Words("Unsupported global: GLOBAL")),
        meaning="Since torch 2.6, `torch.load` takes only tensors and plain types by default, and this file holds "
        "other objects too.",
        steps=(
            "Allow the class that the message names, with `torch.serialization.add_safe_globals`.",
            "Or pass `weights_only=False`, but only for a file that you trust, since loading it can then run any "
            "code. `TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1` does the same for calls that leave the argument out.",
        ),
        documented=f"{_TORCH}/torch/serialization.py",
        example="_pickle.UnpicklingError: Weights only load failed. This file can still be loaded, to do so you have "
        "two options",
    ),
    KnownFailure(
        "state-dict-keys",
        title="The checkpoint's keys are not the model's",
        signs=(
            Words("Missing key(s) in state_dict"),
            Words("Unexpected key(s) in state_dict"),
            Words("Missing key in checkpoint state_dict"),
        ),
        meaning="The names of the saved tensors differ from those that the job asks for.",
        steps=(
            "If they differ by `module.` or `_orig_mod.`, one side was wrapped by DDP or `torch.compile`. Save and "
            "load the inner model, or strip the prefix.",
            "If keys such as `model` or `optimizer` are unexpected, pass the entry that holds the weights and not the "
            "whole checkpoint.",
            "Otherwise build the model from the config that it was saved with. `strict=False` only hides the "
            "difference, and leaves the missing weights as they were.",
        ),
        documented=f"{_TORCH}/torch/nn/modules/module.py",
        example='RuntimeError: Error(s) in loading state_dict for Net:\n\tMissing key(s) in state_dict: "head.weight".',
    ),
    KnownFailure(
        "state-dict-sizes",
        title="The checkpoint's shapes are not the model's",
        signs=(Words("size mismatch for ", r"copying a param with shape"), Words("Size mismatch between saved")),
        meaning="A saved tensor has another shape than the parameter of the same name.",
        steps=(
            "Build the model with the config, the vocabulary and the number of classes that it was saved with. If "
            "tokens were added, resize the embeddings before loading.",
            "If one of the shapes is empty or flat, that side is a shard from FSDP or ZeRO-3. Gather the full weights "
            "when saving, and load them before sharding.",
            "To train a new head, drop its keys from the checkpoint and pass `strict=False`.",
        ),
        documented=f"{_TORCH}/torch/nn/modules/module.py",
        example="RuntimeError: Error(s) in loading state_dict for Net:\n"
        "\tsize mismatch for head.bias: copying a param with shape torch.Size([10]) from checkpoint, the shape in "
        "current model is torch.Size([12]).",
    ),
    KnownFailure(
        "stale-extension-lock",
        title="A process waits for an extension's build lock",
        signs=(InCall("torch/utils/file_baton.py", "wait"),),
        meaning="torch waits, with no time limit, for a file named `lock` to go away. A job that was killed while it "
        "built the extension leaves that file behind.",
        steps=(
            "Check whether `ninja` or a compiler still runs, on any host that shares the directory. If so, the build "
            "is only slow.",
            "If not, delete the `lock` file under `~/.cache/torch_extensions`, or under `TORCH_EXTENSIONS_DIR` if "
            "that is set, and start the job again.",
            "To keep it from coming back, give each job its own `TORCH_EXTENSIONS_DIR` on the host's own disk.",
        ),
        documented=f"{_TORCH}/torch/utils/file_baton.py",
    ),
)

TOPIC = Topic("Files and checkpoints", ENTRIES)
