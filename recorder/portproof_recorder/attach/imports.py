"""Runs code around the import of a module, without importing it."""

from __future__ import annotations

import contextlib
import gc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Iterator


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """A large import makes little garbage, and spends a fifth of its time looking for it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # Makes the new objects old at once, and spares them a collection in each younger generation.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


class _Watcher:
    def __init__(self, name: str, before: Callable[[], None] | None, after: Callable[[Any], None]) -> None:
        self._name = name
        self._before = before
        self._after = after
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def load(self, loader: Any, module: ModuleType) -> None:
        if self._before is not None:
            self._before()
        with _without_collections():
            loader.exec_module(module)
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            self._after(module)


class _Loader:
    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader = loader
        self._watcher = watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._watcher.load(self._loader, module)


def on_import(name: str, *, after: Callable[[Any], None], before: Callable[[], None] | None = None) -> None:
    if name in sys.modules:
        after(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, before, after))
