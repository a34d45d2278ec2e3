"""Varies some projects in ways that must not change their routes, and counts how often they do.

Usage: scan_varied.py PROJECT...
"""

from __future__ import annotations

import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Callable

from scan_planted import needs_cuda

HELPER = "import torch\n{}\n\nif __name__ == '__main__':\n    print(torch.ones(1))\n"
JOB = re.compile("(pre)?train|main|finetune")
TEXTS = (".py", ".sh", ".md", ".toml", ".cfg")


def in_a_folder(project: Path, _: bool) -> Path:
    return project.parent


def beside_helpers(project: Path, is_needy: bool) -> Path:
    """Small scripts with the other route."""
    for name in ("zz_plot", "zz_count", "zz_convert") if is_needy else ("zz_time",):
        (project / f"{name}.py").write_text(HELPER.format("" if is_needy else "import flash_attn"))
    return project


def renamed(project: Path, _: bool) -> Path | None:
    """Training scripts that nothing imports get names that say nothing, in commands too."""
    # Writing through a link would change the original.
    files = [it for it in project.rglob("*") if it.suffix in TEXTS and it.is_file() and not it.is_symlink()]
    texts = {file: file.read_text(encoding="latin-1") for file in files}
    imports = (line for text in texts.values() for line in text.splitlines() if "import " in line)
    imported = set(re.findall(r"\w+", "\n".join(imports)))
    jobs = [it for it in files if it.suffix == ".py" and JOB.search(it.stem) and it.stem != "__main__"]
    if not jobs or any(job.stem in imported for job in jobs):
        return None
    stems = "|".join({re.escape(job.stem) for job in jobs})
    mention = re.compile(rf"\b({stems})(?=\.py\b|:\w)|(?<=-m )({stems})\b|(?<=\w\.)({stems})(?= -)")
    for file, text in texts.items():
        file.write_text(mention.sub(lambda found: JOB.sub("exper", found[0]), text), encoding="latin-1")
    for job in jobs:
        job.rename(job.with_name(JOB.sub("exper", job.name)))
    return project


VARIATIONS: list[Callable[[Path, bool], Path | None]] = [in_a_folder, beside_helpers, renamed]


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    routes = {project: needs_cuda(project) for project in (Path(it).resolve() for it in sys.argv[1:])}
    for vary in VARIATIONS:
        changed = {}
        for project, is_needy in routes.items():
            with tempfile.TemporaryDirectory() as folder:
                varied = vary(shutil.copytree(project, Path(folder, project.name), symlinks=True), is_needy)
                if varied is not None:
                    changed[project.name] = needs_cuda(varied) != is_needy
        names = [name for name, has_changed in changed.items() if has_changed]
        print(f"{vary.__name__}: route changed in {len(names)} of {len(changed)}", *names)


if __name__ == "__main__":
    main()
