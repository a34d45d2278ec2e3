"""Rewrites what torch.save wrote as safetensors, without running any code that the file names."""

from __future__ import annotations

import argparse
import ctypes
import errno
import importlib
import json
import pickle
import re
import shutil
import struct
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from portproof_recorder.protocol import Problem

try:
    import torch
except ImportError as missing:
    raise Problem(
        "torch_missing",
        f"A .pt file is read through torch, which this Python cannot import: {missing}.",
        "Choose the project's interpreter with --python.",
    ) from None

STORED_AS = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "uint16": "U16",
    "int16": "I16",
    "uint32": "U32",
    "int32": "I32",
    "uint64": "U64",
    "int64": "I64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
}
# Safetensors lacks these, so they are stored as pairs of reals and named in the metadata.
STORED_AS_PAIRS = {"complex32": "F16", "complex128": "F64"}
# Before this version a crafted file could run code in spite of weights_only (CVE-2025-32434).
OLDEST_SAFE_TORCH = (2, 6)
UNNAMED = "tensor"
DEEPEST = 64
# Containers that share their members can name far more values than the file holds.
MOST_VALUES = 2_000_000
CONTAINER = object()
RESAVE = (
    "In the project's own code, load it and save its tensors alone: torch.save(model.state_dict(), path)."
)


def answer(request: dict[str, Any]) -> None:
    if tuple(int(part) for part in re.findall(r"\d+", torch.__version__)[:2]) < OLDEST_SAFE_TORCH:
        raise Problem(
            "torch_too_old",
            f"Torch {torch.__version__} cannot open a .pt file without the risk of running code in it.",
            "Name an interpreter with torch 2.6 or newer with --python, or use safetensors.",
        )
    for file in request["files"]:
        source = file["source"]
        try:
            tensors, texts = flatten(load(source))
            with open(file["target"], "wb") as target:
                write(target, tensors, texts)
        except ValueError as error:
            raise Problem("unsupported_tensor_file", f"{source} {error}.", RESAVE) from None
        except OSError as error:
            raise Problem(
                "io",
                f"Could not write a temporary copy of {source}: {error.strerror}.",
                "Set TMPDIR to a folder with room for it.",
            ) from None


def load(path: str) -> Any:
    try:
        with warnings.catch_warnings(), torch.serialization.safe_globals(plain_data_types()):
            warnings.simplefilter("ignore")
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # A damaged pickle can raise anything.
        refused = (
            re.search(r"GLOBAL (\S+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        )
        if refused or "TorchScript" in str(error):
            what = refused.group(1)[:200] if refused else "a TorchScript program"
            raise ValueError(f"holds {what}, and loading that would run code") from None
        if "Cannot use ``weights_only=True``" in str(error):
            raise Problem(
                "unsupported_tensor_file",
                f"{path} has the format from before torch 1.6, which this torch cannot open safely.",
                "If you trust it, load it with weights_only=False and write it anew with torch.save.",
            ) from None
        if isinstance(error, pickle.UnpicklingError):
            raise ValueError("is damaged, or holds something that torch's weights_only refuses") from None
        raise Problem(
            "malformed_tensor_file",
            f"{path} is damaged, cut short, or was not written by torch.save ({type(error).__name__}).",
            "Copy or save the file again.",
        ) from None


def plain_data_types() -> list[Any]:
    """What checkpoints often hold beside tensors, and is only data: arguments and NumPy values."""
    types: list[Any] = [argparse.Namespace]
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        return types
    types += [numpy.ndarray, numpy.dtype, *{type(numpy.dtype(code)) for code in "?bBhHiIlLqQefdFD"}]
    for builder in (numpy.zeros(1).__reduce__()[0], numpy.float64(0).__reduce__()[0]):
        # NumPy 2 moved these, and the file may come from either version.
        types += [(builder, f"numpy.{core}.multiarray.{builder.__name__}") for core in ("core", "_core")]
    return types


def flatten(root: Any) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """Numbers become tensors, which are judged. Everything else becomes text, which is only reported."""
    tensors: dict[str, torch.Tensor] = {}
    texts: dict[str, str] = {}
    for count, (path, value) in enumerate(walk(root, ())):
        name = ".".join(path) or UNNAMED
        if count > MOST_VALUES:
            raise ValueError(f"holds more than {MOST_VALUES} values")
        if value is CONTAINER:
            continue
        if name in tensors or name in texts or name == "__metadata__":
            raise ValueError(f"has two values that would both be named {name}")
        tensor = as_tensor(value)
        if tensor is None:
            texts[name] = repr(sorted(map(repr, value)) if isinstance(value, set) else value)
        elif tensor.is_meta or tensor.is_nested:
            raise ValueError(f"holds a meta or nested tensor, {name}, which has no plain values")
        else:
            tensors[name] = tensor
    return tensors, texts


def walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(path) > DEEPEST:
        raise ValueError("is nested too deeply, or contains itself")
    if isinstance(value, argparse.Namespace):
        value = vars(value)
    is_sequence = isinstance(value, (list, tuple)) and not is_list_of_numbers(value)
    if not (is_sequence or isinstance(value, Mapping)):
        yield path, value
        return
    yield path, CONTAINER
    for key, member in enumerate(value) if is_sequence else value.items():
        yield from walk(member, (*path, str(key)))


def is_number(value: Any) -> bool:
    return isinstance(value, (float, complex)) or (isinstance(value, int) and -(2**63) <= value < 2**63)


def is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) > 0 and all(map(is_number, value))


def as_tensor(value: Any) -> torch.Tensor | None:
    if isinstance(value, torch.Tensor):
        return value
    if type(value).__module__ == "numpy":
        array = importlib.import_module("numpy").array(value)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    if not (is_number(value) or is_list_of_numbers(value)):
        return None
    inferred = torch.tensor(value)
    if inferred.is_complex():
        return torch.tensor(value, dtype=torch.complex128)
    return torch.tensor(value, dtype=torch.float64) if inferred.is_floating_point() else inferred


def write(file: BinaryIO, tensors: dict[str, torch.Tensor], texts: dict[str, str]) -> None:
    """Tensors are made dense one at a time, so that a mapped checkpoint never has to fit in memory."""
    header: dict[str, Any] = {"__metadata__": texts}
    end = 0
    for name, tensor in tensors.items():
        dtype = "float32" if tensor.is_quantized else str(tensor.dtype).replace("torch.", "")
        shape = list(tensor.shape)
        if dtype in STORED_AS_PAIRS:
            texts[f"dtype:{name}"] = dtype
            shape.append(2)
        elif dtype not in STORED_AS:
            raise ValueError(f"holds {name} as {dtype}, which Portproof cannot read")
        start, end = end, end + tensor.numel() * (4 if tensor.is_quantized else tensor.element_size())
        stored_as = STORED_AS.get(dtype) or STORED_AS_PAIRS[dtype]
        header[name] = {"dtype": stored_as, "shape": shape, "data_offsets": [start, end]}
    if end > shutil.disk_usage(file.name).free:
        raise OSError(errno.ENOSPC, f"it needs {end} bytes")
    encoded = json.dumps(header, ensure_ascii=False).encode("utf-8", "replace")
    file.write(struct.pack("<Q", len(encoded)) + encoded)
    for tensor in tensors.values():
        values = dense(tensor)
        if values.numel():
            file.write((ctypes.c_char * values.nbytes).from_address(values.data_ptr()))


def dense(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return tensor.resolve_conj().resolve_neg().contiguous()
