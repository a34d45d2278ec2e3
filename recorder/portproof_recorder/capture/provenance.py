"""Remembers which record each tensor's values came from, without keeping the tensor alive.

Memory is the key, not the tensor object, so views, `.data` and writes in place are all followed.
"""

from __future__ import annotations

import weakref
from typing import Any, Hashable, Iterable

import torch
from torch.multiprocessing.reductions import StorageWeakRef

_MOST_SOURCES = 16
_SWEEP_EVERY = 4096


class Memory:
    """What is known of one storage."""

    def __init__(self, reference: StorageWeakRef | None) -> None:
        self.reference = reference
        #: The records that its values derive from.
        self.sources: list[int] = []
        #: Whether `sources` is one record, which holds these very values.
        self.recorded = False
        #: Records of parts, such as slices.
        self.regions: dict[Hashable, int] = {}
        #: Summaries that are still true, so that a tensor seen twice is read once.
        self.stored: dict[Hashable, dict[str, Any]] = {}
        self.writes = 0
        #: Partly uninitialised, so not to be compared.
        self.blank = False
        self.parameter = False
        #: The weight whose `.data` this is.
        self.owner: weakref.ref[torch.Tensor] | None = None
        #: A parameter's gradient, or derived from one. Clipping and scaling differ by device.
        self.gradient = False
        #: Computed from weights, as opposed to data being prepared.
        self.learned = False
        #: Reachable by code that torch does not see, such as NumPy.
        self.exposed = False
        #: The one value that torch filled it with. An extension may since have written its result there.
        self.filling: Any = None

    def record_of(self, tensor: torch.Tensor) -> int | None:
        found = self.regions.get(region(tensor)) if self.regions else None
        return self.sources[0] if found is None and self.recorded else found

    def sources_of(self, tensor: torch.Tensor) -> list[int]:
        record = self.record_of(tensor)
        return self.sources if record is None else [record]

    def is_alive(self) -> bool:
        return self.reference is not None and not self.reference.expired()

    def still_holds(self, record: int) -> bool:
        return self.is_alive() and (record in self.sources or record in self.regions.values())

    def holds(self, record: int) -> None:
        self.sources, self.recorded, self.blank = [record], True, False
        self.regions.clear()
        self.filling = None

    def derives_from(self, sources: Iterable[int]) -> None:
        self.sources, self.recorded = sorted(set(sources))[-_MOST_SOURCES:], False
        self.regions.clear()
        self.filling = None

    def written(self) -> None:
        self.writes += 1
        self.filling = None
        self.stored.clear()


class Memories:
    def __init__(self) -> None:
        self._known: dict[int, Memory] = {}
        self._sweep_at = _SWEEP_EVERY

    def of(self, tensor: torch.Tensor) -> Memory:
        if tensor.layout != torch.strided:
            return Memory(None)
        storage = _storage(tensor)
        memory = self._known.get(storage._cdata)
        if memory is None:
            if len(self._known) > self._sweep_at:
                self._sweep()
            # The weak reference also keeps the address from being given to another storage.
            memory = self._known[storage._cdata] = Memory(StorageWeakRef(storage))
        return memory

    def _sweep(self) -> None:
        self._known = {key: old for key, old in self._known.items() if old.is_alive()}
        self._sweep_at = 2 * len(self._known) + _SWEEP_EVERY


def _storage(tensor: torch.Tensor) -> Any:
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor._storage()


def region(tensor: torch.Tensor) -> Hashable:
    return (tensor.storage_offset(), tensor.numel()) if tensor.layout == torch.strided else None


def fills_storage(tensor: torch.Tensor) -> bool:
    return (
        tensor.layout != torch.strided or tensor.numel() * tensor.element_size() >= _storage(tensor).nbytes()
    )


def version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def layout(tensor: torch.Tensor) -> Hashable:
    """Equal for two views of one storage that list the same values in the same order."""
    if tensor.layout != torch.strided:
        return None
    order = None if tensor.is_contiguous() else (tensor.shape, tensor.stride())
    return region(tensor), order, tensor.dtype, tensor.is_conj(), tensor.is_neg(), version(tensor)
