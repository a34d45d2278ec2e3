"""Records the forward pass as a graph: operations, module arguments and outputs, and what fed each."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import torch

from . import arrays, conditioning, functions, names, probes, provenance, summary
from .functions import Function
from .gradients import Gradients, Port, edge_of
from .kept import Kept
from .records import Frame, Records
from .weights import Weights

_MOST_OUTPUTS = 64
#: Their layers hand a mask on as booleans in one release of torch, and as floats in another.
_MASK_PASSERS = ("torch.nn.modules.transformer",)
_PICKS = ("max", "min", "topk", "sort", "median", "kthvalue")


class Operands(NamedTuple):
    """What an operation reads. A write in place needs this taken before it runs."""

    tensors: list[torch.Tensor]
    sources: list[int | None]
    edges: list[Any]
    learned: bool


class Forward:
    def __init__(self, records: Records, weights: Weights, gradients: Gradients) -> None:
        self._records = records
        self._memory = records.memories.of
        self._weights = weights
        self._gradients = gradients
        self._kept = Kept(records.writer)
        self._escaped: list[int] = []
        #: What a network last returned to the script.
        self._returned: list[int] = []

    def enter(self, module: torch.nn.Module, frame: Frame, caller: Frame, arguments: Any) -> None:
        for name, tensor in names.own_weights(module):
            if arrays.is_readable(tensor) and frame.named is not None:
                self._use_weight(tensor, (frame.named, name))
        if caller.named is not None and type(caller.named.reference()).__module__ in _MASK_PASSERS:
            arguments = {key: value for key, value in arguments.items() if not str(key).endswith("mask")}
        fields = {"caller": self._records.names.id_of(caller.named), "training": module.training}
        frame.arguments = self._boundary("argument", arguments, frame, caller, fields)

    def leave(self, module: torch.nn.Module, frame: Frame, result: Any, outermost: bool) -> None:
        fields = {"training": module.training, "outermost": outermost or None}
        made = self._boundary("output", result, frame, frame, fields)
        if outermost:
            made = made or self._boundary("output", functions.opened(result), frame, frame, fields)
            self._returned = made[:4] or self._returned
            self._kept.record()

    def loss(self, tensor: torch.Tensor, frame: Frame, step: int) -> None:
        sources = [self.source(tensor, frame)]
        where = self._records.where(frame)
        self._records.add("loss", tensor, self._records.values(tensor), sources=sources, step=step, **where)

    def transformed(self, arguments: Any, result: Any, frame: Frame) -> None:
        """Tensors cannot be read inside a `torch.func` transform, so it counts as one operation."""
        made = [t for t in functions.tensors_in(result) if arrays.is_readable(t) and t.is_floating_point()]
        if not made:
            return
        given = [self.source(tensor, frame) for tensor in functions.tensors_in(arguments)]
        sources = [source for source in given if source is not None] + self._weights.latest()
        for tensor in made:
            memory = self._memory(tensor)
            if memory.record_of(tensor) is None and not self._weights.is_weight(tensor):
                memory.sources, memory.learned = sources, True
                self._adopt(tensor, frame, "transform")

    def _use_weight(self, tensor: torch.Tensor, owner: tuple[names.Named, str]) -> None:
        if isinstance(tensor, torch.nn.Parameter):
            self._weights.register(tensor, owner)
            self.source(tensor, Frame(owner[0], 0))
        elif tensor.grad_fn is None and not self._memory(tensor).learned:
            # A buffer is a weight at first. What operations write into it later is their result.
            records, memory = self._records, self._memory(tensor)
            fields = {"module": records.names.id_of(owner[0]), "slot": owner[1], "buffer": True}
            sources = list(memory.sources_of(tensor))
            memory.holds(records.add("weight", tensor, records.values(tensor), sources=sources, **fields))
            memory.learned = True

    def _boundary(
        self, kind: str, value: Any, frame: Frame, maker: Frame, fields: dict[str, Any]
    ) -> list[int]:
        records, made = self._records, []
        whole = records.is_kept_whole(frame.named)
        for slot, tensor in list(functions.labelled_tensors(value))[:_MOST_OUTPUTS]:
            if not arrays.is_readable(tensor) or not records.afford("boundaries"):
                continue
            memory = self._memory(tensor)
            if memory.blank and kind == "argument" and maker.named is not None:
                continue
            sources = [self.source(tensor, maker)]
            where = records.where(frame)
            values = records.values(tensor, whole)
            made.append(records.add(kind, tensor, values, slot=slot, sources=sources, **where, **fields))
            if not self._weights.is_weight(tensor):
                memory.regions[provenance.region(tensor)] = made[-1]
                self._gradients.watch(tensor, made[-1], whole)
        return made

    def source(self, tensor: torch.Tensor, frame: Frame) -> int | None:
        """The record that holds a tensor's values, made now if there is none."""
        if not arrays.is_readable(tensor):
            return None
        if self._weights.is_weight(tensor):
            record = self._weights.current(tensor)
            self._gradients.watch(
                tensor, record, self._records.is_kept_whole(self._weights.register(tensor).named)
            )
            return record
        self._notice_refill(tensor, frame)
        known = self._memory(tensor).record_of(tensor)
        if known is None or self._gradients.is_unexplained(tensor):
            return self._adopt(tensor, frame)
        if tensor.requires_grad and tensor.grad_fn is None:
            self._gradients.watch(tensor, known)
        return known

    def _notice_refill(self, tensor: torch.Tensor, frame: Frame) -> bool:
        """Extensions are often handed zeros to write into.

        One that the script calls is taken to work on the model's latest result.
        """
        memory = self._memory(tensor)
        if memory.filling is None or not (arrays.flat(tensor) != memory.filling).any():
            return False
        memory.derives_from([*memory.sources, *(self._returned if frame.named is None else ())])
        memory.stored.clear()
        return True

    def _adopt(self, tensor: torch.Tensor, frame: Frame, op: str = "unseen") -> int:
        """Records a tensor that came from outside torch, or from work that could not be seen."""
        records, memory = self._records, self._memory(tensor)
        sources, unexplained = memory.sources_of(tensor), self._gradients.is_unexplained(tensor)
        if unexplained and frame.named is None:
            # In a module, its weights and arguments are known already.
            feeders = self._gradients.feeders(tensor)[:_MOST_OUTPUTS]
            fed = (it if isinstance(it, int) else self.source(it, frame) for it in feeders)
            sources, memory.learned = [*sources, *(it for it in fed if it is not None)], True
        fields = records.where(frame)
        if sources or unexplained or frame.named is not None:
            kind = "operation"
            fields.update(op=op, sources=[*sources, *frame.arguments], loose=True)
        else:
            kind = "input"
            fields.update(sources=self._escaped)
        record = records.add(kind, tensor, records.values(tensor), **fields)
        if provenance.fills_storage(tensor) and not memory.blank:
            memory.holds(record)
        memory.regions[provenance.region(tensor)] = record
        self._gradients.watch(tensor, record)
        if unexplained:
            self._gradients.watch_shares([tensor], record, [])
        return record

    def before(self, function: Function, args: Any, kwargs: dict[str, Any], frame: Frame) -> Any:
        """What `after` must know of the time before the call."""
        if function.name in functions.MOVES:
            return self._gradients.port(args[0]) if function.in_place else None
        written = _written(function, args, kwargs)
        if not written or function.name in functions.UNINITIALISED:
            return None
        inputs = _inputs(function, args, kwargs)
        if self._weights.trained_at is not None:
            self._weights.before_write(written, inputs[len(written) :] if "foreach" in function.name else [])
        return self._operands(inputs, frame) if self._is_recorded(function, inputs, written, frame) else None

    def after(
        self, function: Function, call: tuple[Any, Any], result: Any, frame: Frame, earlier: Any
    ) -> None:
        (args, kwargs), name = call, function.name
        if name in functions.ESCAPES:
            self._escape(args[0], name, frame)
            return
        if name == "register_hook":
            port = self._gradients.port(args[0])
            if port is not None:
                port.hooked_in = self._records.names.id_of(frame.named)
            return
        written = _written(function, args, kwargs)
        outputs = [tensor for tensor in written or functions.tensors_in(result) if arrays.is_readable(tensor)]
        if not outputs:
            return
        inputs = _inputs(function, args, kwargs)
        if name in functions.UNINITIALISED and not (name == "new" and args[1:] and isinstance(args[1], list)):
            self._memory(outputs[0]).derives_from([])
            self._memory(outputs[0]).blank = True
            return
        if name in functions.MOVES and inputs:
            inputs, written = inputs[:1], []
            if not _loses_digits(inputs[0], outputs[0]):
                self._move(name, inputs[0], outputs[0], frame, earlier)
                return
            function = Function("cast", False)
        for tensor in written:
            self._weights.written(tensor)
        if not written and self._is_recorded(function, inputs, [], frame):
            earlier = self._operands(inputs, frame)
        if isinstance(earlier, Operands) and len(outputs) <= _MOST_OUTPUTS:
            self._record(
                conditioning.Call(function.name, args, kwargs, inputs, outputs), earlier, frame, bool(written)
            )
        else:
            self._pass_over(function, inputs, outputs, bool(written))

    def _escape(self, tensor: torch.Tensor, name: str, frame: Frame) -> None:
        memory = self._memory(tensor)
        is_read_out = frame.named is not None and name not in functions.HANDLES
        if arrays.is_readable(tensor) and not self._weights.is_weight(tensor):
            if (is_read_out or frame.named is None) and self._notice_refill(tensor, frame):
                # No torch call may ever see this result.
                self.source(tensor, frame)
            if is_read_out:
                self._kept.read_out(memory.sources_of(tensor))
        memory.exposed |= name not in ("item", "tolist")
        if memory.learned:
            self._escaped = [*self._escaped, *memory.sources_of(tensor)][-4:]

    def _move(
        self, name: str, tensor: torch.Tensor, moved: torch.Tensor, frame: Frame, port: Port | None
    ) -> None:
        old, new = self._memory(tensor), self._memory(moved)
        is_weight = self._weights.is_weight(tensor)
        in_use = frame.named is not None or moved.grad_fn is not None
        # An input is recorded before its transfer, so that a bad copy is not mistaken for other data.
        is_new_input = name in ("to", "cuda") and not (old.sources or old.blank or is_weight)
        if (
            (is_weight and in_use)
            or is_new_input
            or (port is None and self._gradients.is_unexplained(tensor))
        ):
            self.source(tensor, frame)
        old.parameter |= is_weight
        if is_weight and name in ("data", "detach"):
            new.owner, new.parameter = weakref.ref(tensor), True
        record = old.record_of(tensor)
        if new is not old:
            new.derives_from(old.sources)
            if record is not None:
                new.holds(record)
                self._kept.made(record, new, frame)
            new.blank, new.learned, new.gradient = old.blank, old.learned, old.gradient
            new.filling = old.filling if moved.dtype == tensor.dtype else None
        elif record is not None and old.regions:
            new.regions[provenance.region(moved)] = record
            if not is_weight:
                self._kept.made(record, new, frame, moved)
        self._gradients.pass_through(port or self._gradients.port(tensor), moved)

    def _is_recorded(
        self, function: Function, inputs: list[torch.Tensor], written: list[torch.Tensor], frame: Frame
    ) -> bool:
        name = function.name
        if name.startswith(("foreach", "amp_", "fused_")):
            return False
        if any(self._weights.is_weight(tensor) or self._memory(tensor).parameter for tensor in written):
            return False
        memories = [self._memory(tensor) for tensor in inputs if arrays.is_readable(tensor)]
        if memories and memories[0].blank and (written or name in functions.SLICES):
            return False
        if frame.named is not None or (torch.is_grad_enabled() and any(t.requires_grad for t in inputs)):
            return self._records.afford("operations")
        if any(memory.gradient for memory in memories):
            return False
        if (
            name in functions.SLICES
            and memories
            and (self._weights.is_weight(inputs[0]) or memories[0].parameter)
        ):
            return False
        # Picking a sample would summarise the whole data set, and DataLoader workers do it unseen anyway.
        if name == "getitem" and memories and not memories[0].sources and not memories[0].regions:
            return False
        return self._records.afford(
            "operations" if any(memory.learned for memory in memories) else "preparation"
        )

    def _operands(self, inputs: list[torch.Tensor], frame: Frame) -> Operands:
        sources = [self.source(tensor, frame) for tensor in inputs]
        learned = any(
            self._memory(t).learned or t.requires_grad for t, s in zip(inputs, sources) if s is not None
        )
        return Operands(inputs, sources, [edge_of(tensor) or tensor for tensor in inputs], learned)

    def _pass_over(
        self, function: Function, inputs: list[torch.Tensor], outputs: list[torch.Tensor], written: bool
    ) -> None:
        """Keeps track of where an unrecorded result came from."""
        self._records.new_draws()
        inputs = [tensor for tensor in inputs if arrays.is_readable(tensor)]
        pairwise = function.name.startswith("foreach") and len(inputs) % len(outputs) == 0
        for number, output in enumerate(outputs):
            read = [(self._memory(t), t) for t in (inputs[number :: len(outputs)] if pairwise else inputs)]
            memory = self._memory(output)
            if not written and any(memory is known for known, _ in read):
                memory.parameter |= self._weights.is_weight(inputs[0])
                continue
            sources = [source for known, tensor in read for source in known.sources_of(tensor)]
            is_whole = provenance.fills_storage(output)
            memory.derives_from(sources if is_whole else [*memory.sources, *sources])
            memory.learned |= any(known.learned for known, _ in read)
            memory.gradient |= not memory.parameter and any(known.gradient for known, _ in read)
            memory.blank &= not (is_whole and function.name in functions.OVERWRITES)

    def _record(self, call: conditioning.Call, operands: Operands, frame: Frame, written: bool) -> None:
        records = self._records
        fields = {**records.where(frame), "op": call.name, "sources": operands.sources}
        fields.update(constants=functions.constants((call.args, call.kwargs)), draws=records.new_draws())
        if not written:
            fields.update(conditioning.measure(call))
        made = []
        for number, output in enumerate([*call.outputs, *_running_statistics(call)]):
            memory = self._memory(output)
            if number >= len(call.outputs):
                memory.written()
                fields["op"] = "running_statistic"
            is_view = not written and any(memory is self._memory(tensor) for tensor in operands.tensors)
            made.append(records.add("operation", output, records.values(output), slot=str(number), **fields))
            if not operands.sources:
                # An extension may fill a fresh tensor without torch noticing.
                memory.stored.clear()
            if (written and provenance.fills_storage(output)) or not (written or is_view):
                memory.holds(made[-1])
                memory.gradient = False
                memory.filling = _filling(call.name, output)
            elif written:
                memory.derives_from([*memory.sources, *memory.regions.values(), made[-1]])
            memory.regions[provenance.region(output)] = made[-1]
            memory.learned |= operands.learned
            self._kept.made(made[-1], memory, frame, output if is_view else None)
        self._watch(call, operands, made, frame)

    def _watch(self, call: conditioning.Call, operands: Operands, made: list[int], frame: Frame) -> None:
        records = self._records
        if not torch.is_grad_enabled():
            return
        fresh = [output for output in call.outputs if self._gradients.is_unexplained(output)]
        ports = [self._gradients.watch(output, record) for output, record in zip(call.outputs, made)]
        if not fresh:
            return
        self._gradients.watch_shares(fresh, made[0], operands.edges)
        if records.step < probes.STEPS and len(fresh) == 1 and probes.applies_to(call.name):
            self._gradients.watch_probe(fresh[0], made[0])
        inner = conditioning.log_probabilities(call)
        if inner is not None:
            fields = {**records.where(frame), "op": "log_softmax", "sources": operands.sources[:1]}
            records.add("operation", inner, records.values(inner), slot="inner", **fields)
        taken = conditioning.branch(call)
        if ports[0] is not None:
            ports[0].needs_peak = taken is not None or call.name in _PICKS or "max_pool" in call.name
        if taken is not None:
            values = records.writer.store(
                summary.of_values(taken, min(records.writer.detail(), summary.PLAIN))
            )
            dtype = arrays.dtype_name(taken.dtype)
            records.add_line("branch", of=[made[0]], shape=[len(taken)], dtype=dtype, **values)


def _written(function: Function, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    if kwargs.get("out") is not None:
        return functions.tensors_in(kwargs["out"])
    if function.in_place or kwargs.get("inplace"):
        return functions.tensors_in(args[0] if args else list(kwargs.values())[:1])
    return []


def _inputs(function: Function, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    inputs = functions.tensors_in((args, [value for key, value in kwargs.items() if key != "out"]))
    if function.name in functions.LIKE:
        return []
    if function.in_place and function.name in functions.OVERWRITES:
        return inputs[len(_written(function, args, kwargs)) :]
    return inputs


def _filling(name: str, output: torch.Tensor) -> Any:
    if name not in functions.FILLS or output.layout != torch.strided or output.is_complex():
        return None
    value = arrays.flat(output.detach().reshape(-1)[:1])[0]
    return value if value == value else None


def _loses_digits(tensor: torch.Tensor, moved: torch.Tensor) -> bool:
    if not tensor.is_floating_point() or isinstance(tensor, torch.nn.Parameter) or moved.is_complex():
        return False
    return not moved.is_floating_point() or moved.element_size() < min(4, tensor.element_size())


def _running_statistics(call: conditioning.Call) -> list[torch.Tensor]:
    if call.name != "batch_norm" or not call.kwargs.get("training"):
        return []
    found = (call.argument(1, "running_mean"), call.argument(2, "running_var"))
    return [tensor for tensor in found if tensor is not None]
