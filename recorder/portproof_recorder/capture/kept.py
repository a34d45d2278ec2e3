"""Notes which results outlive the network's call that made them.

A module can hand a result on in any object, leave it in an attribute or turn it into Python's numbers.
So the test is not where the result went, but whether its memory is still in use or its values were read out.
"""

from __future__ import annotations

import weakref

import torch

from .provenance import Memory
from .records import Frame
from .writer import Writer


class Kept:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._made: list[tuple[int, Memory, weakref.ref[torch.Tensor] | None]] = []
        self._read_out: set[int] = set()

    def made(self, record: int, memory: Memory, frame: Frame, view: torch.Tensor | None = None) -> None:
        """A view's memory may be in use for the rest of it, so the view itself must live on."""
        if frame.named is not None:
            self._made.append((record, memory, None if view is None else weakref.ref(view)))

    def read_out(self, records: list[int]) -> None:
        self._read_out.update(records)

    def record(self) -> None:
        """When a network returns to the script."""
        alive = (
            (record, memory) for record, memory, view in self._made if view is None or view() is not None
        )
        kept = self._read_out | {record for record, memory in alive if memory.still_holds(record)}
        self._made, self._read_out = [], set()
        if kept:
            self._writer.add({"kind": "kept", "of": sorted(kept)})
