"""PyTorch Lightning and Fabric."""

from postmortem.catalogue.entry import KnownFailure, Only, Topic, Words
from postmortem.model.platforms import Platform

_SOURCE = "https://github.com/Lightning-AI/pytorch-lightning/blob/master/src/lightning"

ENTRIES = (
    KnownFailure(
        "lightning-slurm-tasks",
        title="Lightning's settings do not fit Slurm's tasks",
        signs=(
            Words("in Lightning, but the number of", "configured in SLURM"),
            Words("in your SLURM bash script, but this variable is not supported"),
        ),
        meaning="Under Slurm, Lightning starts no processes of its own, and expects one task for each device.",
        steps=(
            "Make `--ntasks-per-node` equal to `devices`, and `--nodes` equal to `num_nodes`. Do not use `--ntasks`.",
            Only(Platform.SLURM, "Start the script with `srun`, or only one of those tasks runs."),
        ),
        documented=f"{_SOURCE}/fabric/plugins/environments/slurm.py",
        example="ValueError: You set `devices=4` in Lightning, but the number of tasks per node configured in SLURM "
        "`--ntasks-per-node=1` does not match.",
        action="fix",
    ),
    KnownFailure(
        "lightning-too-few-gpus",
        title="Lightning sees fewer GPUs than it was told to use",
        signs=(Words("You requested gpu: "), Words("No supported gpu backend found")),
        meaning="`devices` counts the GPUs of one host, and only those that this process can see, numbered from 0.",
        steps=(
            'Set `devices="auto"`, or to the number on one host, and give the number of hosts as `num_nodes`.',
            "If it sees none, check `CUDA_VISIBLE_DEVICES`, and that torch is not a build for the CPU alone.",
            Only(Platform.SLURM, "Ask for `--gpus-per-node`: `--gpus-per-task` hides the other GPUs from each task."),
        ),
        documented=f"{_SOURCE}/fabric/utilities/device_parser.py",
        example="MisconfigurationException: You requested gpu: [0, 1, 2, 3]",
    ),
    KnownFailure(
        "lightning-monitor-key",
        title="A monitored metric was never logged",
        signs=(
            Words("could not find the monitored key"),
            Words("Early stopping conditioned on metric"),
            Words("ReduceLROnPlateau conditioned on metric", "Available metrics are"),
        ),
        meaning="A callback or a scheduler watches a metric that had not been logged under that name when it looked.",
        steps=(
            "Set `monitor` to one of the names that the message lists, or log that name with `self.log` on every rank.",
            "If it is a metric of validation, see that validation runs before each check: it needs a loader, and "
            "`check_val_every_n_epoch` may skip it.",
        ),
        documented=f"{_SOURCE}/pytorch/callbacks/early_stopping.py",
        example="RuntimeError: Early stopping conditioned on metric `val_f1` which is not available.",
    ),
    KnownFailure(
        "lightning-unused-parameters",
        title="Some of a LightningModule's parameters got no gradient",
        signs=(Words("your LightningModule has parameters that were not used in producing the loss"),),
        meaning="DDP waits for a gradient of every trainable parameter, and this step's loss did not depend on them "
        "all.",
        steps=(
            "Freeze or remove the parameters that are never used. After a backward pass, their `grad` is still `None`.",
            'If they change from step to step, as in a GAN, set `strategy="ddp_find_unused_parameters_true"`.',
        ),
        documented=f"{_SOURCE}/pytorch/strategies/ddp.py",
        example="RuntimeError: It looks like your LightningModule has parameters that were not used in producing the "
        "loss returned by training_step.",
    ),
    KnownFailure(
        "lightning-notebook",
        title="Lightning cannot start its processes from here",
        signs=(
            Words("is not compatible with an interactive environment"),
            Words("Lightning can't create new processes if CUDA is already initialized"),
        ),
        meaning="From a notebook, Lightning can start its ranks only by forking, and a fork works only before the "
        "first use of a GPU.",
        steps=(
            'Run the code as a script, with `strategy="ddp"`.',
            'Or restart the kernel, use `strategy="ddp_notebook"`, and call nothing in `torch.cuda` before training.',
        ),
        documented=f"{_SOURCE}/fabric/strategies/launchers/multiprocessing.py",
        example="RuntimeError: Lightning can't create new processes if CUDA is already initialized.",
    ),
)

TOPIC = Topic("Lightning", ENTRIES)
