"""Records CUDA-only scripts on CUDA and on the CPU with the real command. Every pair should pass.

    python benchmarks/cuda/run.py [--precisions float32,bfloat16] [--subjects resnet,bert] [--jobs 8]

float32 runs in strict precision, and the others as published. With `--device cpu`, which needs no GPU,
the baseline runs on the usual CPU kernels and the candidate on the plain ones.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import libraries  # noqa: F401 (adds its subjects)
from subjects import SUBJECTS

HERE = Path(__file__).resolve().parent
BINARY = os.environ.get("PORTPROOF_BIN", HERE.parents[1] / "target/release/portproof")
SCRIPTS = {make.__name__: f"{make.__module__}.py" for make in SUBJECTS}
PRECISIONS = ("float32", "tf32", "float16", "bfloat16")


class Pair(NamedTuple):
    subject: str
    precision: str


def judge(pair: Pair, device: str, kept: Path) -> dict[str, Any]:
    baseline, candidate = (kept / f"{pair.subject}-{pair.precision}.{side}.portproof" for side in ("a", "b"))
    task = ["--python", sys.executable, "--", "python", SCRIPTS[pair.subject], *pair]
    mode = "strict" if pair.precision == "float32" else "as-published"
    kernels = ["--plain-kernels"] if device == "cpu" else []
    commands = [
        ["record", "--device", device, "--steps", "2", "--precision", mode, "--out", baseline, *task],
        ["record", "--device", "cpu", "--baseline", baseline, *kernels, "--out", candidate, *task],
        ["compare", baseline, candidate],
    ]
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(HERE, Path(scratch, "project"))
        variables = {**os.environ, "PORTPROOF_HOME": str(Path(scratch, "home")), "OMP_NUM_THREADS": "1"}
        for command in commands:
            done = subprocess.run(
                [BINARY, "--json", *command], cwd=project, env=variables, capture_output=True
            )
            if done.returncode > 1:
                raise RuntimeError(f"{pair}: {done.stderr.decode()}")
    comparison: dict[str, Any] = json.loads(done.stdout)
    if not passed(comparison):
        print(
            f"{pair.subject}, {pair.precision}: {comparison['verdict']}. {comparison['summary']}", flush=True
        )
    return comparison


def passed(comparison: dict[str, Any]) -> bool:
    return str(comparison["verdict"]).startswith("equivalent")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda", help="the baselines'")
    parser.add_argument("--subjects", default=",".join(SCRIPTS))
    parser.add_argument("--precisions", default=",".join(PRECISIONS))
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the run files")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        kept = (options.keep or Path(scratch)).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        for precision in options.precisions.split(","):
            pairs = [Pair(subject, precision) for subject in options.subjects.split(",")]
            results = list(pool.map(lambda pair: judge(pair, options.device, kept), pairs))
            undecided = sum(result["verdict"] == "inconclusive" for result in results)
            passes = sum(map(passed, results))
            rows.append([precision, len(pairs), passes, undecided, len(pairs) - passes - undecided])
    print("| Precision | Pairs | Passed | Inconclusive | False alarms |\n" + "|---" * 5 + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
