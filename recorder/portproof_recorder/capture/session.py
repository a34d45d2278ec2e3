"""Follows one process: its module calls, torch calls, backward passes and optimizer steps."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from typing import Any, Callable, Iterator

import torch
from torch.overrides import TorchFunctionMode

from .. import ranks, scope
from . import arrays, functions, names, updates
from .buffers import Buffers
from .forward import Forward
from .gradients import Gradients
from .records import Frame, Records
from .steps import Steps
from .weights import Weight, Weights
from .writer import Writer

_is_exporting = getattr(getattr(torch, "compiler", None), "is_exporting", bool)


def _is_tracing() -> bool:
    """A trace or an export is not the model at work, and would take the recorder's calls into its graph."""
    return bool(torch._C._get_tracing_state() or _is_exporting())


class _Thread(threading.local):
    def __init__(self) -> None:
        self.frames = [Frame(None, 0)]
        #: Whether the function mode is on this thread's stack. Torch takes it off inside a call.
        self.has_mode = False
        self.phase = "forward"
        #: The mode that stays on until the thread ends.
        self.lasting: _Mode | None = None


class _Mode(TorchFunctionMode):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._session.call_function(func, args, kwargs or {})


class Session:
    def __init__(
        self, folder: str | os.PathLike[str], request: dict[str, Any], on_step: Callable[..., None]
    ) -> None:
        self._folder, self._request, self._on_step = folder, request, on_step
        self._native = bool(request.get("settings", {}).get("native"))
        self._steps = Steps(request.get("plan", {}).get("step_unit", "auto"))
        self._thread = _Thread()
        self._closed = False
        self.modules_built = 0
        self.begin_process()
        self._follow_thread()

    def _follow_thread(self) -> None:
        """From now on. A thread that only prepares data is left alone: it races the model's steps."""
        thread = self._thread
        if not self._native and thread.lasting is None:
            thread.lasting, thread.has_mode = _Mode(self), True
            thread.lasting.__enter__()

    def _follow_if_free(self) -> None:
        # Above another mode, ours would be taken off in its place.
        if not self._backward_depth and torch.overrides._get_current_function_mode() is None:
            self._follow_thread()

    def thread_ended(self) -> None:
        lasting = self._thread.lasting
        if lasting is not None and torch.overrides._get_current_function_mode() is lasting:
            lasting.__exit__(None, None, None)

    def begin_process(self) -> None:
        """Also called after a fork: the child must not write what its parent saw."""
        self._lock = threading.RLock()
        self._writer = Writer(self._folder)
        self._records = Records(self._writer, self._request.get("plan", {}).get("full_tensors", ()))
        self._weights = Weights(self._records, bool(self._request.get("perturb")))
        self._buffers = Buffers(self._records)
        self._gradients = Gradients(self._records, self._observing)
        self._forward = Forward(self._records, self._weights, self._gradients)
        self._calls: collections.Counter[int] = collections.Counter()
        self._work: collections.Counter[str] = collections.Counter()
        self._loss: float | None = None
        self._called_at = 0
        self._backward_depth = 0

    def running_module(self) -> names.Named | None:
        return self._thread.frames[-1].named

    def trained_weight(self, tensor: torch.Tensor) -> Weight | None:
        with self._lock:
            return self._weights.trained(tensor)

    def note_wrong_call(self, module: names.Named | None, fields: dict[str, Any]) -> None:
        with self._lock:
            if not self._closed:
                step = self._weights.trained_at if "weight" in fields else self._records.step
                where = {"module": self._records.names.id_of(module), "step": step}
                self._writer.add({"kind": "wrong_call", **where, **fields})

    def close(self) -> None:
        with self._observing() as active:
            if active and not self._native:
                self._weights.record_changes()
        if self._is_active() and self._steps.is_open:
            self._end_step()
        with self._lock:
            if not self._closed:
                self._closed = True
                self._write_progress("end")
                self._writer.close()

    def _is_active(self) -> bool:
        return not (self._closed or scope.is_own_work() or ranks.is_loader_worker() or _is_tracing())

    @contextlib.contextmanager
    def _observing(self) -> Iterator[bool]:
        """Runs capture's own work. If that fails, the recording says so and the user's run goes on."""
        if not self._is_active():
            yield False
            return
        with self._lock, scope.own_work(), torch._C.DisableTorchFunction(), arrays.quiet_arithmetic():
            try:
                yield True
            except OSError:
                raise
            except Exception as error:
                self._records.note("unreadable", f"{type(error).__name__}: {error}".splitlines()[0][:200])

    def _write_progress(self, kind: str) -> None:
        work, self._work = self._work, collections.Counter()
        line = {"kind": kind, "step": self._records.step, "loss": self._loss, "work": dict(work)}
        self._writer.add({**line, "optimizer": self._steps.has_optimizer, "modules": self.modules_built})

    def _end_step(self) -> None:
        loss = self._loss
        with self._observing():
            if not self._native:
                self._weights.record_changes()
                self._buffers.record()
        with self._lock:
            self._write_progress("step")
            self._writer.end_step()
            self._records.next_step()
            self._steps.ended()
            self._calls.clear()
            self._loss = None
        self._on_step(self._records.step, loss)

    def call_function(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        thread = self._thread
        function = None if func is scope.passed_on.operator else functions.identify(func)
        thread.has_mode = False
        try:
            if function is None or thread.phase == "optimizer" or not self._is_active():
                return func(*args, **kwargs)
            if function.name == functions.SET_DATA:
                with self._observing():
                    self._weights.before_rebinding(*args)
                return func(*args, **kwargs)
            if function.name != "data" and not function.in_place and self._steps.ends_before_operation(args):
                self._end_step()
            earlier = None
            is_write = function.in_place or "out" in kwargs or kwargs.get("inplace")
            if is_write:
                with self._observing() as active:
                    earlier = active and self._forward.before(function, args, kwargs, thread.frames[-1])
            widens = self._request.get("widen") and not is_write and function.name in functions.WIDENED
            result = functions.in_float64(func, args, kwargs) if widens else func(*args, **kwargs)
            with self._observing() as active:
                if active:
                    self._forward.after(function, (args, kwargs), result, thread.frames[-1], earlier)
            return result
        finally:
            thread.has_mode = True

    def call_module(self, call: Callable[..., Any], module: torch.nn.Module, args: Any, kwargs: Any) -> Any:
        if not self._is_active() or names.is_wrapper(module):
            return call(module, *args, **kwargs)
        frames = self._thread.frames
        is_top = len(frames) == 1 and not self._backward_depth
        with self._lock:
            named = self._records.names.of(module)
        if is_top and self._thread.lasting is None and next(module.parameters(), None) is not None:
            self._follow_if_free()
        if is_top and self._steps.ends_before_call(module, named):
            self._end_step()
        frame = self._enter(module, named, {**dict(enumerate(args)), **kwargs})
        frames.append(frame)
        try:
            with self._mode():
                result = call(module, *args, **kwargs)
        finally:
            frames.pop()
        with self._observing() as active:
            if active:
                self._count_work(module, result)
            if active and not self._native:
                self._forward.leave(module, frame, result, is_top)
        if is_top and self._is_active() and self._steps.ends_after_call(module, named):
            self._end_step()
        return result

    def _enter(self, module: torch.nn.Module, named: names.Named, arguments: Any) -> Frame:
        frame = Frame(named, self._calls[id(named)])
        self._calls[id(named)] += 1
        self._called_at = self._records.step
        with self._observing() as active:
            self._writer.has_model_work |= active
            if active and not self._native:
                self._forward.enter(module, frame, self._thread.frames[-1], arguments)
                self._buffers.called(module, frame)
        return frame

    @contextlib.contextmanager
    def _mode(self) -> Iterator[None]:
        """Sees torch calls on other threads too, and in a forward pass that is repeated during backward."""
        thread = self._thread
        if thread.has_mode or self._native:
            yield
            return
        thread.has_mode = True
        try:
            with _Mode(self):
                yield
        finally:
            thread.has_mode = False

    def _count_work(self, module: torch.nn.Module, result: Any) -> None:
        """Where, and in what dtype, modules with weights really computed."""
        if module._parameters or self._native and not module._modules:
            for tensor in functions.tensors_in(result):
                self._work[f"{tensor.device.type} {arrays.dtype_name(tensor.dtype)}"] += tensor.numel()

    def call_transform(self, transformed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = transformed(*args, **kwargs)
        with self._observing() as active:
            if active and not self._native:
                self._forward.transformed((args, kwargs), result, self._thread.frames[-1])
        return result

    def call_backward(self, backward: Callable[..., Any], roots: Any, args: Any, kwargs: Any) -> Any:
        if self._backward_depth or not self._is_active():
            return backward(roots, *args, **kwargs)
        step = self._called_at if self._steps.counts_calls and self._steps.has_model else self._records.step
        with self._observing():
            self._writer.has_model_work = True
            for root in filter(arrays.is_readable, functions.tensors_in(roots)):
                self._note_loss(root, step)
        self._backward_depth += 1
        try:
            result = backward(roots, *args, **kwargs)
        finally:
            self._backward_depth -= 1
        self._follow_if_free()
        with self._observing():
            self._weights.trained_at = step
            self._steps.backward_ran()
            self._gradients.record_leaves()
        return result

    def _note_loss(self, root: torch.Tensor, step: int) -> None:
        if root.numel() == 1 and root.is_floating_point():
            value = float(arrays.flat(root)[0]) / getattr(root, "_portproof_scale", 1.0)
            self._loss = (self._loss or 0.0) + value
            self._writer.add({"kind": "objective", "step": step, "value": value})
        if self._native:
            self._work[f"{root.device.type} {arrays.dtype_name(root.dtype)}"] += 1
        else:
            self._forward.loss(root, self._thread.frames[-1], step)

    def optimizer_made(self, optimizer: torch.optim.Optimizer) -> None:
        if self._is_active():
            self._steps.optimizer_made(optimizer)

    def call_step(
        self, step: Callable[..., Any], optimizer: torch.optim.Optimizer, args: Any, kwargs: Any
    ) -> Any:
        thread = self._thread
        if thread.phase == "optimizer" or not self._is_active():
            return step(optimizer, *args, **kwargs)
        self._writer.has_model_work = True
        update = updates.Step(optimizer, self._records, self._weights)
        if args and callable(args[0]):
            args = (self._around_closure(args[0], update), *args[1:])
        elif callable(kwargs.get("closure")):
            kwargs = {**kwargs, "closure": self._around_closure(kwargs["closure"], update)}
        else:
            self._observe(update.prepare)
        thread.phase = "optimizer"
        try:
            result = step(optimizer, *args, **kwargs)
        finally:
            thread.phase = "forward"
        self._observe(update.finish)
        if self._is_active() and self._steps.ends_with_update(optimizer):
            self._end_step()
        return result

    def _around_closure(self, closure: Callable[[], Any], update: updates.Step) -> Callable[[], Any]:
        def observed() -> Any:
            self._observe(update.finish)
            self._thread.phase = "forward"
            try:
                return closure()
            finally:
                self._thread.phase = "optimizer"
                self._observe(update.prepare)

        return observed

    def _observe(self, action: Callable[[], None]) -> None:
        with self._observing() as active:
            if active and not self._native:
                action()
