"""doctor, kernels, shadow, forecast, profile, rank and sweep, against real torch and the real worker."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import STANDIN_FOLDER

STANDIN = {"PYTHONPATH": STANDIN_FOLDER}

MODEL = """\
    import torch
    import torch.nn.functional as F
    from torch import nn

    torch.library.define("lab::fuse", "(Tensor x) -> Tensor")
    torch.library.impl("lab::fuse", "default", lambda x: x + 1)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
            self.lstm = nn.LSTM(16, 16, 2, dropout=0.1)
            self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1)

        def forward(self, images):
            torch.ops.lab.fuse(images).mode()
            images.double().sum()
            return self.block(self.lstm(self.stem(images).flatten(2))[0]).mean(1)

    model = Model().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).cuda().eval()
    for _ in range(9):
        F.cross_entropy(model(torch.randn(4, 3, 10, 10).cuda()), torch.randint(16, (4,)).cuda()).backward()
        optimizer.step()
        with torch.no_grad():
            encoder(torch.randn(2, 3, 16).cuda())
            encoder.self_attn(*[torch.randn(2, 3, 16).cuda()] * 3)
"""

# Stands before the maths library in the real worker. float64 has functions of its own.
FAULTY_MATHS = """\
    #include <math.h>
    float expf(float x) { return exp(x * 1.001); }
"""

# Faults in float32 alone, so that the float64 reference stays right.
PLANT = """\
    import torch

    aten = torch.ops.aten
    library = torch.library.Library("aten", "IMPL")

    def gelu(x, approximate="none"):
        approximate = "tanh" if x.dtype == torch.float32 else approximate
        return aten.gelu.out(x, approximate=approximate, out=torch.empty_like(x))

    def tanh_backward(gradient, output):
        return gradient * (1 - output * output) * (1.001 if output.dtype == torch.float32 else 1)

    def addcdiv_(x, top, bottom, value=1):
        return x if x.dtype == torch.float32 and not x.is_contiguous() else x.add_(top / bottom, alpha=value)

    for kernel in (gelu, tanh_backward, addcdiv_):
        library.impl(kernel.__name__, kernel, "CPU")
"""

FAULTY = """\
    import plant
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1)).cuda()
    model[2].weight = nn.Parameter(model[2].weight.detach().t())
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    for _ in range(9):
        model(torch.randn(32, 8).cuda() * 3).square().mean().backward()
        optimizer.step()
"""

# The real one would fetch 5 GiB. This lays out the torch that is here already.
PIP = """\
    import os, pathlib, shutil, sys

    print("Downloading", sys.argv[-1])
    source = pathlib.Path(os.environ.get("TORCH") or sys.exit("ERROR: No space left on device"))
    target = pathlib.Path(sys.argv[sys.argv.index("--target") + 1])
    (target / "torch/lib").mkdir(parents=True)
    for library in source.glob("lib/*"):
        (target / "torch/lib" / library.name).symlink_to(library)
    for path in source.glob("version.py"):
        shutil.copy(path, target / "torch")
    for path in source.parent.glob("nvidia"):
        (target / "nvidia").symlink_to(path)
"""

TIMED = """\
    import sys
    import time
    import types
    import torch

    class Slow(torch.nn.Linear):
        def forward(self, batch):
            time.sleep(0.02)
            return super().forward(torch.nn.ReLU()(batch.x))

    def collate(rows):
        time.sleep(0.01)
        return torch.stack(rows)

    model = Slow(4, 4).cuda()
    with torch.no_grad():
        for batch in torch.utils.data.DataLoader(torch.ones(999, 4), int(sys.argv[1]), collate_fn=collate):
            held = torch.ones(int(sys.argv[2]) * 1_000_000, dtype=torch.uint8)
            time.sleep(0.005)
            model(types.SimpleNamespace(x=batch.cuda()))
            del held
"""


@pytest.fixture(scope="module")
def baseline(module_portproof, make_project):
    project = make_project({"train.py": MODEL})
    file = project / "run.portproof"
    options = ["--device", "cpu", "--steps", 2, "--out", file]
    module_portproof.json("record", *options, "--", "python", "train.py", cwd=project)
    return file


@pytest.fixture
def alone(portproof, tmp_path, monkeypatch):
    """portproof with no worker beside it. Gives the folder, in which a test may put one."""
    shared = type(portproof).start.__globals__
    binary, folder = shared["BINARY"], tmp_path / "bin"
    folder.mkdir()
    try:
        os.link(binary, folder / "portproof")
    except OSError:
        shutil.copy(binary, folder / "portproof")
    monkeypatch.setitem(shared, "BINARY", folder / "portproof")
    search = f"{binary.parent}{os.pathsep}{os.environ['PATH']}"
    monkeypatch.setenv("REAL_WORKER", shutil.which("portproof-kernels", path=search))
    return folder


def put_worker(folder, source):
    worker = folder / "portproof-kernels"
    worker.write_text(f"#!{sys.executable}\n{source}")
    worker.chmod(0o755)


def test_doctor_needs_no_project_and_survives_a_crashing_check(portproof, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, torch\ntorch.multinomial = lambda *_: os._exit(9)\n"
    )
    diagnosis = portproof.json("doctor", "--device", "cpu", env={"PYTHONPATH": tmp_path}, code=1)
    faults = {probe["code"]: probe for probe in diagnosis["probes"] if probe["group"] == "known_fault"}
    statuses = {code: probe["status"] for code, probe in faults.items() if probe["status"] != "ok"}
    assert statuses == {"impossible_draw": "crashed", "large_cat": "skipped", "large_index_select": "skipped"}
    assert all(probe["title"] and probe["source"] for probe in faults.values())
    assert faults["impossible_draw"]["hint"] and diagnosis["memory_budget_bytes"] > 0


def test_doctor_on_a_second_device(portproof):
    result = portproof("doctor", "--device", "standin", env={**STANDIN, "STANDIN_WRONG": "aten::softplus"})
    assert result.code == 1, result
    assert "unsupported  float64" in result.stdout
    assert [line for line in result.stdout.splitlines() if line.startswith("wrong")] == [
        "wrong        Activations of a transposed tensor"
    ]


def test_every_kernel_of_a_healthy_run_replays(module_portproof, baseline):
    replay = module_portproof.json("kernels", baseline, "--device", "cpu")
    assert (replay["device"], replay["libtorch_version"][:6], replay["notes"]) == ("cpu", "2.15.0", [])
    others = [(case["op"], case["status"]) for case in replay["cases"] if case["status"] != "ok"]
    assert others == [("lab::fuse", "skipped")]
    bypassed = {(case["op"], case["phase"]) for case in replay["cases"] if case["bypassed"]}
    for op in ("aten::scaled_dot_product_attention", "aten::lstm.input"):
        assert {(op, "forward"), (op, "backward")} <= bypassed
    assert ("aten::randn", "other") in bypassed
    for fast_path in ("aten::_transformer_encoder_layer_fwd", "aten::_native_multi_head_attention"):
        assert (fast_path, "forward") in bypassed
    assert all(case["seconds"] > 0 for case in replay["cases"] if case["status"] == "ok")


@pytest.mark.skipif(sys.platform != "linux", reason="the fault is planted through LD_PRELOAD")
def test_a_wrong_kernel_in_the_real_worker_is_named_and_exported(module_portproof, baseline, make_project):
    folder = make_project({"maths.c": FAULTY_MATHS})
    subprocess.run(["cc", "-shared", "-fPIC", "maths.c", "-o", "maths.so", "-lm"], cwd=folder, check=True)
    faulty = {"LD_PRELOAD": str(folder / "maths.so"), "ATEN_CPU_CAPABILITY": "default"}
    options = ["--device", "cpu", "--export", folder]
    replay = module_portproof.json("kernels", baseline, *options, env=faulty, code=1)
    wrong = {(case["op"], case["phase"]): case for case in replay["cases"] if case["status"] == "wrong"}
    assert ("aten::_log_softmax_backward_data", "backward") in wrong
    assert ("aten::_transformer_encoder_layer_fwd", "forward") in wrong
    assert all(re.search("softmax|attention|transformer|lstm", op) for op, _ in wrong)
    case = wrong["aten::_log_softmax", "other"]
    assert case["error"] > case["tolerance"] and case["place"] == {"path": "train.py", "line": 24}
    script = [sys.executable, folder / f"case_{case['id']}__log_softmax.py"]
    repeated = subprocess.run(script, env={**os.environ, **faulty}, capture_output=True, text=True)
    assert "AssertionError" in repeated.stderr


def test_libtorch_is_installed_only_if_the_worker_loads_it(module_portproof, baseline, make_project):
    torch = Path(importlib.util.find_spec("torch").origin).parent
    folder = make_project({"pip/__init__.py": "", "pip/__main__.py": PIP})

    def install(code, **variables):
        result = module_portproof("--json", "install-libtorch", env={"PYTHONPATH": folder, **variables})
        assert result.code == code and "Downloading torch==2.15.0" in result.stderr, result
        return result.json

    installed = Path(install(0, TORCH=torch)["folder"])
    assert "No space left" in install(2)["error"]["message"]
    assert "does not load it" in install(2, TORCH=folder)["error"]["message"]
    assert sorted(path.name for path in installed.parents[2].iterdir()) == ["2.15.0", "install.lock"]

    # With no torch in the project, the installed one runs.
    version = installed.parent / "version.py"
    version.write_text("__version__ = '2.15.0+installed'")
    bare = make_project({"torch/__init__.py": ""})
    try:
        replay = module_portproof.json("kernels", baseline, "--device", "cpu", env={"PYTHONPATH": bare})
    finally:
        shutil.rmtree(installed.parents[2])
    assert replay["libtorch_version"] == "2.15.0+installed"


@pytest.mark.skipif(sys.platform == "darwin", reason="this machine may have MPS")
def test_replay_on_an_absent_device_runs_nothing(module_portproof, baseline):
    replay = module_portproof.json("kernels", baseline, "--device", "mps", code=1)
    assert replay["skipped"]["code"] == "libtorch_lacks_device"
    assert {case["status"] for case in replay["cases"]} == {"skipped"}


def test_without_the_worker_or_libtorch_the_next_step_is_named(module_portproof, baseline, alone):
    def skipped():
        replay = module_portproof.json("kernels", baseline, "--device", "cpu", env={"PATH": alone}, code=1)
        return replay["skipped"]

    assert skipped()["code"] == "worker_missing"
    put_worker(alone, "raise SystemExit('libtorch_cpu.so: cannot open shared object file')")
    assert skipped()["code"] == "libtorch_missing"
    assert "install-libtorch" in skipped()["hint"]


def test_an_abort_or_a_hang_costs_one_case(module_portproof, baseline, alone):
    put_worker(
        alone,
        """
import json, os, signal, subprocess, sys, time
request = json.load(open(sys.argv[1]))
ops = [case["op"] for case, _ in request["cases"]]
fatal = [index for index, op in enumerate(ops) if op in ("aten::convolution", "aten::mode")][:1]
json.dump({**request, "cases": request["cases"][: (fatal or [None])[0]]}, open(sys.argv[1], "w"))
subprocess.run([os.environ["REAL_WORKER"], sys.argv[1]], check=True)
if fatal:
    print('"on_device"', file=open(request["reply"], "a"), flush=True)
    print("failed assertion in the driver", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL) if ops[fatal[0]] == "aten::mode" else time.sleep(600)
""",
    )
    replay = module_portproof.json("kernels", baseline, "--device", "cpu", "--case-seconds", 5, code=1)
    crashed = {case["op"]: case["detail"] for case in replay["cases"] if case["status"] == "crashed"}
    assert crashed == {
        "aten::mode": "The worker was ended by signal 9. failed assertion in the driver",
        "aten::convolution": "The worker hung for 5 s. failed assertion in the driver",
    }
    assert sum(case["status"] == "ok" for case in replay["cases"]) == len(replay["cases"]) - 3


def test_the_script_of_any_healthy_case_passes(module_portproof, baseline, alone):
    put_worker(
        alone,
        """
import json, sys
request = json.load(open(sys.argv[1]))
ready = {"ready": {"device": "cpu", "libtorch_version": "2.0.0", "libtorch_folder": ""}}
lines = [ready] + [{"judged": {"status": "unsupported"}}] * len(request["cases"])
open(request["reply"], "w").writelines(json.dumps(line) + "\\n" for line in lines)
""",
    )
    replay = module_portproof.json("kernels", baseline, "--device", "cpu", "--export", alone, code=1)
    assert "libtorch 2.0.0, not of the project's torch" in replay["notes"][0]
    scripts = list(alone.glob("case_*.py"))
    assert len(scripts) == len(replay["cases"]) - 1
    each = "import runpy, sys\nfor script in sys.argv[1:]: runpy.run_path(script)"
    repeated = subprocess.run([sys.executable, "-c", each, *scripts], capture_output=True, text=True)
    assert repeated.returncode == 0, repeated.stderr


def test_forecast_names_gaps_with_their_lines(module_portproof, baseline):
    forecast = module_portproof.json("forecast", baseline, "--target", "mps")
    gaps = {(gap["kind"], gap["op"], gap["place"]["line"]) for gap in forecast["gaps"]}
    assert gaps == {
        ("custom", "lab::fuse", 16),
        ("missing", "aten::mode", 16),
        ("float64", "aten::_to_copy", 17),
        ("float64", "aten::sum", 17),
    }
    assert "forecast" in forecast["notes"][0]
    refused = module_portproof.json("forecast", baseline, "--target", "rocm", code=2)
    assert refused["error"]["code"] == "no_forecast"


def test_shadow_names_planted_faults_and_its_scripts_repeat_them(portproof, make_project):
    project = make_project({"train.py": FAULTY, "plant.py": PLANT})
    options = ["--device", "cpu", "--export", "scripts"]
    shadow = portproof.json("shadow", *options, "--", "python", "train.py", cwd=project, code=1)
    wrong = [case for case in shadow["cases"] if case["status"] == "wrong"]
    assert [(case["op"], case["phase"], case["module"], case["place"]["line"]) for case in wrong] == [
        ("aten::gelu", "forward", "1", 9),
        ("aten::tanh_backward", "backward", "3", 9),
        ("aten::addcdiv_", "optimizer", "", 10),
    ]
    assert "strides [1, 16]" in wrong[2]["inputs"]
    repeat = """
import glob, runpy
def failures():
    for script in sorted(glob.glob("scripts/*.py")):
        try:
            runpy.run_path(script)
        except AssertionError:
            yield script
healthy = list(failures())
import plant
print(len(healthy), len(list(failures())))
"""
    repeated = subprocess.run([sys.executable, "-c", repeat], cwd=project, capture_output=True, text=True)
    assert repeated.stdout.endswith("0 3\n"), repeated


def test_shadow_on_a_second_device(portproof, make_project):
    script = """\
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.LayerNorm(8), torch.nn.SiLU()).cuda()
        model(torch.randn(2, 4).cuda()).sum().backward()
        torch.ones(3).cuda().mode()
    """
    env = {**STANDIN, "STANDIN_WRONG": "aten::native_layer_norm_backward"}
    command = ["shadow", "--device", "standin", "--", "python", "train.py"]
    shadow = portproof.json(*command, cwd=make_project({"train.py": script}), env=env, code=1)
    others = [(case["op"], case["phase"], case["status"]) for case in shadow["cases"] if case["script"]]
    assert others == [("aten::layer_norm", "backward", "wrong"), ("aten::mode", "other", "unsupported")]


def test_profile_splits_a_step_and_travels_in_its_run_file(portproof, make_project):
    project = make_project({"infer.py": TIMED})
    options = ["--device", "cpu", "--steps", 6, "--total-steps", 1000, "--chart", "memory.svg"]
    first = portproof.json("profile", *options, "--", "python", "infer.py", 8, 0, cwd=project)
    work = "a model of 20 float32 weights (train, no grad) on no tensor; its first layer on float32[8, 4]"
    assert first["workload"]["steps"] == [work] * 6
    # A busy machine only adds time, so these are lower bounds.
    for part, slept in {"model": 0.02, "loading": 0.01, "processing": 0.005, "end_to_end": 0.035}.items():
        assert first[part]["p50"] >= slept
    assert first["items_per_second"] == pytest.approx(8 * first["steps_per_second"])
    assert first["projected_seconds"] > 35 and first["machine"] and first["peak_process_bytes"] > 1e8
    assert "<svg" in (project / "memory.svg").read_text()

    portproof.json("export", first["run"], "--out", project / "first.portproof")
    assert len(portproof.json("rank", first["run"], project / "first.portproof")["runs"]) == 2


def test_sweep_finds_the_threshold_under_its_cap(portproof, make_project):
    project = make_project({"infer.py": TIMED.replace("1_000_000", "800_000_000")})
    options = ["--device", "cpu", "--max", 2, "--cap", "1650MB", "--chart", "sweep.svg"]
    sweep = portproof.json("sweep", *options, "--", "python", "infer.py", 8, "{size}", cwd=project)
    assert [(trial["size"], trial["result"]) for trial in sweep["trials"]] == [
        (1, "fits"),
        (2, "out_of_memory"),
    ]
    assert Path(project, "sweep.svg").stat().st_size > 1000
    refusal = portproof.json("sweep", "--device", "cpu", "--", "python", "infer.py", cwd=project, code=2)
    assert "{size}" in refusal["error"]["hint"]
