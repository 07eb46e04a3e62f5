"""The Hugging Face Hub, Transformers and Accelerate, and the Weights & Biases login that their scripts often need."""

from postmortem.catalogue.entry import KnownFailure, Topic, Words

_TRANSFORMERS = "https://github.com/huggingface/transformers/blob/main/src/transformers"
_HUB = "https://github.com/huggingface/huggingface_hub/blob/main/src/huggingface_hub"
_ACCELERATE = "https://github.com/huggingface/accelerate/blob/main/src/accelerate"

ENTRIES = (
    KnownFailure(
        "hub-gated",
        title="The repository is gated",
        signs=(
            Words("You are trying to access a gated repo"),
            Words("Cannot access gated repo"),
            Words("GatedRepoError"),
        ),
        meaning="Its files are given only to accounts that have been granted access, and the job sent no token of "
        "such an account.",
        steps=(
            "Ask for access on the repository's page, and wait until it is granted.",
            "Set `HF_TOKEN` in the job's environment on every host. A fine-grained token must be allowed to read "
            "gated repositories.",
        ),
        documented=f"{_TRANSFORMERS}/utils/hub.py",
        example="OSError: You are trying to access a gated repo.",
    ),
    KnownFailure(
        "hub-repository-missing",
        title="The repository was not found",
        signs=(
            Words("is not a local folder and is not a valid model identifier"),
            Words("Repository Not Found for url"),
        ),
        meaning="The name is no directory on this host, and no repository that the job may see. A private one looks "
        "the same as one that does not exist.",
        steps=(
            "Check the spelling, with the owner before the slash. If you meant a directory, give its full path.",
            "For a private repository, set `HF_TOKEN` in the job's environment.",
        ),
        documented=f"{_TRANSFORMERS}/utils/hub.py",
        example="OSError: ada/tiny-net is not a local folder and is not a valid model identifier",
    ),
    KnownFailure(
        "hub-path-as-id",
        title="A path was taken for a repository's name",
        signs=(
            Words("Repo id must be in the form"),
            Words("Repo id must use alphanumeric chars"),
            Words("Incorrect path_or_model_id"),
        ),
        meaning="Whatever is not an existing directory is tried as a name on the Hub, so this most often means that "
        "the directory is not there.",
        steps=(
            "Check that the directory exists on every host, and inside the container. Give its full path, with no `~` "
            "in it.",
        ),
        documented=f"{_HUB}/utils/_validators.py",
        example="huggingface_hub.errors.HFValidationError: Repo id must be in the form 'repo_name' or "
        "'namespace/repo_name': '/models/ada/tiny-net'.",
    ),
    KnownFailure(
        "model-files-missing",
        title="The model's directory lacks a file",
        signs=(Words("does not appear to have a file named"), Words("Error no file named ", r"found in directory")),
        meaning="The directory or repository is not a whole model in the form that `save_pretrained` writes.",
        steps=(
            "List its files. The model may be in a subdirectory such as `checkpoint-500`, or its save or download may "
            "not have finished.",
            "Load a directory that holds only an adapter with PEFT. Merge the shards of FSDP or DeepSpeed into one "
            "model first.",
        ),
        documented=f"{_TRANSFORMERS}/modeling_utils.py",
        example="OSError: runs/tiny-net does not appear to have a file named config.json.",
    ),
    KnownFailure(
        "hub-unreachable",
        title="The Hub cannot be reached",
        signs=(
            Words("We couldn't connect to '"),
            Words("LocalEntryNotFoundError"),
            Words("OfflineModeIsEnabled"),
            Words("host='huggingface.co'", r"Max retries exceeded|timed out"),
        ),
        meaning="The job needs a file that it did not find in its cache, and could not download it. Compute hosts "
        "often have no way to the internet.",
        steps=(
            "Download the files beforehand on a host that has one, into an `HF_HOME` that the job shares, and run "
            "with `HF_HUB_OFFLINE=1`.",
            "If the job should download them itself, unset `HF_HUB_OFFLINE`, and check `HTTPS_PROXY` and "
            "`HF_ENDPOINT`.",
        ),
        documented=f"{_TRANSFORMERS}/utils/hub.py",
        example="OSError: We couldn't connect to 'https://huggingface.co' to load the files",
        is_general=True,
        action="restart",
    ),
    KnownFailure(
        "hub-rate-limited",
        title="The Hub refused too many requests",
        signs=(Words("Too Many Requests", r"huggingface|HfHubHTTPError|you have reached your '\w+' rate limit"),),
        meaning="Every rank asks the Hub about each file, even one that is cached, so a large job soon reaches the "
        "limit.",
        steps=(
            "Download the model and the data once before the job, and run with `HF_HUB_OFFLINE=1`.",
            "Set `HF_TOKEN`, so that the requests count against your account and not an address that others share.",
        ),
        documented=f"{_HUB}/utils/_http.py",
        example="huggingface_hub.errors.HfHubHTTPError: 429 Client Error: Too Many Requests for url: "
        "https://huggingface.co/api/models/ada/tiny-net",
        action="restart",
    ),
    KnownFailure(
        "unknown-model-type",
        title="Transformers does not know the model type",
        signs=(Words("but Transformers does not recognize this architecture"),),
        meaning="The model is newer than the installed Transformers, or its code lives outside that library.",
        steps=(
            "Upgrade Transformers to at least the `transformers_version` in the model's `config.json`.",
            "If the model comes with a package of its own, import that first so that it registers the type.",
        ),
        documented=f"{_TRANSFORMERS}/models/auto/configuration_auto.py",
        example="ValueError: The checkpoint you are trying to load has model type `tinynet` but Transformers does not "
        "recognize this architecture.",
    ),
    KnownFailure(
        "no-pad-token",
        title="The tokenizer has no padding token",
        signs=(Words("Asking to pad but the tokenizer does not have a padding token"),),
        meaning="Many language models were trained without padding, so their tokenizers define no token for it.",
        steps=(
            "Set `tokenizer.pad_token = tokenizer.eos_token`. A collator that masks padding in the labels will then "
            "mask the real end of each text too.",
            "Or add a new token with `add_special_tokens`, and call `model.resize_token_embeddings(len(tokenizer))`.",
        ),
        documented=f"{_TRANSFORMERS}/tokenization_utils_base.py",
        example="ValueError: Asking to pad but the tokenizer does not have a padding token.",
    ),
    KnownFailure(
        "trainer-argument-renamed",
        title="The Trainer's arguments have changed",
        signs=(
            Words(
                "got an unexpected keyword argument",
                r"(?:TrainingArguments|Accelerator)\.__init__\(\) got"
                r"|Trainer\.__init__\(\) got.*'(?:tokenizer|processing_class)'|argument 'eval(?:uation)?_strategy'",
            ),
        ),
        meaning="The calling code was written for another version of Transformers or Accelerate than the one "
        "installed.",
        steps=(
            "Use this version's name. `evaluation_strategy` has become `eval_strategy`, and the Trainer's `tokenizer` "
            "has become `processing_class`.",
            "If the call is inside a library, upgrade Transformers, Accelerate, PEFT and TRL together, or install the "
            "versions that the project pins.",
        ),
        documented=f"{_TRANSFORMERS}/training_args.py",
        example="TypeError: TrainingArguments.__init__() got an unexpected keyword argument 'evaluation_strategy'",
    ),
    KnownFailure(
        "device-map-under-launcher",
        title="device_map clashes with distributed training",
        signs=(
            Words("loaded with `device_map='auto'` in any distributed mode"),
            Words("precision on a different device than the one"),
            Words("is not compatible with", r"Zero-3 is not compatible with .*`device_map`"),
        ),
        meaning="`device_map` decides which devices hold the model, while in a distributed job each rank must keep to "
        "its own.",
        steps=(
            'Leave `device_map` out. For a quantized model under DDP, pass `device_map={"": local_rank}`.',
            "To spread one copy of the model over the GPUs instead, start a single process with `python`.",
        ),
        documented=f"{_ACCELERATE}/accelerator.py",
        example="ValueError: You can't train a model that has been loaded with `device_map='auto'` in any distributed "
        "mode.",
    ),
    KnownFailure(
        "model-returned-no-loss",
        title="The model gave the Trainer no loss",
        signs=(Words("The model did not return a loss from the inputs"),),
        meaning="A model computes its loss only if it has a head for the task and the batch holds labels.",
        steps=(
            "Give the batch a `labels` field. For a causal language model, "
            "`DataCollatorForLanguageModeling(tokenizer, mlm=False)` makes it.",
            "Load a class with a head, such as `AutoModelForCausalLM`, and not `AutoModel`.",
        ),
        documented=f"{_TRANSFORMERS}/trainer.py",
        example="ValueError: The model did not return a loss from the inputs, only the following keys: logits.",
    ),
    KnownFailure(
        "accelerate-state-reset",
        title="Accelerate's shared state was reset or changed",
        signs=(Words("_reset_state()` was called"), Words("AcceleratorState has already been initialized")),
        meaning="All `Accelerator` objects in a process share one state. Something made later, such as "
        "`TrainingArguments`, has reset it or asked for other settings.",
        steps=(
            "Make all `TrainingArguments` first, and only one `Accelerator`. With a Trainer, use "
            "`trainer.accelerator`.",
            "In a notebook, restart the kernel after changing these settings.",
        ),
        documented=f"{_ACCELERATE}/state.py",
        example="ValueError: AcceleratorState has already been initialized and cannot be changed",
    ),
    KnownFailure(
        "accelerate-unequal-batches",
        title="Accelerate cannot join batches of different sizes",
        signs=(Words("You can't use batches of different size with `dispatch_batches=True`"),),
        meaning="With an iterable data set, the first process reads a batch for each rank and joins them, which needs "
        "one length for all.",
        steps=(
            "Set `dispatch_batches=False`, in `DataLoaderConfiguration` or in the Trainer's `accelerator_config`, so "
            "that each rank reads its own.",
            "Or pad every batch to the same length.",
        ),
        documented=f"{_ACCELERATE}/data_loader.py",
        example="RuntimeError: You can't use batches of different size with `dispatch_batches=True` or when using an "
        "`IterableDataset`.",
    ),
    KnownFailure(
        "wandb-login",
        title="Weights & Biases has no API key",
        signs=(Words("api_key not configured"),),
        meaning="The job reports to wandb, which is not logged in there and has no terminal on which to ask.",
        steps=(
            "Set `WANDB_API_KEY` in the job's environment, or run `wandb login` as the job's user.",
            "To train without it, set `WANDB_MODE=offline`, or pass `--report_to none` to a Transformers script.",
        ),
        documented="https://github.com/wandb/wandb/blob/v0.17.0/wandb/sdk/wandb_login.py",
        example="wandb.errors.UsageError: api_key not configured (no-tty).",
    ),
)

TOPIC = Topic("Hugging Face and Weights & Biases", ENTRIES)
