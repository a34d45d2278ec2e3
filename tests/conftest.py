"""Fixtures for tests that drive the real command line against real torch."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
STANDIN_FOLDER = ROOT / "recorder/tests/standin"
BINARY = Path(
    os.environ.get("PORTPROOF_BIN")
    or Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "debug/portproof")
)


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def __repr__(self):
        return f"exit {self.code}\n{self.stdout[:1500]}\n{self.stderr[-3000:]}"


class Portproof:
    """The command, with a data folder of its own and the tests' interpreter first on PATH."""

    def __init__(self, home):
        self.home = Path(home)

    def start(self, *arguments, cwd=None, env=None, **options):
        variables = {
            **os.environ,
            "PORTPROOF_HOME": str(self.home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "VIRTUAL_ENV": sys.prefix,
            **{name: str(value) for name, value in (env or {}).items()},
        }
        self.home.mkdir(parents=True, exist_ok=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [BINARY, *map(str, arguments)],
            cwd=cwd or self.home,
            env=variables,
            encoding="utf-8",
            errors="replace",
            **{**pipes, **options},
        )

    def __call__(self, *arguments, stdin=None, **options):
        process = self.start(*arguments, **options)
        try:
            stdout, stderr = process.communicate(stdin, timeout=1500)
        finally:
            process.kill()
        return Result(process.returncode, stdout, stderr)

    def json(self, *arguments, code=0, **options):
        """Runs with --json, checks the exit status and returns the object."""
        result = self("--json", *arguments, **options)
        assert result.code == code, result
        return result.json


@pytest.fixture
def portproof(tmp_path):
    return Portproof(tmp_path / "home")


@pytest.fixture(scope="module")
def module_portproof(tmp_path_factory):
    """For runs that a file's tests share."""
    return Portproof(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def make_project(tmp_path_factory):
    """make_project({"train.py": "..."}, example="small") gives a new project folder."""

    def make(files=None, example=None, name="project"):
        folder = tmp_path_factory.mktemp("work") / name
        if example:
            shutil.copytree(ROOT / "assets/examples" / example, folder)
        for path, text in (files or {}).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(textwrap.dedent(text), encoding="utf-8")
        folder.mkdir(exist_ok=True)
        return folder

    return make
