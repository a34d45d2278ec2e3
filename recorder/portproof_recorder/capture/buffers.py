"""Records what modules keep from step to step, such as running statistics.

Training may never read these again, so a wrong one would first show in the evaluation.
"""

from __future__ import annotations

import torch

from . import arrays
from .names import Named
from .records import Frame, Records


class Buffers:
    def __init__(self, records: Records) -> None:
        self._records = records
        #: The latest call in this step of each module that has buffers.
        self._calls: dict[Named, Frame] = {}

    def called(self, module: torch.nn.Module, frame: Frame) -> None:
        if module._buffers and frame.named is not None:
            self._calls[frame.named] = frame

    def record(self) -> None:
        """At the end of a step."""
        records, calls, self._calls = self._records, self._calls, {}
        for named, frame in calls.items():
            for name, tensor in _saved_buffers(named.reference()):
                sources = [*records.memories.of(tensor).sources_of(tensor), *frame.arguments]
                # Read afresh: some kernels write into a buffer without torch noticing.
                values = records.values(tensor, precise=True)
                where = {"module": records.names.id_of(named), "call": frame.call}
                records.add("state", tensor, values, slot=name, sources=sources, **where)


def _saved_buffers(module: torch.nn.Module | None) -> list[tuple[str, torch.Tensor]]:
    """Those that go into a checkpoint. Counters are left out, since a port may do without them."""
    if module is None:
        return []
    unsaved = getattr(module, "_non_persistent_buffers_set", ())
    return [
        (name, tensor)
        for name, tensor in module._buffers.items()
        if name not in unsaved
        and tensor is not None
        and arrays.is_readable(tensor)
        and tensor.is_floating_point()
    ]
