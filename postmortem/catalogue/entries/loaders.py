"""The DataLoader, its worker processes, and the samples that they read."""

from postmortem.catalogue.entry import KnownFailure, Topic, Words
from postmortem.model.reports import FailureTrait

_TORCH = "https://github.com/pytorch/pytorch/blob/main"
_PYTHON = "https://github.com/python/cpython/blob/main"

ENTRIES = (
    KnownFailure(
        "loader-worker-killed",
        title="A DataLoader worker was killed",
        signs=(FailureTrait.LOADER_KILLED,),
        meaning="Each worker can grow to hold its own copy of the data set's Python objects, besides the batches that "
        "it has prepared.",
        steps=(
            "Lower `num_workers` and `prefetch_factor`, or give the job more host memory.",
            "If memory grows through the epoch, keep large lists and dicts of samples in NumPy or Arrow arrays, which "
            "the workers can share.",
            "Confirm that it was memory: `postmortem collect --logs LOG` on its host adds the kernel's record and the "
            "cgroup's OOM counters.",
        ),
        documented=f"{_TORCH}/torch/csrc/DataLoader.cpp",
    ),
    KnownFailure(
        "loader-worker-crashed",
        title="A DataLoader worker crashed",
        signs=(FailureTrait.LOADER_CRASH,),
        meaning="The crash is in native code that the data set calls, such as a decoder of images or video.",
        steps=(
            "Run with `num_workers=0` and `PYTHONFAULTHANDLER=1` to see the call, and log which sample it reads.",
            "If it crashes only with workers, open files and decoders inside each worker, or pass "
            '`multiprocessing_context="spawn"`.',
        ),
        documented=f"{_TORCH}/torch/csrc/DataLoader.cpp",
    ),
    KnownFailure(
        "loader-worker-gone",
        title="A DataLoader worker exited",
        signs=(FailureTrait.LOADER_GONE,),
        meaning="The main process knows only that the worker is gone, and not why.",
        steps=(
            "Run with `num_workers=0` to see its error.",
            "If it then works, suspect host memory or `/dev/shm`. `postmortem collect --logs LOG` on its host adds "
            "the kernel's record and the cgroup's OOM counters.",
        ),
        documented=f"{_TORCH}/torch/utils/data/dataloader.py",
        is_general=True,
        action="investigate",
    ),
    KnownFailure(
        "loader-timeout",
        title="The DataLoader timed out",
        signs=(Words("DataLoader timed out after"),),
        meaning="No batch came within the loader's own `timeout`. A worker is stuck, or the storage is slow.",
        steps=(
            "Run with `num_workers=0`, and time the samples to find one that is slow or never returns.",
            "If it hangs only with workers, they may have been forked while a thread held a lock. Pass "
            '`multiprocessing_context="spawn"`.',
            "If the data is only slow to come, raise `timeout`.",
        ),
        documented=f"{_TORCH}/torch/utils/data/dataloader.py",
        example="RuntimeError: DataLoader timed out after 120 seconds",
    ),
    KnownFailure(
        "unequal-samples",
        title="Tensors of different sizes cannot form a batch",
        signs=(
            Words("stack expects each tensor to be equal size"),
            Words("each element in list of batch should be of equal size"),
            Words("Unable to create tensor, you should probably activate truncation"),
        ),
        meaning="Stacking needs tensors of one shape, and these differ. Most often they are the samples of a batch.",
        steps=(
            "Pad, crop or resize the samples to one shape, in the data set or in a `collate_fn`. For images, check "
            "the number of channels too.",
            "With Transformers, use a collator that pads every field: `DataCollatorWithPadding` leaves sequences of "
            "labels as they are, and `DataCollatorForSeq2Seq` pads them.",
        ),
        documented=f"{_TORCH}/torch/utils/data/_utils/collate.py",
        example="RuntimeError: stack expects each tensor to be equal size, but got [17] at entry 0 and [23] at entry 1",
    ),
    KnownFailure(
        "cannot-pickle",
        title="An object cannot be pickled",
        signs=(Words("Can't pickle "), Words("TypeError: cannot pickle ")),
        meaning="Whatever is saved or sent to another process gets pickled, as a data set is for a spawned worker. "
        "Lambdas, local functions, locks and open files cannot be.",
        steps=(
            "Move the function or class to the top level of a module, and use `functools.partial` in place of a "
            "lambda.",
            "Open files and connections in the process that uses them, and not in `__init__`. In a checkpoint, save a "
            "`state_dict` and not the object.",
        ),
        documented=f"{_PYTHON}/Lib/pickle.py",
        example="AttributeError: Can't pickle local object 'build.<locals>.collate'",
        is_general=True,
    ),
    KnownFailure(
        "cuda-in-forked-child",
        title="A forked process used CUDA",
        signs=(Words("Cannot re-initialize CUDA in forked subprocess"),),
        meaning="CUDA does not survive a fork, and the parent had already started it.",
        steps=(
            "Keep the data set and `collate_fn` on the CPU, and move each batch to the GPU in the training loop.",
            'If the child does need the GPU, spawn it: pass `multiprocessing_context="spawn"` to the DataLoader, or '
            'call `set_start_method("spawn")` first.',
        ),
        documented=f"{_TORCH}/torch/cuda/__init__.py",
        example="RuntimeError: Cannot re-initialize CUDA in forked subprocess.",
    ),
    KnownFailure(
        "no-main-guard",
        title="The script has no main guard",
        signs=(Words("An attempt has been made to start a new process before"),),
        meaning="A spawned process imports the script again, and so ran the code that starts processes once more.",
        steps=('Move the work into a function, and call it under `if __name__ == "__main__":`.',),
        documented=f"{_PYTHON}/Lib/multiprocessing/spawn.py",
        example="RuntimeError:\n        An attempt has been made to start a new process before the",
    ),
    KnownFailure(
        "empty-data-set",
        title="The data set is empty",
        signs=(
            Words("num_samples should be a positive integer", r"num_samples=0\b"),
            Words("is out of bounds for size 0", r"Invalid key: "),
        ),
        meaning="No samples were found, or none were left after filtering.",
        steps=(
            "Print its length on that host, and check the path, the pattern of file names, the split and any filter.",
            "With the Trainer of Transformers, columns that the model's `forward` does not name are dropped, which "
            "can leave nothing. Tokenize first, or set `remove_unused_columns=False`.",
        ),
        documented=f"{_TORCH}/torch/utils/data/sampler.py",
        example="ValueError: num_samples should be a positive integer value, but got num_samples=0",
    ),
    KnownFailure(
        "damaged-image",
        title="An image cannot be decoded",
        signs=(Words("image file is truncated"), Words("cannot identify image file")),
        meaning="A file in the data set is cut short, or is no image that Pillow can read.",
        steps=(
            "Find such files by calling `Image.open(path).load()` on each, and replace or drop them.",
            "For files that are only cut short, `PIL.ImageFile.LOAD_TRUNCATED_IMAGES = True` loads what is there.",
        ),
        documented="https://github.com/python-pillow/Pillow/blob/main/src/PIL/ImageFile.py",
        example="OSError: image file is truncated (12 bytes not processed)",
    ),
)

TOPIC = Topic("Loading data", ENTRIES)
