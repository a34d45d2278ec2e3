"""Records parameters and buffers when they are first used, and again whenever they have changed."""

from __future__ import annotations

import weakref
from typing import Any, Iterator

import torch

from .. import scope
from . import arrays, provenance, summary
from .names import Named
from .records import Records


class Weight:
    def __init__(self, tensor: torch.Tensor, named: Named | None, name: str, number: int) -> None:
        self.reference = weakref.ref(tensor)
        self.named = named
        self.name = name
        #: Tells apart the weights that belong to no module.
        self.number = number
        self.record: int | None = None
        self.state: Any = None
        self.checksum = 0
        #: Where the script itself last wrote into it.
        self.written_at: scope.Place | None = None


class Weights:
    def __init__(self, records: Records, perturb: bool) -> None:
        self._records = records
        self._known: dict[int, Weight] = {}
        self._loose = 0
        self._perturb = perturb
        #: The step of the latest backward pass. Before there is one, a write is not an update.
        self.trained_at: int | None = None

    def find(self, tensor: torch.Tensor) -> Weight | None:
        weight = self._known.get(id(tensor))
        return weight if weight is not None and weight.reference() is tensor else None

    def is_weight(self, tensor: torch.Tensor) -> bool:
        return isinstance(tensor, torch.nn.Parameter) or self.find(tensor) is not None

    def trained(self, tensor: torch.Tensor) -> Weight | None:
        """The recorded weight that a write into `tensor` would update."""
        weight = self.find(self._owner(tensor)) if self.trained_at is not None else None
        return weight if weight is not None and weight.record is not None else None

    def register(self, tensor: torch.Tensor, owner: tuple[Named | None, str] | None = None) -> Weight:
        weight = self.find(tensor)
        if weight is None:
            named, name = owner or self._records.names.of_weight(tensor)
            self._loose += named is None
            weight = self._known[id(tensor)] = Weight(tensor, named, name, 0 if named else self._loose)
            if self._perturb and tensor.is_floating_point():
                _move_by_one_ulp(tensor, len(self._known))
                self._records.memories.of(tensor).written()
        return weight

    def current(self, tensor: torch.Tensor) -> int:
        """The record of a weight's present values."""
        weight = self.register(tensor)
        if weight.record is None or weight.state != self._state(tensor):
            sources = list(self._records.memories.of(tensor).sources_of(tensor))
            trained = weight.record is not None and self.trained_at is not None
            how = {"previous": weight.record, "step": self.trained_at} if trained else {}
            return self.record(tensor, sources, **how)
        return weight.record

    def before_write(self, written: list[torch.Tensor], blended: list[torch.Tensor]) -> None:
        """Follows what the script updates itself, such as an average of weights that no step calls.

        `blended` is what a call over lists of tensors mixes into them.
        """
        memory_of = self._records.memories.of
        others = [memory_of(tensor) for tensor in blended if arrays.is_readable(tensor)]
        is_average = any(other.learned for other in others) and not any(other.gradient for other in others)
        for tensor in filter(arrays.is_readable, written):
            memory = memory_of(tensor)
            owner = self._owner(tensor)
            if memory.blank:
                continue
            is_kept = self.is_weight(owner) or (is_average and not memory.gradient)
            if (tensor.requires_grad and tensor.is_leaf) or (is_kept and self.register(owner).record is None):
                self.current(owner)

    def before_rebinding(self, tensor: torch.Tensor, value: object) -> None:
        """`average.data = …` updates a weight as a write in place does."""
        is_due = self.trained_at is not None and self.is_weight(tensor) and arrays.is_readable(tensor)
        if not (is_due and isinstance(value, torch.Tensor) and arrays.is_readable(value)):
            return
        if self._records.memories.of(value).learned and self.register(tensor).record is None:
            self.current(tensor)

    def written(self, tensor: torch.Tensor) -> None:
        """On a device whose tensors are wrappers, a weight and its `.data` do not share a storage."""
        owner = self._owner(tensor)
        for memory in set(map(self._records.memories.of, (tensor, owner))):
            memory.written()
        weight = self.find(owner)
        if weight is not None:
            weight.written_at = scope.user_place()

    def _owner(self, tensor: torch.Tensor) -> torch.Tensor:
        reference = None if self.is_weight(tensor) else self._records.memories.of(tensor).owner
        owner = reference and reference()
        return tensor if owner is None else owner

    def latest(self) -> list[int]:
        return [self.current(tensor) for tensor in self._recorded()]

    def record(self, tensor: torch.Tensor, sources: list[int], **fields: Any) -> int:
        records, weight = self._records, self.register(tensor)
        whole = records.is_kept_whole(weight.named)
        values = summary.of_tensor(tensor, summary.FULL if whole else records.writer.detail(), precise=True)
        checksum = hash(values.data)
        if weight.record is None or checksum != weight.checksum or "op" in fields:
            weight.checksum = checksum
            weight.record = records.add(
                "weight",
                tensor,
                records.writer.store(values, budgeted=not whole),
                module=records.names.id_of(weight.named),
                call=weight.number,
                slot=weight.name,
                place=weight.written_at or scope.user_place(),
                sources=sources,
                **fields,
            )
        memory = records.memories.of(tensor)
        if provenance.fills_storage(tensor):
            memory.holds(weight.record)
        else:
            memory.regions[provenance.region(tensor)] = weight.record
        memory.parameter = memory.learned = True
        memory.gradient = False
        weight.state, weight.written_at = self._state(tensor), None
        return weight.record

    def record_changes(self) -> None:
        for tensor in self._recorded():
            self.current(tensor)

    def _recorded(self) -> Iterator[torch.Tensor]:
        for key, weight in list(self._known.items()):
            tensor = weight.reference()
            if tensor is None:
                del self._known[key]
            elif weight.record is not None and arrays.is_readable(tensor):
                yield tensor

    def _state(self, tensor: torch.Tensor) -> Any:
        memory = self._records.memories.of(tensor)
        return memory, memory.writes, provenance.version(tensor)


def _move_by_one_ulp(tensor: torch.Tensor, seed: int) -> None:
    host = tensor.detach().cpu()
    signs = torch.randint(2, host.shape, generator=torch.Generator().manual_seed(seed), device="cpu") * 2 - 1
    tensor.data.copy_(host * (1 + signs.to(host.dtype) * torch.finfo(host.dtype).eps))
