"""Notes which results outlive the network's call that made them.

A module can hand a result on in any object, leave it in an attribute or turn it into Python's numbers.
So the test is not where the result went, but whether its memory is still in use or its values were read out.
"""

from __future__ import annotations

from .provenance import Memory
from .records import Frame
from .writer import Writer


class Kept:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._made: list[tuple[int, Memory]] = []
        self._read_out: set[int] = set()

    def made(self, record: int, memory: Memory, frame: Frame) -> None:
        if frame.named is not None:
            self._made.append((record, memory))

    def read_out(self, records: list[int]) -> None:
        self._read_out.update(records)

    def record(self) -> None:
        """When a network returns to the script."""
        kept = self._read_out | {record for record, memory in self._made if memory.still_holds(record)}
        self._made, self._read_out = [], set()
        if kept:
            self._writer.add({"kind": "kept", "of": sorted(kept)})
