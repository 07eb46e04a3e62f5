"""The libraries that have no module of their own here. An installed package that is not listed is the user's."""

from __future__ import annotations

import re

from .acts import Act
from .framework import Call, Framework, Functions, IdleLoop

_TRAINING = """
    apex bitsandbytes causal_conv1d chex clu colossalai composer deep_ep diffusers einops equinox fairscale fairseq
    flash_attn flashinfer flax haiku ignite jaxtyping keras kornia liger_kernel mamba_ssm mmcv mmengine nemo optax peft
    sentence_transformers tensordict tensorflow timm torch_geometric torch_npu torchao transformer_engine trl xformers
"""
_DATA = """
    PIL albumentations av cupy cv2 datasets decord grain h5py imageio librosa lmdb matplotlib nltk numba numpy pandas
    polars pyarrow safetensors scipy sentencepiece skimage sklearn soundfile sympy tensorflow_datasets tensorstore
    tiktoken tokenizers webdataset zarr zstandard
"""
_NETWORK_AND_STORAGE = """
    aiobotocore aiofiles aiohttp anyio azure boto3 botocore etils fastapi filelock fsspec gcsfs gevent google grpc h11
    httpcore httpx huggingface_hub openai paramiko portalocker psycopg2 pymongo redis requests s3fs s3transfer
    smart_open sqlalchemy starlette tornado trio urllib3 uvicorn uvloop websockets zmq
"""
_TRACKING = """
    clearml codecarbon comet_ml loguru mlflow neptune opentelemetry prometheus_client rich sentry_sdk structlog swanlab
    tensorboard tensorboardX tqdm wandb
"""
_PROGRAMS = """
    IPython _pytest absl attr backoff beartype click cloudpickle dask debugpy decorator dill distutils fire gin hydra
    importlib_metadata ipdb ipykernel jinja2 joblib jsonargparse ml_collections multiprocess nest_asyncio omegaconf
    optuna packaging pkg_resources pluggy psutil pydantic pynvml retrying setuptools six submitit tenacity threadpoolctl
    traitlets typeguard typer typing_extensions tyro wrapt yaml
"""

IDLE_FRAME = re.compile(
    r"WaitForWork|WorkerLoop|blas_thread_server|ProcessGroupGloo::runLoop|Loop::run|ThreadPool::(main_loop|GetWork)"
    r"|[wW]atchdog|[hH]eartbeat|ncclProxy|rasThreadMain|uv_run|grpc|gpr_cv_wait|gomp_|__kmp_|CheckStaleness"
    r"|UnboundedWorkQueue|WorkerThread::WorkLoop|Engine::thread_init|background_thread"
)
"""A native thread with one of these near its top, and in no call that we know, has nothing to do."""
IDLE_PRIMITIVE = re.compile(r"futex|pthread_cond|poll|select|^syscall|nanosleep|sem_wait|accept|sigwait|^\?\?$")

FRAMEWORK = Framework(
    packages=tuple((_TRAINING + _DATA + _NETWORK_AND_STORAGE + _TRACKING + _PROGRAMS).split()),
    calls=(
        Call("grain/", "__next__", Act.BATCH, reach="anywhere"),
        Call("tensorflow/python/data/", "_next_internal", Act.BATCH, reach="anywhere"),
        Call("filelock/", "acquire|_acquire", Act.FILE_LOCK),
        Call("fsspec/asyn.py", "sync", Act.FILE, "a call to remote storage"),
        Call("safetensors/", r"save_\w+", Act.SAVING, "safetensors' {}"),
        Call("safetensors/", r"load_\w+", Act.FILE, "safetensors' {}"),
        Call("urllib3/", "create_connection", Act.NETWORK, reach="primitive"),
        Call("aiohttp/", "_request|_wait|read.*", Act.NETWORK, reach="primitive"),
        Call("httpcore/", "read|write|connect_tcp", Act.NETWORK, reach="primitive"),
    ),
    idle_loops=(IdleLoop("uvicorn/server.py", "main_loop", "sleep|on_tick"),),
    background=(
        Functions("tqdm/_monitor.py", "run"),
        Functions("tensorboard", "_?run"),
        Functions("wandb/", "run|check_.*|_loop_check_status|message_loop"),
        Functions("fsspec/asyn.py", "_run_event_loop"),
    ),
    computing=(Functions("safetensors/"), Functions("datasets/"), Functions("tokenizers/")),
    helper_commands=(r"wandb[- ](service|core)", "bin/tensorboard ", r"\bpy-spy (dump|top|record)"),
)
