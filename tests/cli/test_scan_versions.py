"""What the scan calls removed, against the torch and NumPy that are installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tomllib

TABLES = Path(__file__).parents[2] / "assets/scan"
START = "import random\nimport numpy as np\nimport torch\n\nx = torch.ones(2, 2)\nloss = x.sum()\n"
#: Each fails as it stands, and runs once it is patched.
MENDED = [
    "torch.optim.Adam([x], betas=(0, 0.9))",
    "beta1, beta2 = 0, 0.9\ntorch.optim.AdamW([x], 0.1, (beta1, beta2))",
    "np.stack(row for row in np.eye(2))",
    "np.hstack(map(abs, np.eye(2)))",
    "np.ones(2).tostring()",
    "np.percentile([1, 2], 50, interpolation='lower')",
    "np.reshape([1], newshape=1)",
    "np.unravel_index(3, dims=(2, 2))",
    "print(loss.data[0])",
    "seen = set([1, 2]).union([3])\nrandom.sample(seen - {1}, 1)",
    "random.sample({1: 2}.keys(), 1)",
    "torch.nn.Conv1d(1, 1, (1, 2), dilation=1)(x[None, None])",
    "mask = x.triu(1).byte()[:, :].to(x.device)\nx.masked_fill(mask, 0)",
    "def f(attn_mask):\n    x.masked_select(attn_mask[None])\nown_attn_mask = x.byte()\nf(own_attn_mask)",
    "mask = torch.ones(2, dtype=torch.uint8).unsqueeze(0)\nx.masked_fill_(mask, 0)",
]
HARMLESS = [
    "torch.optim.Adam([x], betas=(0.0, 0.9))",
    "torch.optim.Adamax([x], betas=(0, 0.9))",
    "np.stack([row for row in np.eye(2)])",
    "np.array(np.eye(2), copy=False)",
    "print(x.data[0])",
    "seen = set([1, 2])\nseen = sorted(seen)\nrandom.sample(seen, 1)",
    "torch.nn.Conv1d(2, 1, (2,))(x[None])",
    "mask = x.byte()\nx.masked_fill(mask == 0, 0)",
    "mask = x.byte()\nmask = mask.bool()\nx.masked_fill(mask, 0)",
    "def f(mask):\n    x.masked_fill(mask, 0)\ndef g():\n    mask = x.byte()\nf(x > 0), g()",
]
RUN_EACH = """
import json, pathlib, sys

def runs(code):
    try:
        exec(code, {})
    except Exception:
        return False
    return True

pathlib.Path(sys.argv[1]).write_text(json.dumps([runs(code) for code in json.load(sys.stdin)]))
"""


def which_run(snippets, folder):
    command = [sys.executable, "-c", RUN_EACH, folder / "ran.json"]
    subprocess.run(command, input=json.dumps(snippets), text=True, capture_output=True, check=True)
    return dict(zip(snippets, json.loads((folder / "ran.json").read_text())))


def test_an_old_argument_blocks_only_if_it_fails_and_runs_once_patched(portproof, make_project, tmp_path):
    before = {f"train{number}.py": START + code for number, code in enumerate(MENDED + HARMLESS)}
    project = make_project(before)
    blocked = {it["path"] for it in portproof.json("scan", project)["findings"] if it["impact"] == "blocks"}
    portproof.json("fix", project, "--review", "--apply")
    after = [(project / path).read_text() for path in before]
    ran = which_run([*before.values(), *after], tmp_path)
    failing = [START + code for code in MENDED]
    assert [code for path, code in before.items() if path in blocked] == failing
    assert [code for code, has_run in ran.items() if not has_run] == failing
    assert not set(after) & set(failing)


def test_no_name_in_the_table_still_works(tmp_path):
    rows = tomllib.loads((TABLES / "apis.toml").read_text())["row"]
    names = [
        name
        for row in rows
        if row["rule"] == "removed-api" and not row.get("harmless")
        for name in row["names"]
        if name.startswith(("torch.", "numpy."))
    ]
    assert len(names) > 80
    # Some are still there, and raise an error that names their successor.
    use = "import torch\nfrom {} import {} as it\nif '{}' == 'torch': it(*[torch.eye(2)] * {})"
    parts = [name.rpartition(".")[::2] for name in ["torch.inverse", *names]]
    snippets = [use.format(module, last, module, count) for module, last in parts for count in (1, 2)]
    assert [code for code, has_run in which_run(snippets, tmp_path).items() if has_run] == snippets[:1]


def test_a_patched_decorator_compiles_where_torch_can_and_runs_in_any_case(portproof, make_project):
    script = """
        import sys
        import torch

        if sys.argv[1] == "without":
            vars(torch.jit).pop("script", None)

        @torch.jit.script
        def twice(x):
            return 2 * x

        @torch.jit.script
        def fused(x):
            return twice(x) + 1

        is_compiled = isinstance(fused, torch.jit.ScriptFunction)
        print(fused(torch.ones(1)).item(), is_compiled == hasattr(torch.jit, "script"))
    """
    project = make_project({"train.py": script})
    portproof.json("fix", project, "--review", "--apply")
    assert portproof.json("scan", project)["route"] == "portable"
    for python in {sys.executable, os.environ.get("PORTPROOF_OLD_PYTHON", sys.executable)}:
        for form in ("with", "without"):
            assert subprocess.check_output([python, "train.py", form], cwd=project, text=True) == "3.0 True\n"
