"""A GPU for machines that have none. Its tensors are the CPU's, so they have real values.

Like CUDA, it refuses to mix devices or to hand a tensor to NumPy. It counts each time that the
host would wait for it. Its graphs replay the recorded operations on the recorded memory, so what
Python decided during a capture stays decided.

It has no streams, no bfloat16, no limit on memory and none of CUDA's own kernels.
"""

import gc
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cuda", 0)

_aten = torch.ops.aten
_PROPERTIES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
_TAKE_INDICES = {_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_}
# Their answer, its shape or its validity has to be read by the host.
_WAIT = {
    *(_aten._local_scalar_dense, _aten.equal, _aten.nonzero, _aten.masked_select, _aten.bincount),
    *(_aten._unique2, _aten.unique_dim, _aten.unique_consecutive, _aten.repeat_interleave),
    *(_aten._linalg_eigh, _aten._linalg_svd, _aten._linalg_check_errors),
}


class Gpu:
    def __init__(self, free_bytes):
        self.free_bytes = free_bytes
        self.waits = Counter()  # by the line of ours that caused them
        self.replays = 0
        self.recording = None  # the operations of the graph that is being captured
        self.is_working = False  # whether the current call of torch is for the GPU
        self.lost_a_graph = False

    def wait(self):
        if self.recording is not None:
            raise RuntimeError(f"the host waits for a stream that is capturing, at {_caller()}")
        self.waits[_caller()] += 1

    @contextmanager
    def capture(self, graph, **_):
        self.recording, self.lost_a_graph = graph.operations, False
        try:
            gc.collect()  # which Python may do at any moment
            yield
        finally:
            self.recording = None
        if self.lost_a_graph:
            raise RuntimeError("a graph was destroyed while another was being captured")


class _Graph:
    def __init__(self, gpu):
        self._gpu, self.operations = gpu, []

    def __del__(self):
        self._gpu.lost_a_graph = True

    def replay(self):
        self._gpu.replays += 1
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
            for operation, args, kwargs, targets in self.operations:
                results = _tensors(operation(*args, **kwargs))
                for target, result in zip(targets, results, strict=True):
                    if target is not None:
                        target.copy_(result)


class _Calls(TorchFunctionMode):
    """Torch's Python functions, where devices are named and read."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            pretended = _PROPERTIES.get(getattr(function.__self__, "__name__", ""))
            return pretended if pretended is not None and _is_on(args[0]) else function(*args)
        if name in ("to", "cuda", "cpu"):
            return self._move(args[0], *(args[1:] if name == "to" else [name]), **kwargs)
        if name == "pin_memory":
            return args[0]
        if name in ("numpy", "__array__") and _is_on(args[0]):
            raise TypeError(f"can't convert cuda:0 device type tensor to numpy, at {_caller()}")
        if name == "tolist" and _is_on(args[0]):
            self._gpu.wait()
        if (named := kwargs.get("device")) is not None and torch.device(named).type == "cuda":
            kwargs = kwargs | {"device": "cpu"}
            if name in ("tensor", "as_tensor"):
                return self._move(function(*args, **kwargs), DEVICE)
            with self._working(True):
                return function(*args, **kwargs)
        with self._working(any(map(_is_on, _tensors((args, kwargs))))):
            return function(*args, **kwargs)

    def _move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (DEVICE if _is_on(args[0]) else "cpu", args[0].dtype, *args[1:])
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        is_bound_on = _is_on(tensor) if device is None else device.type == "cuda"
        crosses = is_bound_on != _is_on(tensor)
        if crosses and not (non_blocking and is_bound_on):
            self._gpu.wait()
        real = None if is_bound_on else device
        moved = tensor.to(real, dtype, copy=copy or crosses, memory_format=layout)
        return _place(moved, is_bound_on)

    @contextmanager
    def _working(self, is_working):
        before, self._gpu.is_working = self._gpu.is_working, is_working
        try:
            yield
        finally:
            self._gpu.is_working = before


class _Operations(TorchDispatchMode):
    """What those functions and the backward pass come down to."""

    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        gpu, kwargs = self._gpu, kwargs or {}
        with torch._C.DisableTorchFunction():
            inputs = _tensors((args, kwargs))
            is_there = any(map(_is_on, inputs)) if inputs else gpu.is_working
            if is_there:
                self._check(operation, args, inputs)
            result = operation(*args, **kwargs)
            if not is_there:
                return result
            given = {id(each.untyped_storage()) for each in inputs}
            new = [
                None if id(each.untyped_storage()) in given else _place(each, True)
                for each in _tensors(result)
            ]
            only_describes = operation.is_view or "empty" in operation.__name__
            if gpu.recording is not None and not only_describes:
                memory = tree_map_only(Tensor, Tensor.detach, (args, kwargs, new))
                gpu.recording.append((operation, *memory))
            return result

    def _check(self, operation, args, inputs):
        kind, is_fused = operation.overloadpacket, operation.__name__.startswith("_fused_")
        # One number from the host is passed by value, except to a fused optimiser.
        strangers = [x for x in inputs if not _is_on(x) and x.numel() and (x.ndim or is_fused)]
        takes_indices = kind in _TAKE_INDICES and _is_on(args[0])
        if strangers and not (takes_indices or kind is _aten.copy_):
            raise RuntimeError(
                f"Expected all tensors to be on the same device: {operation}, at {_caller()}"
            )
        has_mask = takes_indices and any(x.dtype == torch.bool for x in _tensors(args[1]))
        only_fills = has_mask and kind is not _aten.index and not _is_on(args[2])
        if strangers or (has_mask and not only_fills) or kind in _WAIT:
            self._gpu.wait()


@contextmanager
def pretend_gpu(free_bytes=2**34):
    """Inside, torch has one GPU, `DEVICE`."""
    gpu = Gpu(free_bytes)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "is_bf16_supported": False,
        "mem_get_info": (free_bytes, free_bytes),
        "stream": nullcontext(),
        **dict.fromkeys(("Stream", "current_stream", "synchronize", "_lazy_init")),
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, _is=answer, **__: _is))
        stack.enter_context(patch.object(torch.cuda, "CUDAGraph", lambda: _Graph(gpu)))
        stack.enter_context(patch.object(torch.cuda, "graph", gpu.capture))
        stack.enter_context(patch.object(torch.cuda.graphs, "graph_pool_handle", lambda: None))
        stack.enter_context(
            patch.object(torch.accelerator, "current_accelerator", lambda **_: None)
        )
        stack.enter_context(patch.object(torch._C, "_group_tensors_by_device_and_dtype", _grouped))
        # The CPU's convolutions have a fault that we step round only where the device is a CPU.
        stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        stack.enter_context(_garbage_kept())
        stack.enter_context(_Calls(gpu))
        stack.enter_context(_Operations(gpu))
        yield gpu


@contextmanager
def deepspeed_on_it():
    """DeepSpeed has its CPU's accelerator and gloo, and puts everything on the pretend GPU."""
    from workers import distributed

    with patch.dict("os.environ", DS_ACCELERATOR="cpu"):
        from deepspeed.accelerator import get_accelerator

        accelerator = get_accelerator()
    distributed.join_alone(on_gpu=False)
    with (
        patch.object(accelerator, "device_name", lambda *_: str(DEVICE)),
        patch.object(accelerator, "current_device_name", lambda: str(DEVICE)),
    ):
        yield


@contextmanager
def _garbage_kept():
    """Until someone collects it, which is then quick, since older objects are passed over."""
    gc.disable()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.enable()


def _grouped(lists, with_indices, _real=torch._C._group_tensors_by_device_and_dtype):
    """This reads the devices in C++, where the pretence does not reach."""
    groups = _real(lists, with_indices).items()
    return {(each[0][0][0].device, dtype): each for (_, dtype), each in groups}


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, Tensor)]


def _is_on(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_on_the_gpu", False)


def _place(tensor, is_on):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().is_on_the_gpu = is_on
    return tensor


def _caller():
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(("polynas.", "workers.")):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}:{frame.f_lineno}" if frame else "a test"
