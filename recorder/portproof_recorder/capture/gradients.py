"""Records the backward pass: each tensor's gradient, and each operation's share of its inputs' gradients.

A gradient is the sum of its consumers' shares, so only the shares tell whose kernel was wrong.
Hooks hold record numbers and never a node, which would keep the graph alive.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable, ContextManager, Tuple

import torch

from . import arrays, probes
from .records import Records

Edge = Tuple[Any, int]

_PORTS = "portproof.ports"
_OWNER = "portproof.owner"


class Port:
    """The place in the autograd graph where one tensor's gradient arrives."""

    def __init__(self, onward: Port | None = None) -> None:
        #: The forward records of that tensor. A mere view has none, and passes its shares onward.
        self.of: list[int] = []
        self.onward = onward
        self.shares: list[int] = []
        self.gradient: int | None = None
        self.step = 0
        self.whole = False
        self.needs_peak = False
        #: The module in which the user's code hooked this gradient.
        self.hooked_in: int | None = None
        self.leaf: weakref.ref[torch.Tensor] | None = None


def edge_of(tensor: torch.Tensor) -> Edge | None:
    return None if tensor.grad_fn is None else (tensor.grad_fn, tensor.output_nr)


class Gradients:
    def __init__(self, records: Records, observing: Callable[[], ContextManager[bool]]) -> None:
        self._records = records
        self._observing = observing
        self._leaves: dict[int, Port] = {}
        self._reached: dict[int, Port] = {}
        self._behind_a_kink = False

    def port(self, tensor: torch.Tensor) -> Port | None:
        edge = edge_of(tensor)
        if edge is None:
            return self._leaf_port(tensor) if tensor.requires_grad else None
        return _port_at(edge)

    def is_unexplained(self, tensor: torch.Tensor) -> bool:
        """Whether a custom function, TorchScript or an extension made this tensor, out of sight."""
        return tensor.grad_fn is not None and self.port(tensor) is None

    def feeders(self, tensor: torch.Tensor) -> list[int | torch.Tensor]:
        """The records and leaves that an unexplained tensor was made from, as autograd knows them."""
        found: list[int | torch.Tensor] = []
        waiting, seen = [tensor.grad_fn], {tensor.grad_fn}
        while waiting:
            for edge in waiting.pop().next_functions:
                port = None if edge[0] is None else self._target(edge)
                if port is not None:
                    port = _owner_of_view(port)
                    leaf = port.leaf() if port.leaf else None
                    found.extend(port.of[-1:] if leaf is None else [leaf])
                elif edge[0] is not None and edge[0] not in seen:
                    seen.add(edge[0])
                    waiting.append(edge[0])
        return found

    def pass_through(self, port: Port | None, view: torch.Tensor) -> None:
        if port is not None and self.is_unexplained(view):
            view.grad_fn.metadata.setdefault(_PORTS, {})[view.output_nr] = Port(port)

    def watch(self, tensor: torch.Tensor, record: int, whole: bool = False) -> Port | None:
        """Has the gradient of `tensor` recorded, as that of `record`."""
        edge = edge_of(tensor)
        if edge is None:
            port = self.port(tensor)
            if port is not None:
                port.of, port.step, port.whole = [record], self._records.step, whole
            return port
        node, number = edge
        port = node.metadata.setdefault(_PORTS, {}).setdefault(number, Port())
        if not port.of:
            port.step = self._records.step
            node.register_prehook(lambda gradients: self._arrived(port, gradients[number]))
        port.of.append(record)
        port.whole |= whole
        return port

    def watch_shares(self, outputs: list[torch.Tensor], record: int, inputs: list[Any]) -> None:
        """Hooks every edge that leaves an operation. `inputs` holds each input's edge, or the leaf."""
        starts = [edge for edge in map(edge_of, outputs) if edge is not None]
        ports = [port for port in map(_port_at, starts) if port is not None]
        shares: dict[Edge, _Share] = {}
        waiting = list({id(node): node for node, _ in starts if _OWNER not in node.metadata}.values())
        inside = {id(node): node for node in waiting}
        while waiting:
            node = waiting.pop()
            leaving = []
            for position, edge in enumerate(node.next_functions):
                if edge[0] is None or id(edge[0]) in inside:
                    continue
                target = self._target(edge)
                if target is None:
                    inside[id(edge[0])] = edge[0]
                    waiting.append(edge[0])
                    continue
                if edge not in shares:
                    slot = _position(edge, inputs) or f"other.{len(shares)}"
                    shares[edge] = _Share(record, slot, ports, target, self._records.step)
                shares[edge].edges += 1
                leaving.append((position, shares[edge]))
            if leaving:
                node.metadata[probes.EXITS] = {position: share.slot for position, share in leaving}
                node.register_hook(lambda gradients, _, leaving=leaving: self._left(leaving, gradients))
        for node in inside.values():
            node.metadata[_OWNER] = ports[0]

    def watch_probe(self, output: torch.Tensor, record: int) -> None:
        number, step = output.output_nr, self._records.step
        output.grad_fn.register_hook(lambda _, incoming: self._probe(record, step, incoming, number))

    def _probe(self, record: int, step: int, incoming: tuple[Any, ...], number: int) -> None:
        if not (step == 0 or self._behind_a_kink) or incoming[number] is None or torch.is_grad_enabled():
            return
        records, node = self._records, torch._C._current_autograd_node()
        with self._observing() as active:
            if active and incoming[number].is_floating_point() and arrays.is_readable(incoming[number]):
                seed = probes.seed_like(incoming[number])
                source = records.add("probe", seed, records.values(seed), of=[record], step=step, peak=1.0)
                given = [seed if at == number else None for at in range(len(incoming))]
                found = list(probes.shares(node, given))
                for slot, share in found:
                    # Where an input is reached twice, how its share is split depends on the device.
                    if [other for other, _ in found].count(slot) == 1 and arrays.is_readable(share):
                        fields = {"of": [record], "slot": f"probe.{slot}", "sources": [source], "step": step}
                        records.add("share", share, records.values(share), **fields)

    def record_leaves(self) -> None:
        """After a backward pass: what it left in each `.grad`."""
        reached, self._reached = self._reached, {}
        self._behind_a_kink = False
        for port in reached.values():
            leaf = port.leaf() if port.leaf else None
            if leaf is not None and leaf.grad is not None and port.of and arrays.is_readable(leaf.grad):
                memory = self._records.memories.of(leaf.grad)
                earlier = memory.sources if memory.gradient else []
                port.shares = sorted({*earlier, *port.shares})
                self._record(port, leaf.grad, leaf=True)
                memory.gradient = isinstance(leaf, torch.nn.Parameter)
            port.shares = []
        self._leaves = {
            key: port for key, port in self._leaves.items() if port.leaf and port.leaf() is not None
        }

    def _leaf_port(self, leaf: torch.Tensor) -> Port:
        port = self._leaves.get(id(leaf))
        if port is None or port.leaf is None or port.leaf() is not leaf:
            port = self._leaves[id(leaf)] = Port()
            port.leaf = weakref.ref(leaf)
        return port

    def _target(self, edge: Edge) -> Port | None:
        node = edge[0]
        if type(node).__name__ == "AccumulateGrad":
            return self._leaf_port(node.variable)
        return _port_at(edge) or node.metadata.get(_OWNER)

    def _arrived(self, port: Port, gradient: torch.Tensor | None) -> None:
        with self._observing() as active:
            port.gradient = None
            if active and gradient is not None and arrays.is_readable(gradient):
                self._deliver(self._record(port, gradient), port.onward)

    def _record(self, port: Port, gradient: torch.Tensor, leaf: bool | None = None) -> int:
        records = self._records
        peak = None
        if port.needs_peak:
            self._behind_a_kink = True
            values = arrays.array(gradient)
            peak = max(float(values.max()), -float(values.min()))
        fields = {"of": list(port.of), "sources": port.shares, "step": port.step, "peak": peak, "leaf": leaf}
        fields["module"] = port.hooked_in
        port.gradient = records.add("gradient", gradient, records.values(gradient, port.whole), **fields)
        port.shares = []
        self._remember(gradient, port.gradient)
        return port.gradient

    def _left(self, leaving: list[tuple[int, _Share]], gradients: tuple[torch.Tensor | None, ...]) -> None:
        with self._observing() as active:
            for position, share in leaving if active else ():
                total = share.add(gradients[position])
                if total is not None and arrays.is_readable(total):
                    values = self._records.values(total, share.target.whole)
                    fields = {"of": [share.record], "slot": share.slot, "step": share.step}
                    record = self._records.add("share", total, values, sources=share.sources(), **fields)
                    self._remember(total, record)
                    self._deliver(record, share.target)

    def _remember(self, gradient: torch.Tensor, record: int) -> None:
        memory = self._records.memories.of(gradient)
        memory.holds(record)
        memory.learned = True

    def _deliver(self, record: int, port: Port | None) -> None:
        if port is not None:
            port = _owner_of_view(port)
            port.shares.append(record)
            if port.leaf is not None:
                self._reached[id(port)] = port


class _Share:
    """One operation's part of one input's gradient, which may leave it along several edges."""

    def __init__(self, record: int, slot: str, outputs: list[Port], target: Port, step: int) -> None:
        self.record = record
        self.slot = slot
        self.outputs = outputs
        self.target = target
        self.step = step
        self.edges = 0
        self._arrived = 0
        self._total: torch.Tensor | None = None

    def add(self, part: torch.Tensor | None) -> torch.Tensor | None:
        """The sum, once every edge has given its part."""
        if part is not None:
            self._total = part.detach() if self._total is None else self._total + part.detach()
        self._arrived += 1
        if self._arrived < self.edges:
            return None
        total, self._total, self._arrived = self._total, None, 0
        return total

    def sources(self) -> list[int]:
        # A write in place through a view routes the gradient round the view's own port.
        lists = ([port.gradient] if port.gradient is not None else port.shares for port in self.outputs)
        return [record for found in lists for record in found]


def _owner_of_view(port: Port) -> Port:
    while not port.of and port.onward is not None:
        port = port.onward
    return port


def _port_at(edge: Edge) -> Port | None:
    port: Port | None = edge[0].metadata.get(_PORTS, {}).get(edge[1])
    return port


def _position(edge: Edge, inputs: list[Any]) -> str | None:
    leaf = edge[0].variable if type(edge[0]).__name__ == "AccumulateGrad" else None
    for position, given in enumerate(inputs):
        if given[0] is edge[0] and given[1] == edge[1] if isinstance(given, tuple) else given is leaf:
            return str(position)
    return None
