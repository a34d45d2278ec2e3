"""Sorts torch's functions by what they mean for the recording.

Sorting goes by name, never by what a call happened to do: `contiguous` copies on one device and not
on another, and both must leave the same records.
"""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Mapping
from typing import Any, Iterator, NamedTuple

import torch

from .. import scope

_MOST_TENSORS = 256


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: These keep every value, so their results stand for their inputs.
MOVES = _names(
    """to cuda cpu mps xpu pin_memory contiguous clone detach data deepcopy float double half bfloat16 long
    int short byte char bool type type_as view view_as reshape reshape_as flatten unflatten ravel squeeze
    unsqueeze transpose t T mT permute movedim moveaxis swapaxes swapdims expand expand_as broadcast_to
    as_tensor asarray as_subclass atleast_1d atleast_2d atleast_3d resolve_conj resolve_neg"""
)
UNINITIALISED = _names("empty empty_like empty_strided new_empty new_empty_strided new resize resize_as")
SLICES = _names("getitem narrow select split chunk unbind tensor_split split_with_sizes diagonal")
#: In place, these do not read what they replace.
OVERWRITES = _names(
    """copy fill zero normal uniform bernoulli random exponential geometric cauchy log_normal constant
    kaiming_uniform foreach_zero foreach_copy"""
)
#: These take only a shape, dtype or device from their tensor arguments.
LIKE = _names(
    """zeros_like ones_like full_like rand_like randn_like randint_like new_zeros new_ones new_full"""
)
#: These give every element one value.
FILLS = _names("zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full zero fill")
#: These lend a tensor's memory, mostly to a kernel.
HANDLES = _names("dlpack data_ptr")
#: These hand values to Python, which may compute later inputs from them.
ESCAPES = _names("item tolist numpy array") | HANDLES
#: A float64 reference recomputes these. They draw nothing and write nothing in place.
WIDENED = _names(
    """linear matmul mm bmm addmm baddbmm einsum conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d layer_norm group_norm rms_norm softmax log_softmax cross_entropy gelu silu tanh sigmoid
    exp log sin cos pow sqrt rsqrt sum mean cumsum var std norm normalize interpolate"""
)
#: The name given to `tensor.data = …`.
SET_DATA = "set_data"
_IGNORED = _names(
    """get set delete size dim numel stride len backward grad requires_grad retain_grad
    share_memory record_stream setstate reduce_ex repr format iter hash make_subclass
    cudnn_rnn_flatten_weight"""
)
_ATTRIBUTES = _names("data T mT real imag")
_SYNONYMS = {"truediv": "div", "true_divide": "div", "divide": "div", "multiply": "mul", "subtract": "sub"}
_OPERATORS_IN_PLACE = _names("iadd isub imul idiv itruediv ifloordiv imod ipow iand ior ixor ilshift irshift")


class Function(NamedTuple):
    name: str
    in_place: bool


@functools.lru_cache(maxsize=4096)
def _identify(raw: str) -> Function | None:
    name = raw.partition(".")[0].strip("_")
    if raw in ("__float__", "__int__"):
        return Function("item", False)
    if raw == "__bool__" or name in _IGNORED:
        return None
    if name in _OPERATORS_IN_PLACE:
        return Function(_SYNONYMS.get(name[1:], name[1:]), True)
    in_place = name == "setitem" or (raw.partition(".")[0].endswith("_") and not raw.endswith("__"))
    return Function(_SYNONYMS.get(name, name), in_place)


def identify(function: Any) -> Function | None:
    """None for a function that computes nothing."""
    raw = getattr(function, "__name__", "function")
    if raw == "__set__" and getattr(function.__self__, "__name__", "") == "data":
        return Function(SET_DATA, False)
    if raw != "__get__":
        return _identify(raw)
    attribute = getattr(function.__self__, "__name__", "")
    return Function(attribute, False) if attribute in _ATTRIBUTES else None


def labelled_tensors(value: Any, label: str = "", depth: int = 4) -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors inside tuples, lists, mappings and dataclasses, each with its path."""
    items: Any = ()
    if isinstance(value, torch.Tensor):
        yield label, value
    elif isinstance(value, (tuple, list)):
        is_numbers = len(value) > _MOST_TENSORS and not isinstance(value[0], torch.Tensor)
        items = () if is_numbers else enumerate(value)
    elif isinstance(value, Mapping):
        items = value.items() if len(value) <= _MOST_TENSORS else ()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        items = ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    for key, item in items if depth else ():
        if not isinstance(item, (int, float, str, type(None))):
            yield from labelled_tensors(item, f"{label}.{key}" if label else str(key), depth - 1)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [tensor for _, tensor in labelled_tensors(value)]


def opened(value: Any) -> Any:
    """With each object, such as a distribution, replaced by its public attributes. No property is run."""
    if isinstance(value, (tuple, list)):
        return [_attributes(item) for item in value[:_MOST_TENSORS]]
    return _attributes(value)


def _attributes(value: Any) -> dict[str, Any]:
    # What can be called, such as a module, holds its weights and not a result.
    found = {} if callable(value) or not type(value).__dictoffset__ else vars(value)
    return {name: item for name, item in found.items() if not str(name).startswith("_")}


def in_float64(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Computes a float32 operation, and so its gradient, in float64, and rounds the result."""
    dtypes = {tensor.dtype for tensor in tensors_in((args, kwargs)) if tensor.is_floating_point()}
    if dtypes != {torch.float32} or kwargs.get("dtype") is not None:
        return function(*args, **kwargs)

    def widened(value: Any) -> Any:
        if isinstance(value, (tuple, list)) and tensors_in(value):
            return [widened(item) for item in value]
        return value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value

    with scope.own_work():
        result = function(*map(widened, args), **{key: widened(value) for key, value in kwargs.items()})
        return (
            result.float() if isinstance(result, torch.Tensor) and result.dtype == torch.float64 else result
        )


def constants(value: Any) -> int:
    """A checksum of a call's numbers and slices. Two calls that differ in it need not agree."""
    return zlib.crc32(" ".join(_constants(value, 3)).encode())


def _constants(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, float):
        # A number that came from `item()` differs in its last digits between healthy runs.
        yield f"{value:.3g}"
    elif isinstance(value, int) and not isinstance(value, bool):
        yield f"{value:d}"
    elif isinstance(value, slice):
        yield ":"
        yield from _constants((value.start, value.stop, value.step), 1)
    elif isinstance(value, dict):
        yield from _constants([item for key, item in value.items() if key != "device"], depth)
    elif isinstance(value, (tuple, list)) and depth and len(value) <= 16:
        for item in value:
            yield from _constants(item, depth - 1)
