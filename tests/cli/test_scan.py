"""`scan` and `fix` on the real command line."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import STANDIN_FOLDER

CUDA = "import torch\n\nprint(torch.ones(1).cuda())\n"
NEUTRAL_CALLS = """
    import torch
    torch.cuda.manual_seed_all(3)
    torch.cuda.set_device(0)
    model = torch.nn.Linear(2, 2).cuda(0)
    scaler = torch.cuda.amp.GradScaler(enabled=False)
    with torch.cuda.amp.autocast():
        assert model(torch.ones(1, 2, device="cuda:1")).dtype == torch.float16
    with torch.autocast("cuda", dtype=torch.bfloat16), torch.autocast("cuda"):
        assert model(torch.ones(1, 2)).dtype == torch.bfloat16
    assert torch.nn.BatchNorm1d(2).type(torch.cuda.FloatTensor).num_batches_tracked.dtype == torch.float32

    class Exact(torch.autograd.Function):
        @staticmethod
        @torch.cuda.amp.custom_fwd(cast_inputs=torch.float32)
        def forward(ctx, x):
            return x @ x.T

    with torch.cuda.amp.autocast():
        assert Exact.apply(torch.ones(1, 2).half()).dtype == torch.float32
    assert torch.eye(1, device=torch.cuda.FloatTensor(size=(1,)).get_device()).is_cpu
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.serialization.register_package(0, lambda _: "cuda:3", lambda *_: None)
    torch.save(torch.ones(1), "from_cuda.pt")
    print(torch.load("from_cuda.pt").device, torch.initial_seed(), torch.cuda.max_memory_allocated())

    HELPER
    import os, pickle
    del os.environ["PORTPROOF_CPU_AUTOCAST"]
    helper.GradScaler().load_state_dict({})
    assert pickle.loads(pickle.dumps(helper.tensor_type("LongTensor")))([3]).dtype == torch.int64
    helper._default = lambda: "mps"
    assert list(map(helper.cuda_or_cpu, [torch.device("mps"), "cpu", "auto"])) == ["cpu", "cpu", "auto"]
    helper._default = lambda: "cuda"
    assert helper.cuda_or_cpu(helper.pick(1)) == helper.pick(1)
    calls = []
    setattr(torch.cuda, "synchronize", calls.append)
    helper.synchronize(1)
    second = torch.device(*["cuda", 2])
    print(helper.pick(), helper.pick(1), helper.pick(second), helper.map_location(), calls)
    setattr(torch.Tensor, "cuda", lambda _, *args, **options: (args, options))
    print(helper.move(torch.ones(1), 1, non_blocking=True), helper.translate(2), helper.translate("cpu"))
    print(helper.tensor_type("LongTensor"), helper.narrow(torch.ones(1).double()).dtype, helper.gpu_kind())
    for name in ("Event", "Stream", "stream", "current_stream"):
        setattr(torch.cuda, name, lambda *args, **options: (args, options))
    assert helper.Event(enable_timing=True, blocking=True) == ((True,), {"blocking": True})
    assert helper.Stream(1) == helper.stream(1) == helper.current_stream(1) == ((1,), {})
    setattr(torch.Tensor, "record_stream", lambda _, user: calls.append(user))
    helper.record_stream(torch.ones(1), "side")
    assert calls[-1] == "side"
    print(helper.best() == (helper.pick() if torch.cuda.is_available() else "cpu"))
"""
GUARDED = """
    import sys
    import torch

    torch.manual_seed(0)
    cuda = "--no-cuda" not in sys.argv and torch.cuda.is_available()
    device = torch.device("cuda" if cuda else "cpu")
    Tensor = torch.cuda.FloatTensor if cuda else torch.FloatTensor
    model = torch.nn.Linear(2, 1)

    class Learner:
        def cuda(self):
            with torch.cuda.device(0):
                model.cuda(0)

    if cuda:
        Learner().cuda()

    def masked(x):
        mask = torch.ones(2)
        return x * (mask.cuda() if x.is_cuda else mask)

    batch = Tensor([[1, 2]]) + torch.ones(1, 2, dtype=torch.int64).type(Tensor) + torch.ones(2).to(device)
    wide = torch.utils.data.default_collate([0.5, 0.25])
    batch = batch + wide.to(device).float()
    if cuda:
        batch = torch.cuda.FloatTensor(batch, device=batch.device)
    result = model(masked(batch))
    if cuda:
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
    result = result * torch.Tensor([3]) + torch.ones(1)
    print(result.device.type, result.item())
"""
PREFETCHER = """
    import collections
    import time
    import numpy as np
    import torch

    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    side = torch.cuda.Stream()
    start.record()
    with torch.cuda.stream(side):
        batch = torch.from_numpy(np.ones(2, np.int)).cuda(non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    batch.record_stream(torch.cuda.current_stream())
    time.sleep(0.05)
    end.record(torch.cuda.current_stream())
    end.synchronize()
    assert isinstance({}, collections.Mapping) and np.Inf > np.product([2, 3]) == 6
    print(batch.device.type, start.elapsed_time(end) >= 50)
"""


def run_on_standin(project, *options):
    env = {**os.environ, "PYTHONPATH": str(STANDIN_FOLDER), "PORTPROOF_DEVICE": "standin"}
    command = [sys.executable, "train.py", *options]
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=True)
    return done.stdout.split()


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mode) for path in folder.rglob("*") if path.is_file()}


def test_scan_answers_in_text_json_and_sarif(portproof, make_project):
    project = make_project({"train.py": CUDA, "plot.py": "import torch\nrun()"}, name="my project é")
    scan = portproof.json("scan", project, "--target", "mps")
    assert scan["route"] == "portable_with_changes"
    contract = {"path": "train.py", "line": 3, "end_line": 3, "kind": "device_call", "impact": "blocks"}
    assert contract.items() <= scan["findings"][0].items()
    assert portproof.json("scan", "--target", "rocm", cwd=project)["route"] == "portable"
    assert portproof.json("scan", project, "--entry", "plot.py")["findings"] == []
    assert "train.py:3  print(torch.ones(1).cuda())" in portproof("scan", project).stdout
    assert portproof("scan", project, "--format", "sarif").json["runs"][0]["results"][0]["level"] == "error"
    assert portproof.json("scan", project / "absent", code=2)["error"]["code"] == "project_not_found"


def test_fix_previews_applies_and_restores_every_byte(portproof, make_project):
    project = make_project()
    (project / "train.py").write_bytes(("# é\n" + CUDA).replace("\n", "\r\n").encode("latin-1"))
    (project / "train.py").chmod(0o750)
    original = contents(project)
    assert "+print(torch.ones(1).to(portproof_device.pick()))" in portproof("fix", project).stdout
    assert contents(project) == original
    assert portproof.json("fix", project, "--apply")["applied"]
    assert portproof.json("scan", project)["route"] == "portable"
    assert portproof.json("fix", project, "--apply")["files"] == []
    assert portproof.json("fix", project, "--undo")["removed"] == ["portproof_device.py"]
    assert contents(project) == original
    assert portproof.json("fix", project, "--undo", code=2)["error"]["code"] == "nothing_to_undo"


@pytest.mark.parametrize(("first", "then"), [(["scan"], "--apply"), (["fix", "--apply"], "--undo")])
def test_a_changed_file_is_refused_and_nothing_is_written(portproof, make_project, first, then):
    project = make_project({"a.py": CUDA, "b.py": CUDA})
    portproof.json(*first, project)
    with open(project / "b.py", "a") as file:
        file.write("# my own edit\n")
    before = contents(project)
    error = portproof.json("fix", project, then, code=2)["error"]
    assert (error["code"], error["message"][:4]) == ("file_changed", "b.py")
    assert contents(project) == before


def test_a_patch_that_cannot_be_finished_is_taken_back(portproof, make_project):
    project = make_project({"a.py": CUDA, "b.py": CUDA})
    (project / "b.py").chmod(0o444)
    before = contents(project)
    assert portproof.json("fix", project, "--apply", code=2)["error"]["code"] == "permission_denied"
    assert contents(project) == before


def test_patched_calls_work_without_cuda_and_pass_through_to_it(portproof, make_project):
    project = make_project({"run.py": NEUTRAL_CALLS})
    portproof.json("fix", project, "--apply")
    patched = (project / "run.py").read_text().replace("HELPER", "helper = portproof_device")
    run = subprocess.run(
        [sys.executable, "-c", patched],
        cwd=project,
        env={**os.environ, "PORTPROOF_DEVICE": "cpu", "PORTPROOF_CPU_AUTOCAST": "1"},
        capture_output=True,
        text=True,
    )
    assert run.stdout.splitlines() == [
        "cpu 3 0",
        "cuda cuda:1 cuda:2 None [1]",
        "((1,), {'non_blocking': True}) 2 cpu",
        "<class 'torch.cuda.LongTensor'> torch.float64 cuda",
        "True",
    ], run.stderr


def test_patched_autocast_stays_off_on_the_cpu_and_says_so(portproof, make_project):
    code = """
        import torch
        with torch.cuda.amp.autocast():
            print(torch.nn.LSTM(2, 2)(torch.ones(3, 1, 2))[0].dtype)
    """
    project = make_project({"run.py": code})
    portproof.json("fix", project, "--apply")
    assert "portproof_device.amp_autocast" in (project / "run.py").read_text()
    environment = {**os.environ, "PORTPROOF_DEVICE": "cpu"}
    run = subprocess.run(
        [sys.executable, "run.py"], cwd=project, env=environment, capture_output=True, text=True
    )
    assert run.stdout == "torch.float32\n", run.stderr
    assert "Autocast is off on the CPU" in run.stderr


def test_patched_code_compiles_as_one_graph(portproof, make_project):
    code = """
        import torch
        run = torch.compile(lambda: torch.ones(1).cuda() + 1, backend="eager", fullgraph=True)
        print(run().item())
    """
    project = make_project({"run.py": code})
    portproof.json("fix", project, "--apply")
    run = subprocess.run([sys.executable, "run.py"], cwd=project, capture_output=True, text=True)
    assert run.stdout == "2.0\n", run.stderr


@pytest.mark.parametrize("command", [["src/pkg/cli.py"], ["-m", "pkg.cli"], ["by_path.py"]])
def test_a_patched_module_of_a_package_runs_however_it_is_started(portproof, make_project, command):
    files = {
        "pyproject.toml": "",
        "by_path.py": "import runpy\nrunpy.run_path('src/pkg/cli.py', run_name='__main__')\n",
        "src/pkg/__init__.py": "",
        "src/pkg/cli.py": "import torch\nif __name__ == '__main__':\n    print(len(torch.eye(1).cuda()))\n",
    }
    project = make_project(files)
    portproof.json("fix", project, "--apply")
    folder = project
    if command[0] == "-m":
        # An installed package has nothing beside it.
        folder = shutil.copytree(project / "src/pkg", project / "installed/pkg").parent
    run = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
    assert run.stdout == "1\n", run.stderr


def test_moves_behind_tests_for_cuda_all_come_to_the_other_device(portproof, make_project):
    project = make_project({"train.py": GUARDED})
    device, value = run_on_standin(project)
    assert device == "cpu"
    assert portproof.json("fix", project)["files"] == []
    assert portproof.json("fix", project, "--review", "--apply")["left"] == []
    assert run_on_standin(project) == ["standin", value]
    assert run_on_standin(project, "--no-cuda") == ["cpu", value]
    assert portproof.json("scan", project)["route"] == "portable"


def test_patched_streams_timers_and_removed_names_work_on_another_device(portproof, make_project):
    project = make_project({"train.py": PREFETCHER})
    assert portproof.json("fix", project, "--apply")["left"] == []
    assert run_on_standin(project) == ["standin", "True"]


def test_the_patched_example_matches_its_unpatched_baseline(portproof, make_project, tmp_path):
    project, baseline = make_project(example="small"), tmp_path / "baseline.portproof"
    task = ["--device", "cpu", "--steps", "2"]
    portproof.json("record", *task, "--out", baseline, "--", "python", "train.py", cwd=project)
    reached = {finding["code"]: finding["reached"] for finding in portproof.json("scan", project)["findings"]}
    assert (reached["cuda-transfer"], reached["cuda-memory"]) == (True, False)

    portproof.json("fix", project, "--apply")
    options = ["--quick", "--no-redirect", "--baseline", baseline]
    check = portproof.json("check", *task, *options, "--", "python", "train.py", cwd=project)
    assert check["verdict"] == "equivalent_with_reservations"
    assert check["candidate"]["facts"]["redirections"] == []


def test_a_token_in_the_source_is_neither_quoted_nor_put_into_the_database(portproof, make_project):
    code = 'import torch\nmodel = load(token="hf_PRIVATEabcdefghijklmnop").cuda()\n'
    project = make_project({"train.py": code})
    [finding] = portproof.json("scan", project)["findings"]
    assert finding["source"] == 'model = load(token="(hidden)").cuda()'
    assert portproof.json("fix", project, "--apply")["applied"]
    stored = b"".join(path.read_bytes() for path in portproof.home.glob("*.*") if path.is_file())
    assert b"train.py" in stored and b"PRIVATE" not in stored
    portproof.json("fix", project, "--undo")
    assert (project / "train.py").read_text() == code and not list(portproof.home.glob("patches/*"))


def test_what_is_left_is_read_from_the_patched_code(portproof, make_project):
    script = """\
        import torch
        if torch.cuda.is_available():
            model.cuda()
        if torch.cuda.is_available():
            model = torch.nn.DataParallel(model)
        for x, y in loader:
            model(x)
        graph = torch.cuda.CUDAGraph()
    """
    project = make_project({"train.py": script})
    left = portproof.json("fix", project, "--review", "--apply")["left"]
    lines = (project / "train.py").read_text().splitlines()
    assert [(it["code"], lines[it["line"] - 1].strip()) for it in left] == [
        ("unmoved-batch", "model(x)"),
        ("cuda-graph", "graph = torch.cuda.CUDAGraph()"),
    ]
