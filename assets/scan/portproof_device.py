"""Chooses the device for this project: CUDA where there is one, else MPS, XPU or the CPU.

Set PORTPROOF_DEVICE (for example to "cpu") to choose yourself. On CUDA, each function does what
the code that it replaces did. Written by `portproof fix`; the file is yours to edit and commit.
"""

from __future__ import annotations

import contextlib
import functools
import os
import time
import warnings
from typing import Any

import torch


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _find() -> str:
    if os.environ.get("PORTPROOF_DEVICE"):
        return os.environ["PORTPROOF_DEVICE"]
    # Counting devices, unlike is_available(), leaves CUDA_VISIBLE_DEVICES open to change.
    if torch.cuda.device_count() > 0:
        return "cuda"
    if hasattr(torch.backends, "mps") and torch.backends.mps.is_available():
        return "mps"
    if hasattr(torch, "xpu") and torch.xpu.is_available():
        return "xpu"
    return "cpu"


def _default() -> str:
    return _find()


# What torch.compiler.assume_constant_result sets, without the seconds that importing the compiler takes.
vars(_default)["_dynamo_marked_constant"] = True


def kind() -> str:
    """The device's type, such as "cuda" or "mps"."""
    return _default().partition(":")[0]


def pick(wanted: Any = None) -> str:
    """The device to use in place of the CUDA device `wanted`: None, a number or a name."""
    index = str(wanted).rpartition(":")[2]
    if not index.isdigit():
        return _default()
    if kind() == "cuda" or (kind() == "xpu" and int(index) < torch.xpu.device_count()):
        return f"{kind()}:{index}"
    return _default()


def best() -> str:
    """As pick(), but the CPU where CUDA lists a GPU that it cannot start, as with too old a driver."""
    return pick() if is_available() else "cpu"


def translate(wanted: Any) -> Any:
    """A setting that names or numbers a CUDA device, as the device in use. Others, such as "cpu", stay."""
    if kind() == "cuda":
        return wanted
    # -1 is what get_device() says of the CPU.
    if str(wanted) == "-1":
        return "cpu"
    return pick(wanted) if str(wanted).startswith("cuda") or str(wanted).isdigit() else wanted


def cuda_or_cpu(wanted: Any) -> Any:
    """For a library such as XGBoost, which does not know torch's other GPUs."""
    return wanted if kind() == "cuda" or not str(wanted).startswith(("mps", "xpu", kind())) else "cpu"


def gpu_kind() -> str:
    """In place of "cuda" in a test of a device's type."""
    return "cuda" if kind() == "cpu" else kind()


def current_device() -> Any:
    """CUDA's number for it, or another device's name."""
    return torch.cuda.current_device() if kind() == "cuda" else pick()


def is_available() -> bool:
    """Whether there is a GPU to use."""
    return bool(torch.cuda.is_available()) if kind() == "cuda" else kind() != "cpu"


def device_count() -> int:
    """Of other GPUs than CUDA's, one is used."""
    return int(torch.cuda.device_count() if kind() == "cuda" else is_available())


def move(thing: Any, *args: Any, **options: Any) -> Any:
    """In place of `thing.cuda()`, where `thing` may be of a class with a cuda() or to() of its own."""
    is_module = isinstance(thing, torch.nn.Module)
    overrides = is_module and type(thing).cuda is not torch.nn.Module.cuda
    if kind() == "cuda" or overrides or not hasattr(thing, "to"):
        return thing.cuda(*args, **options)
    target = pick(args[0] if args else options.pop("device", None))
    return torch.nn.Module.to(thing, target) if is_module else thing.to(target, **options)


def holds(tensor: Any) -> bool:
    """In place of `tensor.is_cuda`: whether it is on the GPU."""
    if isinstance(tensor, torch.nn.utils.rnn.PackedSequence):
        tensor = tensor.data
    if isinstance(tensor, torch.Tensor) and kind() != "cpu" and tensor.device.type == kind():
        return True
    return bool(tensor.is_cuda)


def tensor_type(name: str) -> Any:
    """In place of a type such as torch.cuda.FloatTensor, for making tensors and for cast()."""
    if kind() == "cuda":
        return getattr(torch.cuda, name)
    return functools.partial(_make_tensor, name)


def _make_tensor(name: str, *args: Any, device: Any = None, **options: Any) -> Any:
    return _on_host(getattr(torch, name), *args, **options).to(pick(device))


def cast(thing: Any, to: Any) -> Any:
    """In place of `thing.type(to)`, where `to` may have come from tensor_type()."""
    return thing.type(to().dtype).to(pick()) if isinstance(to, functools.partial) else thing.type(to)


def set_as_default() -> None:
    """In place of making torch.cuda.FloatTensor the default tensor type."""
    if kind() == "cuda":
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
    else:
        torch.set_default_device(pick())


def default_tensor(*args: Any, **options: Any) -> Any:
    """In place of torch.Tensor(), which follows the default tensor type but not the default device."""
    if kind() == "cuda":
        return torch.Tensor(*args, **options)
    return _on_host(torch.Tensor, *args, **options).to(torch.empty(0).device)


def _on_host(make: Any, *args: Any, **options: Any) -> Any:
    """The old constructors take no data from a GPU other than CUDA's."""
    return make(*(arg.cpu() if isinstance(arg, torch.Tensor) else arg for arg in args), **options)


def _call(name: str, otherwise: Any, *args: Any, **kwargs: Any) -> Any:
    """Call the device's own function. Only CUDA gets the arguments, which name a CUDA device."""
    if kind() == "cuda":
        return getattr(torch.cuda, name)(*args, **kwargs)
    function = getattr(getattr(torch, kind(), None), name, None)
    return function() if function else otherwise


def synchronize(device: Any = None) -> None:
    _call("synchronize", None, device)


class _InOrder:
    """A stream or an event where all work runs in one queue, so that nothing has to wait."""

    def __init__(self, is_timed: bool = False) -> None:
        self.device = torch.device(pick())
        self._is_timed = is_timed
        self._seconds: Any = None

    def record(self, stream: Any = None) -> None:
        if self._is_timed:
            synchronize()
            self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Any) -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("Both events must be made with enable_timing=True, and recorded.")
        return float(end_event._seconds - self._seconds) * 1000

    def record_event(self, event: Any = None) -> Any:
        event = event or _InOrder()
        event.record()
        return event

    def synchronize(self) -> None:
        synchronize()

    def query(self) -> bool:
        synchronize()
        return True

    def wait(self, stream: Any = None) -> None:
        pass

    def wait_stream(self, stream: Any) -> None:
        pass

    def wait_event(self, event: Any) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        pass


def Event(enable_timing: bool = False, *args: Any, **options: Any) -> Any:  # noqa: N802
    return torch.cuda.Event(enable_timing, *args, **options) if kind() == "cuda" else _InOrder(enable_timing)


def Stream(*args: Any, **options: Any) -> Any:  # noqa: N802
    return torch.cuda.Stream(*args, **options) if kind() == "cuda" else _InOrder()


def current_stream(device: Any = None) -> Any:
    return torch.cuda.current_stream(device) if kind() == "cuda" else _InOrder()


def stream(stream: Any) -> Any:
    return torch.cuda.stream(stream) if kind() == "cuda" else contextlib.nullcontext()


def record_stream(tensor: Any, user: Any) -> None:
    """In place of `tensor.record_stream(user)`."""
    # Another copy of this module has a class of its own.
    if not hasattr(user, "_is_timed"):
        tensor.record_stream(user)


def empty_cache() -> None:
    _call("empty_cache", None)


def set_device(device: Any) -> None:
    if kind() == "cuda":
        torch.cuda.set_device(device)
    elif kind() == "xpu":
        torch.xpu.set_device(torch.device(pick(device)).index or 0)


def device(device: Any) -> Any:
    """For `with`: only CUDA has another GPU to switch to."""
    return torch.cuda.device(device) if kind() == "cuda" else contextlib.nullcontext()


def get_device_name(device: Any = None) -> str:
    return str(_call("get_device_name", kind(), device))


def memory_allocated(device: Any = None) -> int:
    """Bytes held by tensors, or 0 where the device does not say."""
    return int(_call("current_allocated_memory" if kind() == "mps" else "memory_allocated", 0, device))


def max_memory_allocated(device: Any = None) -> int:
    """The peak of memory_allocated(). For MPS, what is held now."""
    return int(_call("max_memory_allocated", None, device) or memory_allocated(device))


def reset_peak_memory_stats(device: Any = None) -> None:
    _call("reset_peak_memory_stats", None, device)


def manual_seed(seed: int) -> None:
    owner = torch if kind() == "cpu" else getattr(torch, kind(), torch)
    getattr(owner, "manual_seed", torch.manual_seed)(seed)


def manual_seed_all(seed: int) -> None:
    getattr(getattr(torch, kind(), None), "manual_seed_all", manual_seed)(seed)


def map_location() -> dict[str, str] | None:
    """For torch.load: what was saved from CUDA goes to the device, and the rest stays as it was."""
    if kind() == "cuda":
        return None
    return {name: pick(name) for name in ("cuda", *(f"cuda:{index}" for index in range(64)))}


def move_storage(storage: Any, *args: Any, **options: Any) -> Any:
    """In place of `storage.cuda()` in a function that torch.load is given as its map_location."""
    if kind() == "cuda":
        return storage.cuda(*args, **options)
    return torch.serialization.default_restore_location(storage, str(pick()))


def script(function: Any) -> Any:
    """In place of @torch.jit.script. Since torch 2.16 there is none, and the function stays as it is."""
    return torch.jit.script(function) if hasattr(torch.jit, "script") else function


def load_script(file: Any) -> Any:
    """In place of torch.jit.load: a module that was saved from CUDA goes to the device."""
    if kind() == "cuda":
        return torch.jit.load(file)
    start = file.tell() if hasattr(file, "seek") else None
    try:
        return torch.jit.load(file)
    except (RuntimeError, NotImplementedError):
        if start is not None:
            file.seek(start)
        return torch.jit.load(file, map_location=pick())


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _has_float64() -> bool:
    if kind() == "xpu":
        return bool(torch.xpu.get_device_properties().has_fp64)
    try:
        torch.zeros(1, dtype=torch.float64).to(pick())
    except TypeError:
        return False
    return True


def narrow(tensor: Any) -> Any:
    """The tensor, as float32 if it is float64 and the device has no float64."""
    is_wide = kind() != "cuda" and getattr(tensor, "dtype", None) is torch.float64
    return tensor.float() if is_wide and not _has_float64() else tensor


def autocast(enabled: bool = True, dtype: Any = None, **options: Any) -> Any:
    """In place of torch.autocast("cuda"): the enclosing block's type, or else CUDA's default, float16."""
    if kind() == "cuda":
        return torch.autocast("cuda", dtype=dtype, enabled=enabled, **options)
    if enabled and kind() == "cpu" and os.environ.get("PORTPROOF_CPU_AUTOCAST") != "1":
        # Most CPUs are many times slower in half precision, and some layers fail there.
        warnings.warn("Autocast is off on the CPU. Set PORTPROOF_CPU_AUTOCAST=1 to use it.", stacklevel=2)
        enabled = False
    if not enabled:
        with contextlib.suppress(RuntimeError):
            return torch.autocast(kind(), enabled=False)
        return torch.autocast("cpu", enabled=False)
    # Before torch 2.4 the question takes no device.
    with contextlib.suppress(TypeError):
        if dtype is None and torch.is_autocast_enabled(kind()):
            dtype = torch.get_autocast_dtype(kind())
    return torch.autocast(kind(), dtype=dtype or torch.float16, **options)


def amp_autocast(enabled: bool = True, dtype: Any = torch.float16, cache_enabled: bool = True) -> Any:
    """In place of torch.cuda.amp.autocast, whose type is float16 whatever encloses it."""
    if not hasattr(torch, "autocast"):
        return torch.cuda.amp.autocast(enabled)
    return autocast(enabled, dtype, cache_enabled=cache_enabled)


def custom_fwd(*args: Any, **options: Any) -> Any:
    return _for_autocast("custom_fwd")(*args, **options)


def custom_bwd(*args: Any, **options: Any) -> Any:
    return _for_autocast("custom_bwd")(*args, **options)


def _for_autocast(name: str) -> Any:
    """Before torch 2.4 these decorators exist for CUDA alone."""
    general = getattr(getattr(torch, "amp", None), name, None)
    return functools.partial(general, device_type=kind()) if general else getattr(torch.cuda.amp, name)


def GradScaler(*args: Any, **options: Any) -> Any:  # noqa: N802
    if hasattr(getattr(torch, "amp", None), "GradScaler"):
        if kind() == "cpu" and os.environ.get("PORTPROOF_CPU_AUTOCAST") != "1":
            # As in the unpatched code, whose checkpoints then hold no scale.
            return torch.amp.GradScaler("cpu", enabled=False)
        return torch.amp.GradScaler(kind(), *args, **options)
    return torch.cuda.amp.GradScaler(*args, **options)
