"""Runs commands under the real launcher."""

import ast
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

TESTS = Path(__file__).parent
PROJECT = "le projet d'été"
SCRIPTS = TESTS / "fixtures" / "recording"


class Launch:
    """A project folder, and runs in it."""

    def __init__(self, root):
        self.root = root
        self.project = root / PROJECT
        self.project.mkdir()
        self._runs = 0

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def copy(self, *names):
        for name in names:
            shutil.copy(SCRIPTS / name, self.project)

    def start(self, *command, device="cpu", python=sys.executable, settings=None, env=None, **plan):
        self._runs += 1
        out = self.root / f"run {self._runs}"
        env = {"OMP_NUM_THREADS": "1", **(env or {})}
        if device == "standin":
            env["PYTHONPATH"] = str(TESTS / "standin")
        request = {
            "out": str(out),
            "project": str(self.project),
            "device": device,
            "plan": {"command": command, "time_limit_seconds": 300, **plan},
            "settings": {**(settings or {}), "env": env},
        }
        out.mkdir()
        (out / "request.json").write_text(json.dumps(request))
        main = [python, TESTS.parent / "main.py", "launch", out / "request.json", out / "reply.json"]
        return Launched(out, subprocess.Popen(main, cwd=self.project, stdout=subprocess.PIPE))

    def run(self, *command, **options):
        return self.start(*command, **options).wait()

    def cases(self, *scripts, **options):
        """Runs every `case_*` function of the scripts in one process, since torch is slow to start."""
        self.copy("cases.py", *scripts)
        return self.run("python", "cases.py", *scripts, steps=10_000, **options)


class Launched:
    def __init__(self, out, process):
        self.out = out
        self.process = process

    def wait(self):
        self.stdout = self.process.communicate()[0].decode()
        reply = json.loads((self.out / "reply.json").read_text())
        self.outcome = reply.get("answer")
        self.problem = self.outcome["problem"] if self.outcome else reply["problem"]
        return self

    @property
    def log(self):
        return (self.out / "log.txt").read_text(encoding="utf-8")

    @property
    def facts(self):
        return json.loads((self.out / "recording" / "facts.json").read_text())

    @property
    def samples(self):
        return list(map(json.loads, (self.out / "recording" / "progress.jsonl").read_text().splitlines()))

    @property
    def recordings(self):
        return sorted(path.name for path in (self.out / "recording").glob("rank*"))

    def noted(self, section):
        return {(note["kind"], note["name"]) for note in self.facts[section]}

    def result(self, case):
        assert self.outcome["status"] == "completed", self.log
        result = json.loads((self.out.parent / PROJECT / "results.json").read_text())[case]
        if "skipped" in result:
            pytest.skip(result["skipped"])
        assert "error" not in result, result["error"]
        return result["value"]


@pytest.fixture(autouse=True)
def same_draws_in_every_run():
    torch.manual_seed(0)


@pytest.fixture
def launch(tmp_path):
    return Launch(tmp_path)


@pytest.fixture(scope="session")
def old_python():
    return os.environ.get("PORTPROOF_OLD_PYTHON") or pytest.skip(
        "set PORTPROOF_OLD_PYTHON to a Python 3.8 with torch 1.13"
    )


@pytest.fixture(scope="session")
def case_run(request, tmp_path_factory):
    """Gives the one run of the case scripts on `cpu`, `standin` or `oldest`."""
    runs = {}

    def get(where):
        if where not in runs:
            options = {"device": where}
            if where == "oldest":
                # Other CPU kernels too: the known answers hold across instruction sets.
                options = {
                    "python": request.getfixturevalue("old_python"),
                    "settings": {"plain_kernels": True},
                }
            launch = Launch(tmp_path_factory.mktemp(where))
            runs[where] = launch.cases("cuda_calls.py", "draws.py", "strict.py", **options)
        return runs[where]

    return get


def pytest_generate_tests(metafunc):
    """A test with a `cuda_calls_case` argument runs once for each case of `cuda_calls.py`, and so on."""
    for argument in metafunc.fixturenames:
        script = SCRIPTS / f"{argument[: -len('_case')]}.py"
        if argument.endswith("_case") and script.exists():
            names = [getattr(node, "name", "") for node in ast.parse(script.read_text()).body]
            metafunc.parametrize(argument, [name[5:] for name in names if name.startswith("case_")])
