"""Where the recorder listens in torch_xla. A hook passes on its arguments, result and exception untouched."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any, Callable

from .imports import when_imported
from .recorder import SWITCH, Recorder, warn_once

Function = Callable[..., Any]

OLDEST, NEWEST = (2, 5), (2, 9)

# In xla_model: the name of the argument that holds the tensors, and whether every core makes the call.
_COLLECTIVES = {
    "all_reduce": ("inputs", True),
    "all_gather": ("value", True),
    "all_to_all": ("value", True),
    "reduce_scatter": ("input", True),
    "collective_permute": ("value", True),
    "send": ("value", False),
    "recv": ("output", False),
}
# In the native module: what runs a graph.
_LAUNCHES = {"_xla_step_marker": "sync", "_xla_sync_multi": "sync_multi", "_run_cached_graph": "compiled_graph"}
# Of Tensor: what brings a value to the host, and runs the graph behind it if that is still pending.
_READS = ("item", "tolist", "cpu", "__bool__", "__float__", "__int__", "__repr__")
_NATIVE_NEEDS = (
    *(*_LAUNCHES, "_xla_counter_value", "_xla_metric_data", "_check_tensor_need_materialization"),
    *("_xla_runtime_is_initialized", "_xla_get_default_device", "_xla_get_replication_devices_count"),
)
_MOST_TENSORS_OF_A_BATCH = 16


def install(torch_xla: Any) -> None:
    if os.environ.get(SWITCH) == "0" or hasattr(torch_xla, "_postmortem_recorder"):
        return
    torch, model = sys.modules.get("torch"), sys.modules.get("torch_xla.core.xla_model")
    version = str(getattr(torch_xla, "__version__", "of no version"))
    known = OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST
    needs = [(getattr(torch_xla, "_XLAC", None), _NATIVE_NEEDS), (model, (*_COLLECTIVES, "xla_rendezvous"))]
    if not known or not all(hasattr(owner, name) for owner, names in needs for name in names):
        warn_once("it does not know torch_xla {}, only {}.{} to {}.{}".format(version, *OLDEST, *NEWEST))
        return
    recorder = torch_xla._postmortem_recorder = Recorder(torch, torch_xla)
    _Hooks(recorder, torch).install(model)


class _Hooks:
    def __init__(self, recorder: Recorder, torch: Any) -> None:
        self._recorder, self._torch = recorder, torch
        self._is_traced = torch.compiler.is_dynamo_compiling

    def install(self, model: Any) -> None:
        for name, (argument, counts) in _COLLECTIVES.items():
            _replace(model, name, self._collective, name, argument, counts)
        for name, op in _LAUNCHES.items():
            _replace(self._recorder.native, name, self._launch, op)
        for name in _READS:
            method = getattr(self._torch.Tensor, name)
            setattr(self._torch.Tensor, name, _Method(method, self._read(method, name.strip("_")), self._is_traced))
        _replace(model, "xla_rendezvous", self._rendezvous)
        _replace(self._torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", self._batch, False)
        when_imported(
            "torch_xla.distributed.parallel_loader",
            lambda module: _replace(module.ParallelLoader, "next_item", self._batch, True),
        )
        when_imported("torch_xla._internal.pjrt", lambda module: _replace(module._SpawnFn, "__call__", self._replica))
        when_imported("torch._dynamo", _hide_from_dynamo)

    def _safely(self, work: Function, *arguments: Any) -> Any:
        """Our own fault turns the recorder off, and never reaches the job."""
        try:
            return work(*arguments) if self._recorder.on else None
        except Exception as error:
            self._recorder.fail(error)
            return None

    def _shapes(self, value: Any) -> tuple[Any, ...]:
        """Of the first tensors in a batch, however it nests them."""
        found, pending = [], [value]
        for item in pending:
            if isinstance(item, self._torch.Tensor):
                found += [] if item.is_nested else [item.shape]
            elif isinstance(item, (list, tuple, Mapping)) and len(pending) < _MOST_TENSORS_OF_A_BATCH:
                pending += list(item.values() if isinstance(item, Mapping) else item)[:_MOST_TENSORS_OF_A_BATCH]
        return tuple(found)

    def _collective(self, original: Function, op: str, argument: str, counts: bool) -> Function:
        recorder, names = self._recorder, list(inspect.signature(original).parameters)

        def note(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
            given = dict(zip(names, arguments), **options)
            tensors = given.get(argument)
            tensors = tensors if isinstance(tensors, (list, tuple)) else (tensors,)
            core = recorder.core(tensors[0]) if tensors and getattr(tensors[0], "is_xla", False) else None
            if core:
                groups = given.get("groups") or given.get("pairs") or given.get("channel_id")
                shapes = tuple([tensor.shape for tensor in tensors])
                core.collective(op, recorder.sites.here(), shapes, tensors[0].dtype, groups, counts)

        def trace_collective(*arguments: Any, **options: Any) -> Any:
            if self._is_traced() or recorder.thread.busy:
                return original(*arguments, **options)
            self._safely(note, arguments, options)
            recorder.thread.busy = True
            try:
                return original(*arguments, **options)
            finally:
                recorder.thread.busy = False

        return trace_collective

    def _begin(self, op: str, tensor: Any = None) -> tuple[Any, ...] | None:
        recorder = self._recorder
        core = recorder.core(tensor)
        if core is None:
            return None
        site = recorder.sites.here()
        if tensor is None:
            entry = core.begin("graph", op, site)
        else:
            pending = recorder.native._check_tensor_need_materialization([tensor])[0]
            entry = core.begin("graph" if pending else "wait", op, site, (tensor.shape,))
        return core, op, site, entry, recorder.compiles(), time.thread_time()

    def _finish(self, core: Any, op: str, site: Any, entry: tuple[int, bytes], compiles: int, cpu: float) -> None:
        compiles = max(0, self._recorder.compiles() - compiles)
        core.finish(*entry, compiles, time.thread_time() - cpu if compiles else 0.0)
        if op == "sync":
            core.synced(site, ends_step=not self._recorder.thread.in_rendezvous)

    def _launch(self, original: Function, op: str) -> Function:
        def run_graph(*arguments: Any, **options: Any) -> Any:
            begun = None if self._is_traced() else self._safely(self._begin, op)
            result = original(*arguments, **options)
            if begun:
                self._safely(self._finish, *begun)
            return result

        return run_graph

    def _read(self, original: Function, op: str) -> Function:
        recorder, plain = self._recorder, (self._torch.Tensor, self._torch.nn.Parameter)

        def read_from_device(tensor: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
            begun = self._safely(self._begin, op, tensor)
            recorder.thread.busy = True
            try:
                result = original(tensor, *arguments, **options)
            finally:
                recorder.thread.busy = False
            if begun:
                self._safely(self._finish, *begun)
            return result

        def read(tensor: Any, /, *arguments: Any, **options: Any) -> Any:
            if self._is_traced() or type(tensor) not in plain or not tensor.is_xla or recorder.thread.busy:
                return original(tensor, *arguments, **options)
            return read_from_device(tensor, arguments, options)

        return read

    def _rendezvous(self, original: Function) -> Function:
        recorder, names = self._recorder, list(inspect.signature(original).parameters)

        def note(tag: object) -> None:
            core = recorder.core()
            if core:
                core.rendezvous(str(tag or ""), recorder.sites.here())

        def meet(*arguments: Any, **options: Any) -> Any:
            self._safely(note, dict(zip(names, arguments), **options).get("tag"))
            recorder.thread.in_rendezvous = True
            try:
                return original(*arguments, **options)
            finally:
                recorder.thread.in_rendezvous = False

        return meet

    def _batch(self, original: Function, of_device: bool) -> Function:
        """A loader `of_device` ends by returning None. A plain one counts only on a thread that drives a core."""
        recorder = self._recorder

        def begin() -> tuple[Any, ...] | None:
            is_main = threading.current_thread() is threading.main_thread()
            drives_device = of_device or (is_main and recorder.native._xla_runtime_is_initialized())
            core = recorder.core() if drives_device else recorder.thread.core
            if core is None:
                return None
            site = recorder.sites.here()
            return core, core.await_batch(site), site

        def finish(core: Any, serial: int, site: Any, batch: Any) -> None:
            core.take_batch(serial, site, None if batch is None else self._shapes(batch))

        def draw_batch(*arguments: Any, **options: Any) -> Any:
            begun, batch = None if self._is_traced() else self._safely(begin), None
            try:
                batch = original(*arguments, **options)
                return batch
            finally:
                if begun:
                    self._safely(finish, *begun, batch)

        return draw_batch

    def _replica(self, original: Function) -> Function:
        def run_replica(*arguments: Any, **options: Any) -> Any:
            core = self._safely(self._recorder.core)
            try:
                result = original(*arguments, **options)
            except BaseException as error:
                if core:
                    self._safely(core.end, error)
                    self._safely(_show, core, error)
                raise
            if core:
                self._safely(core.end, None)
            return result

        return run_replica


def _show(core: Any, error: BaseException) -> None:
    """The pool tells of an exception only once every core has returned, and the others may never."""
    if core.world_size > 1 and isinstance(error, Exception):
        frames = error.__traceback__ and error.__traceback__.tb_next
        lines = "".join(traceback.format_exception(type(error), error, frames)).splitlines()
        sys.stderr.write("".join(f"[rank{core.ordinal}]: {line}\n" for line in lines))
        sys.stderr.flush()


def _replace(owner: Any, name: str, make_hook: Function, *details: Any) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.update_wrapper(make_hook(original, *details), original))


class _Method:
    """A hook on a method of Tensor. It equals the method, which torch has by now put into its tables."""

    def __init__(self, original: Function, hook: Function, is_traced: Callable[[], bool]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._hook = original, functools.update_wrapper(hook, original)
        self._name, self._is_traced = original.__name__, is_traced

    def __get__(self, tensor: Any, owner: type | None = None) -> Function:
        return self if tensor is None else MethodType(self._hook, tensor)

    def __call__(self, tensor: Any, *arguments: Any, **options: Any) -> Any:
        if self._is_traced():  # `torch.compile` knows the method only by its name
            return getattr(tensor, self._name)(*arguments, **options)
        return self._hook(tensor, *arguments, **options)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> tuple[Function, tuple[Any, str]]:
        return getattr, (sys.modules["torch"].Tensor, self._name)


def _hide_from_dynamo(dynamo: Any) -> None:
    """After a graph break, `torch.compile` would otherwise take a hook for more of the model, and compile it."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(f"{__package__}.")]
    pending = [value for module in modules for value in vars(module).values()]
    for item in pending:
        if isinstance(item, type) and item.__module__.startswith(f"{__package__}."):
            pending += vars(item).values()
        elif isinstance(item, FunctionType) and item.__module__.startswith(f"{__package__}."):
            pending.append(item.__code__)
        elif isinstance(item, CodeType):
            dynamo.eval_frame.skip_code(item)
            pending += item.co_consts
