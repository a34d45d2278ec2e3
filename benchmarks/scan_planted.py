"""Plants a need for CUDA in every model of some projects, and counts how often the scan's route shows it.

Usage: scan_planted.py PROJECT...

Each project is copied, and a CUDA-only import becomes the first line of every `forward` method.
No run of a model can then do without it. Projects that need CUDA anyway, or have no `forward`, are left out.
"""

from __future__ import annotations

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

BINARY = os.environ.get("PORTPROOF_BIN", "target/release/portproof")
IMPORT = "import tinycudann"


def needs_cuda(project: Path) -> bool:
    scan = subprocess.run([BINARY, "scan", str(project), "--json"], capture_output=True, check=True)
    return bool(json.loads(scan.stdout)["route"] == "cuda_required")


def plant(file: Path) -> bool:
    """Whether the file had a place for it."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return False
    passes = [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef) and it.name == "forward"]
    for function in passes:
        function.body[:0] = ast.parse(IMPORT).body
    if passes:
        file.write_text(ast.unparse(tree), encoding="utf-8")
    return bool(passes)


def is_found(project: Path) -> bool | None:
    if needs_cuda(project):
        return None
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(project, Path(folder, project.name), symlinks=True)
        # Writing through a link would change the original.
        planted = [plant(file) for file in copy.rglob("*.py") if file.is_file() and not file.is_symlink()]
        return needs_cuda(copy) if any(planted) else None


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    results = {project: is_found(Path(project).resolve()) for project in sys.argv[1:]}
    for project, found in results.items():
        if found is False:
            print("missed", project)
    counted = [found for found in results.values() if found is not None]
    print(f"route right in {sum(counted)} of {len(counted)}")


if __name__ == "__main__":
    main()
