"""Which code is not the user's."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


LIBRARIES = _names(
    """
    IPython PIL absl accelerate aiohttp apex boto3 botocore click clu colossalai comet_ml composer cv2 datasets
    debugpy decord deepspeed diffusers equinox etils fairscale fairseq filelock fire flax fsspec gcsfs google grain
    grpc h5py haiku horovod httpcore httpx huggingface_hub hydra ignite ipdb ipykernel jax jaxlib joblib keras
    lightning lightning_fabric lightning_utilities loguru megatron mlflow mmcv mmengine mpi4py nemo neptune numpy
    optax orbax pandas peft postmortem psutil pyarrow pytorch_lightning ray requests rich s3fs safetensors scipy
    sentry_sdk sklearn tensorboard tensorboardX tensorflow tensorstore timm tokenizers torch torch_xla torchaudio
    torchdata torchmetrics torchvision tqdm transformer_engine transformers triton trl typer urllib3 vllm wandb
    webdataset zmq
    """
)

# In a source checkout a framework is known by its own layout, since users name their folders after frameworks too.
CHECKOUT_LAYOUTS = {
    "torch": r"_\w+|amp|autograd|cuda|distributed|fx|multiprocessing|nn|optim|utils|serialization\.py|tensor\.py",
    "torch_xla": r"_\w+|amp|core|debug|distributed|experimental|utils|runtime\.py|torch_xla\.py",
    "jax": r"_src|experimental|interpreters",
    "lightning": r"fabric|pytorch",
    "pytorch_lightning": r"accelerators|callbacks|core|loggers|loops|plugins|strategies|trainer|utilities",
    "transformers": r"generation|integrations|models|utils|trainer\w*\.py|modeling_utils\.py",
    "accelerate": r"commands|utils|accelerator\.py|data_loader\.py|state\.py",
    "deepspeed": r"comm|launcher|runtime|utils",
    "postmortem": r"xla|watch|schema",
    "megatron": r"core",
}

# As py-spy's text shortens them. Left out: modules, such as `code` and `test`, whose names users give their scripts.
STANDARD_LIBRARY = _names(
    """
    asyncio bdb.py cmd.py codecs.py concurrent contextlib.py copy.py ctypes functools.py genericpath.py glob.py
    gzip.py http importlib json logging multiprocessing os.py pathlib pathlib.py pdb.py pickle.py posixpath.py
    queue.py re re.py runpy.py selectors.py shutil.py socket.py socketserver.py ssl.py subprocess.py tarfile.py
    tempfile.py threading.py traceback.py urllib weakref.py zipfile zipfile.py
    """
)

# A wait inside these may be for the other ranks, whatever it looks like.
COORDINATORS = _names("deepspeed horovod jax jaxlib mpi4py orbax ray torch torch_xla")
