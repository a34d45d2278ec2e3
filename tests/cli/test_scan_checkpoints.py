"""What the scan says of a `torch.load` whose file is there, against what torch does with that file."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest

SAVE = """
    import argparse, collections, os
    import numpy as np
    import torch

    CONTENTS = {
        "weights": lambda: torch.nn.BatchNorm1d(2).state_dict(),
        "words": lambda: {"x": torch.ones(2), "device": "cuda:0", "others": [2**70, "é" * 999, {1.5}]},
        "sparse": lambda: [torch.eye(2).to_sparse(), torch.nn.Parameter(torch.ones(1).bfloat16())],
        "number": lambda: {"x": torch.ones(2), "best": np.float64(0.5)},
        "array": lambda: {"x": torch.ones(2), "y": np.ones(300)},
        "options": lambda: {"x": torch.ones(2), "args": argparse.Namespace(lr=1)},
        "counts": lambda: collections.defaultdict(list, x=torch.ones(2)),
        "model": lambda: torch.nn.Linear(2, 2),
    }
    os.mkdir("files")
    torch.save(torch.ones(2).double(), "wide.pt")
    torch.jit.script(torch.nn.Linear(2, 2)).save("scripted.pt")
    for device in ("cpu", "cuda"):
        for name, make in CONTENTS.items():
            for form in ("zip", "old"):
                path = f"files/{device}-{name}-{form}.pt"
                torch.save(make(), path, _use_new_zipfile_serialization=form == "zip")
        torch.save(CONTENTS["options"](), f"{device}-newer.pt", pickle_protocol=4)
        if device == "cpu":
            torch.serialization.register_package(0, lambda _: "cuda:1", lambda *_: None)
"""
LOAD = """
    import json, os, pickle
    import torch

    torch.cuda.is_available = lambda: False

    def fails(kind, name, **options):
        try:
            torch.load(f"files/{name}", **options)
        except kind:
            return True
        return False

    print(json.dumps({
        name: ["load-without-location"] * fails(RuntimeError, name, weights_only=False)
        + ["removed-api"] * fails(pickle.UnpicklingError, name, map_location="cpu")
        for name in os.listdir("files")
    }))
"""


@pytest.fixture(scope="module")
def saved(make_project):
    folder = make_project({"save.py": SAVE, "load.py": LOAD})
    subprocess.run([sys.executable, "save.py"], cwd=folder, check=True)
    failures = json.loads(subprocess.check_output([sys.executable, "load.py"], cwd=folder))
    for script in folder.glob("*.py"):
        script.unlink()
    (folder / "requirements.txt").write_text(f"torch=={version('torch').partition('+')[0]}")
    return folder, failures


def alarms(portproof, folder, code, target="mps"):
    (folder / "train.py").write_text(f"import os\nfrom pathlib import Path\nimport torch\n{code}\n")
    findings = portproof.json("scan", folder, "--target", target)["findings"]
    return [it for it in findings if it["impact"] == "blocks"]


def test_a_load_blocks_exactly_where_torch_fails(portproof, saved):
    folder, failures = saved
    assert len(failures) == 32 and len(set(map(tuple, failures.values()))) == 4
    found = alarms(portproof, folder, "\n".join(f"print(torch.load('files/{name}'))" for name in failures))
    codes = {name: [it["code"] for it in found if name in it["source"]] for name in failures}
    assert codes == failures


def test_the_old_format_blocks_unless_an_older_torch_is_pinned(portproof, saved, tmp_path):
    for form in ("old", "zip"):
        shutil.copy(saved[0] / f"files/cpu-weights-{form}.pt", tmp_path / f"{form}.pt")
    code = "torch.load('old.pt')\ntorch.load('old.pt', weights_only=False)\ntorch.load('zip.pt')"
    assert [it["source"] for it in alarms(portproof, tmp_path, code)] == ["torch.load('old.pt')"]
    (tmp_path / "requirements.txt").write_text("torch<2.16")
    assert alarms(portproof, tmp_path, code) == []


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("torch.load('cpu-newer.pt', weights_only=False)", None),
        ("torch.load('cuda-newer.pt', weights_only=False)", "`cuda-newer.pt` holds tensors from cuda:1."),
        ("torch.load('cpu-newer.pt')", "`cpu-newer.pt` needs `argparse.Namespace`"),
        ("torch.serialization.add_safe_globals(OURS)\ntorch.load('cpu-newer.pt')", None),
        ("import torch_geometric\ntorch.load('files/cpu-counts-zip.pt')", None),
        ("torch.jit.load('scripted.pt')", None),
        ("torch.load('wide.pt', map_location=device)", "`wide.pt` holds float64."),
        ("device = 'cpu'\ntorch.load('wide.pt', map_location=device)", None),
        ("scheduler.load_state_dict(torch.load('files/cuda-words-zip.pt'))", "tensors from cuda:1."),
        ("torch.load(f'files/cpu-weights-{form}.pt')", None),
        ("torch.load('files/%s-weights-zip.pt' % kind)", "`files/cuda-weights-zip.pt` holds tensors"),
        ("ROOT = os.path.dirname(__file__)\ndef f():\n  torch.load(os.path.join(ROOT, 'wide.pt'))", None),
        ("with open(Path('files') / '..' / 'wide.pt', 'rb') as file:\n  torch.load(file)", None),
        ("p.add_argument('--data', default='files')\ntorch.load(args.data + '/cpu-words-old.pt')", None),
        ("p.add_argument('--init', default='wide.pt')\ntorch.load(args.init)", "Tensors return"),
        ("path = 'wide.pt'\nif other:\n  path = other\ntorch.load(path)", "Tensors return"),
        ("path = 'wide.pt'\ndef f(path):\n  torch.load(path)", "Tensors return"),
        ("torch.load(os.path.join(folder, 'wide.pt'))", "Tensors return"),
        ("torch.load('../project/wide.pt')", "Tensors return"),
        ("torch.load('absent.pt')", "Tensors return"),
    ],
)
def test_the_file_is_known_only_where_its_path_is(portproof, saved, code, reason):
    found = [it["reason"] for it in alarms(portproof, saved[0], code)]
    assert len(found) == (reason is not None), found
    assert all(reason in it for it in found), found


def test_on_rocm_only_a_refusal_counts(portproof, saved):
    found = alarms(portproof, saved[0], "torch.load('files/cuda-number-zip.pt')", "rocm")
    assert [it["code"] for it in found] == ["removed-api"]


def test_a_damaged_file_clears_nothing(portproof, saved, make_project):
    folder, names = make_project(), []
    for form in ("zip", "old"):
        whole = (saved[0] / f"files/cuda-weights-{form}.pt").read_bytes()
        for length in range(0, whole.index(b"cuda:1"), 7):
            names.append(f"{form}{length}.pt")
            (folder / names[-1]).write_bytes(whole[:length])
    (folder / "lfs.pt").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    names.append("lfs.pt")
    found = alarms(portproof, folder, "\n".join(f"torch.load('{name}')" for name in names))
    assert [it["code"] for it in found] == ["load-without-location"] * len(names)


def test_patched_loads_take_files_from_cuda(portproof, saved, make_project):
    script = """
        import torch
        state = torch.load("state.pt", map_location=lambda storage, _: storage.cuda(0))
        print(state["running_var"].tolist(), torch.jit.load("module.pt").weight.device)
        with open("module.pt", "rb") as file:
            print(torch.jit.load(file).weight.device)
    """
    project = make_project({"train.py": script})
    shutil.copy(saved[0] / "files/cuda-weights-zip.pt", project / "state.pt")
    with zipfile.ZipFile(saved[0] / "scripted.pt") as old, zipfile.ZipFile(project / "module.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0"))
    assert "`module.pt` holds tensors from cuda:0" in portproof("scan", project).stdout
    portproof.json("fix", project, "--apply")
    env = {**os.environ, "PORTPROOF_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output([sys.executable, "train.py"], cwd=project, env=env, text=True)
    assert output.split() == ["[1.0,", "1.0]", "cpu", "cpu"]


def test_files_beyond_the_limit_clear_nothing(portproof, saved, make_project):
    folder = make_project()
    for number in range(50):
        shutil.copy(saved[0] / "wide.pt", folder / f"part{number}.pt")
    assert not alarms(portproof, folder, "torch.load(f'part{n}.pt')")
    shutil.copy(saved[0] / "wide.pt", folder / "part50.pt")
    assert len(alarms(portproof, folder, "torch.load(f'part{n}.pt')")) == 1
