"""Gives the user's results back after a run, and takes checksums of what it read and wrote."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import mmap
import os
import re
import shutil
import time
from typing import Any, Iterator

from ..journal import FOLDER, Entry, Journal, resolve
from ..protocol import Problem
from ..scope import is_inside, shown_path
from . import generated
from .ledger import Ledger
from .spares import Spares

_NAMED_CHECKPOINT = re.compile(
    r"(ckpt|checkpoint|last|latest|best|snapshot|model|optim|epoch|state)[^/]*\.(pt|pth|tar|bin|pkl|h5|npz)$"
    r"|\.(ckpt|safetensors)$|/(ckpt|checkpoint)[^/.]*$"
)
_CHECKPOINT = re.compile(_NAMED_CHECKPOINT.pattern + r"|\.(pt|pth|pth\.tar)$")
# An archive whose first member is the pickle, the older format's magic number, or a safetensors header.
_SAVED_TENSORS = re.compile(rb"PK\x03\x04.*/data\.pkl|\x80.\x8a\nl\xfc\x9cF|.{4}\0{4}\{\"", re.DOTALL)
_DOWNLOADS = re.compile(r"\.?(data(sets?)?|cache|downloads?|pretrained|weights)(/|$)", re.IGNORECASE)
_SHELL_REDIRECTION = re.compile(r"""(?<![-=<])>>?\s*(?:"([^"]+)"|'([^']+)'|([^\s;&|()<>]+))""")
_MOST_FILES = 20_000
_MOST_LISTED = 1000
_HASH_SECONDS = 120
_HASH_SECONDS_WHEN_CANCELLED = 1


class Results:
    def __init__(self, request: dict[str, Any], work: str) -> None:
        self._project: str = request["project"]
        self._out: str = request["out"]
        self._plan = request["plan"]
        self._is_native: bool = request["settings"]["native"]
        folder = os.path.join(self._project if os.access(self._project, os.W_OK) else self._out, FOLDER)
        ignored = [self._out, work, *map(os.path.realpath, request.get("ignored", ()))]
        self.settings = {"folder": folder, "project": self._project, "ignored": ignored}
        self._journal = Journal(folder, self._project, ignored)
        self._lock = os.open(self._project, os.O_RDONLY)
        self._before: dict[str, tuple[int, int]] = {}
        self._spares = Spares(self._project, os.path.join(work, "spares"))
        self.checkpoints: list[str] = []

    def _shown(self, path: str) -> str:
        return shown_path(path, self._project)

    def _is_alone(self) -> bool:
        """Runs at the same time in one project share a journal, and the last to leave undoes it."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            # Some cluster file systems have no locks.
            pass
        return True

    def prepare(self) -> list[str]:
        """Gives what the user should be told before the command starts."""
        told = []
        if self._is_alone() and os.path.isdir(self._journal.folder):
            told += self._recover()
        with contextlib.suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        self._before = self._survey()
        data = [resolve(os.path.join(self._project, item)) for item in self._plan["data"]]
        results = [path for path in self._before if not any(is_inside(path, d) for d in data)]
        self.checkpoints = list(filter(_CHECKPOINT.search, results))
        self._spares.take({p: self._before[p][0] for p in results if not _DOWNLOADS.match(self._shown(p))})
        if self.checkpoints:
            told.append(
                f"The project holds what may be saved results: {self._some(self.checkpoints)}. If the script "
                "resumes from one, so will this test. Any that it overwrites are put back afterwards."
            )
        return told + self._protect_redirections()

    def keep_alive(self) -> None:
        """The folder's time says until when changes to the project may have been this run's."""
        with contextlib.suppress(OSError):
            os.utime(self._journal.folder)

    def _some(self, paths: list[str]) -> str:
        more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
        return ", ".join(map(self._shown, sorted(paths)[:3])) + more

    def _protect_redirections(self) -> list[str]:
        """The shell opens the file after `>` itself, so those are put aside before it starts."""
        command = self._plan["command"]
        scripts = [
            word for before, word in zip(command, command[1:]) if before == "-c" and "sh" in command[0]
        ]
        for word in command:
            if word.endswith((".sh", ".bash", ".slurm", ".sbatch")):
                with contextlib.suppress(OSError), open(os.path.join(self._project, word), "rb") as file:
                    scripts.append(re.sub(r"(?m)^\s*#.*", "", os.fsdecode(file.read())))
        targets = {"".join(found) for script in scripts for found in _SHELL_REDIRECTION.findall(script)}
        unknown = sorted(target for target in targets if "$" in target or "`" in target)
        for target in targets.difference(unknown):
            path = os.path.join(self._project, os.path.expanduser(target))
            self._journal.before_write(resolve(path), truncates=False)
        return [
            f"The shell writes to {target}. A file that is there already will not be put back."
            for target in unknown
        ]

    def _survey(self) -> dict[str, tuple[int, int]]:
        found = {}
        for path in itertools.islice(self._files_under(self._project), _MOST_FILES):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                found[path] = (status.st_size, status.st_mtime_ns)
        return found

    def _files_under(self, top: str) -> Iterator[str]:
        """Shallow files first, so that a limit cuts off a data set and not the results beside it."""
        if os.path.isfile(top):
            yield top
        level = [top]
        while level:
            below = []
            for folder in level:
                with contextlib.suppress(OSError):
                    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                        if not entry.is_dir(follow_symlinks=False):
                            if entry.is_file(follow_symlinks=False) and self._journal.covers(entry.path):
                                yield entry.path
                        elif not entry.name.startswith(".") and self._journal.covers(entry.path):
                            below.append(entry.path)
            level = below

    def _recover(self) -> list[str]:
        """Undoes a run whose launcher was killed, except where someone has changed a file since."""
        ended = os.stat(self._journal.folder).st_mtime + 2
        entries = self._journal.entries()
        changed_since = [
            entry
            for entry in entries
            if any(os.stat(path).st_mtime > ended for path in self._files_under(entry.path))
        ]
        # Only the project is this folder's business: it may have come with a copy from someone else.
        ours = [entry for entry in entries if is_inside(resolve(entry.path), self._project)]
        undone = [entry for entry in ours if entry not in changed_since]
        restored = self._undo(undone, downloaded=True)
        told = [f"Put back after an earlier run that was killed: {self._some(restored)}."] if restored else []
        left = [entry for entry in entries if entry not in undone and os.path.lexists(entry.original)]
        for entry in left:
            name = f"{os.path.basename(entry.path)}.before-portproof-{int(ended)}"
            shutil.move(entry.original, os.path.join(self._project, name))
            told.append(
                f"A killed run had overwritten {self._shown(entry.path)}. The original is now {name}."
            )
        shutil.rmtree(self._journal.folder)
        return told

    def _undo(self, entries: list[Entry], *, downloaded: bool) -> list[str]:
        restored = []
        for entry in entries:
            if entry.kind == "folder":
                if os.path.isfile(entry.path):
                    self._set_aside(entry.path)
                os.makedirs(entry.path, exist_ok=True)
            elif entry.kind == "file" and os.path.lexists(entry.original):
                if _is_untouched(entry):
                    continue
                self._set_aside(entry.path)
                os.makedirs(os.path.dirname(entry.path), exist_ok=True)
                shutil.move(entry.original, entry.path)
                restored.append(entry.path)
            elif entry.kind == "new" and self._would_mislead(entry.path, downloaded):
                self._set_aside(entry.path)
        return restored

    def _would_mislead(self, path: str, downloaded: bool) -> bool:
        """Whether a later run, a test or a real one, might resume from this new file or folder."""
        if is_inside(path, self._project):
            is_plain_file = os.path.isfile(path) and not os.path.islink(path) and not _is_checkpoint(path)
            return not is_plain_file and not (downloaded and _DOWNLOADS.match(self._shown(path)))
        is_download = downloaded and any(_DOWNLOADS.match(part) for part in path.split(os.sep))
        return not is_download and any(_NAMED_CHECKPOINT.search(file) for file in self._files_under(path))

    def _set_aside(self, path: str) -> None:
        if not os.path.lexists(path):
            return
        inside = is_inside(path, self._project)
        relative = (
            self._shown(path) if inside else os.path.join("_elsewhere", self._shown(path).lstrip(os.sep))
        )
        destination = os.path.join(self._out, "written", relative)
        while os.path.lexists(destination):
            destination += "_"
        try:
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            shutil.move(path, destination)
        except OSError:
            # With no room for the test's output, the user's original still has to come back.
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)

    def finish(self, ledger: Ledger, *, cancelled: bool) -> None:
        deadline = time.monotonic() + (_HASH_SECONDS_WHEN_CANCELLED if cancelled else _HASH_SECONDS)
        entries = [entry for entry in self._journal.entries() if not _is_untouched(entry)]
        seen = {path for entry in entries if entry.kind != "folder" for path in self._files_under(entry.path)}
        unseen = {path for path, state in self._survey().items() if self._before.get(path) != state} - seen
        written = sorted(seen | unseen)[:_MOST_LISTED]
        ledger.facts["files_written"] = self._checksums(written, deadline)
        if not self._is_native:
            paths = {self._shown(path): path for path in written}
            files = [(paths[file["path"]], file) for file in ledger.facts["files_written"]]
            generated.keep(os.path.join(self._out, "recording", "files"), files, deadline)
        if self._is_alone():
            self._undo_run(entries, ledger)
        os.close(self._lock)
        read = [
            path for path, kind in sorted(ledger.read.items()) if kind != "binary" or _has_operators(path)
        ]
        ledger.facts["files_read"] = self._checksums([path for path in read if path not in unseen], deadline)
        lost = [path for path in self._before if path in unseen or not os.path.lexists(path)]
        if lost and not os.path.isdir(self._journal.folder):
            ledger.notice(
                Problem(
                    "files_changed",
                    f"Changed during the run, in a way that Portproof cannot undo: {self._some(lost)}."
                    + self._spares.hand_over(lost),
                    "If the command did that, point its output at another folder before the next test.",
                )
            )

    def _undo_run(self, entries: list[Entry], ledger: Ledger) -> None:
        try:
            restored = self._undo(entries, downloaded=ledger.downloaded)
        except OSError as error:
            message = f"Some files that the run changed could not be put back: {error.strerror}."
            ledger.notice(
                Problem("restore_failed", message, f"Their originals are in {FOLDER}; run again to retry.")
            )
            return
        shutil.rmtree(self._journal.folder, ignore_errors=True)
        ledger.facts["files_restored"] = [self._shown(path) for path in restored]

    def _checksums(self, paths: list[str], deadline: float) -> list[dict[str, Any]]:
        found = []
        for path in paths:
            with contextlib.suppress(OSError):
                found.append(
                    {
                        "path": self._shown(path),
                        "bytes": os.path.getsize(path),
                        "sha256": _sha256(path, deadline),
                    }
                )
        return found


def _is_checkpoint(path: str) -> bool:
    """By its name, or by having been written by `torch.save` or safetensors."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if _SAVED_TENSORS.match(file.read(512)):
            return True
    return _CHECKPOINT.search(path) is not None


def _is_untouched(entry: Entry) -> bool:
    """The script announced a change and then did not make it."""
    try:
        return entry.kind == "file" and os.path.samestat(os.lstat(entry.path), os.lstat(entry.original))
    except OSError:
        return False


def _sha256(path: str, deadline: float) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for number, block in enumerate(iter(lambda: file.read(1 << 20), b"")):
            if number and time.monotonic() > deadline:
                return ""
            digest.update(block)
    return digest.hexdigest()


def _has_operators(path: str) -> bool:
    """Whether a shared library is an extension of torch. torch's own are named by its version."""
    # NVIDIA's are never one, and are hundreds of megabytes to search.
    if re.search(r"-packages/(.*/)?torch/|-packages/nvidia/", path):
        return False
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            # The names of the libraries it needs come near the start, in ELF and Mach-O alike.
            return any(content.find(name, 0, 16 << 20) >= 0 for name in (b"libtorch", b"libc10"))
    except (OSError, ValueError):
        return False
