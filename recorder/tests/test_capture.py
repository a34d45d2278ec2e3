"""What the capture writes, and that it leaves the run alone. tests/cli/test_verdict.py judges it."""

import json
import math
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from portproof_recorder.capture import arrays, summary

RECORDER = Path(__file__).resolve().parent.parent

#: Runs each named function in a process of its own, with and without the capture, for one start of torch.
DRIVER = """
import hashlib, json, os, signal, sys, threading, torch._dynamo, torch.nn.functional as F
from torch import nn
from portproof_recorder import capture, kernels

def digest(tensors):
    return hashlib.sha256(repr([tensor.tolist() for tensor in tensors]).encode()).hexdigest()

def training():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(2), nn.Dropout(0.1),
        nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), nn.Flatten(), nn.Linear(64, 3),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        images = torch.randn(8, 1, 10, 10)
        optimizer.zero_grad()
        F.cross_entropy(model(images), torch.randint(3, (8,))).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        images.resize_(10000)
    return digest([*model.state_dict().values(), torch.rand(4)])

def from_arrays():
    import numpy
    data, labels = torch.FloatTensor(numpy.eye(2)), torch.LongTensor(numpy.arange(2))
    model = nn.Linear(2, 2)
    for _ in range(2):
        F.cross_entropy(model(torch.ops.aten.tanh.default(data) + torch.Tensor([1, 2])), labels).backward()

def from_arrays_watched():
    kernels.start("watched/rank0", {"device": "cpu", "kernel_cases": True})
    from_arrays()

def two_optimizers():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    optimizers = [torch.optim.SGD(part.parameters(), 0.1) for part in (first, second)]
    for _ in range(2):
        second(first(torch.ones(2))).sum().backward()
        for optimizer in (optimizers[1], optimizers[1], optimizers[0]):
            optimizer.step()

def inference():
    model, loss = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), nn.MSELoss()
    for _ in range(4):
        loss(model(torch.ones(2)), torch.ones(2))

def forward_called():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    for _ in range(4):
        model.forward(torch.ones(2))

def no_model():
    weight = torch.ones(2, requires_grad=True)
    for _ in range(5):
        (weight * weight).sum().backward()
        with torch.no_grad():
            weight -= 0.1 * weight.grad

def averages():
    model = nn.Linear(2, 2, bias=False)
    frozen, by_data = (nn.Linear(2, 2, bias=False).requires_grad_(False) for _ in range(2))
    listed = [model.weight.detach().clone()]
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        with torch.no_grad():
            frozen.weight.lerp_(model.weight, 0.5)
            by_data.weight.data.lerp_(model.weight.data, 0.5)
            torch._foreach_lerp_(listed, [model.weight], 0.5)
    return [float(weight.norm()) for weight in (frozen.weight, by_data.weight, *listed)]

def in_thread():
    thread = threading.Thread(target=lambda: nn.Linear(2, 2)(torch.ones(2)).cos())
    thread.start()
    thread.join()

def transformed():
    model = nn.Linear(2, 1)
    return float(torch.func.vmap(torch.func.grad(lambda x: model(x).sum().sin()))(torch.ones(3, 2)).norm())

def masked():
    layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
    layer(torch.ones(1, 2, 4), src_key_padding_mask=torch.tensor([[False, True]]))

def built_by_calls():
    class Model(nn.Sequential):
        def __init__(self):
            first = nn.utils.parametrizations.weight_norm(nn.Linear(2, 3))
            super().__init__(first, nn.Linear(len(first(torch.ones(2))), 1))

    model = Model()
    nn.utils.parametrizations.spectral_norm(model[1]).weight.sum()
    model(torch.ones(2))

def wide():
    nn.Sequential(nn.Linear(2, 40000), nn.Tanh())(torch.ones(2))

def idle():
    nn.Linear(2, 2)

def killed():
    inference()
    os.kill(os.getpid(), signal.SIGKILL)

torch.manual_seed(0)
for name, (function, request) in json.loads(sys.argv[1]).items():
    if os.fork() == 0:
        steps = []
        on_step = lambda *step: steps.append(step)
        session = request is not None and capture.start(f"{name}/rank0", request, on_step)
        result = globals()[function]()
        session and session.close()
        with open(f"{name}.json", "w") as file:
            json.dump({"result": result, "steps": steps}, file)
        os._exit(0)
    os.wait()
"""

RUNS = {
    "plain": ("training", None),
    "native": ("training", {"settings": {"native": True}}),
    "by_call": ("training", {"plan": {"step_unit": "call"}}),
    "whole": ("wide", {"plan": {"full_tensors": ["1"]}}),
    **{
        name: (name, {})
        for name in (
            "training",
            "two_optimizers",
            "inference",
            "forward_called",
            "no_model",
            "averages",
            "from_arrays",
            "from_arrays_watched",
            "in_thread",
            "transformed",
            "masked",
            "built_by_calls",
            "idle",
            "killed",
        )
    },
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    variables = {**os.environ, "PYTHONPATH": str(RECORDER), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", DRIVER, json.dumps(RUNS)]
    subprocess.run(command, cwd=folder, env=variables, check=True)
    return folder


def reply(runs, name):
    return json.loads((runs / f"{name}.json").read_text())


def lines(runs, name):
    return [json.loads(line) for line in (runs / name / "rank0/tensors.jsonl").read_text().splitlines()]


def test_capture_leaves_the_numbers_unchanged(runs):
    assert (
        reply(runs, "training")["result"] == reply(runs, "plain")["result"] == reply(runs, "native")["result"]
    )
    assert [line for line in lines(runs, "training") if line["kind"] == "note"] == []
    assert {"share", "probe", "branch", "expected"} <= {line["kind"] for line in lines(runs, "training")}


@pytest.mark.parametrize(
    "name, count",
    [
        ("training", 3),
        ("by_call", 3),
        ("two_optimizers", 2),
        ("inference", 4),
        ("forward_called", 4),
        ("no_model", 5),
        ("built_by_calls", 1),
    ],
)
def test_steps_are_counted(runs, name, count):
    assert [step for step, _ in reply(runs, name)["steps"]] == list(range(1, count + 1))


def test_a_native_run_gives_losses_and_devices_only(runs):
    assert reply(runs, "native")["steps"] == reply(runs, "training")["steps"]
    assert all(loss > 0 for _, loss in reply(runs, "native")["steps"])
    assert {line["kind"] for line in lines(runs, "native")} == {"header", "objective", "step", "end"}
    assert [*next(line["work"] for line in lines(runs, "native") if line["kind"] == "step")] == [
        "cpu float32"
    ]


@pytest.mark.parametrize("name, kind", [("averages", "weight"), ("transformed", "operation")])
def test_results_that_no_module_call_reads_are_recorded(runs, name, kind):
    norms = [line["norm"] for line in lines(runs, name) if line["kind"] == kind]
    for result in torch.tensor(reply(runs, name)["result"]).view(-1).tolist():
        assert pytest.approx(result, rel=1e-6) in norms


def test_a_thread_that_runs_the_model_is_followed_outside_it_too(runs):
    assert "cos" in [line.get("op") for line in lines(runs, "in_thread")]


def test_a_mask_is_recorded_as_the_script_gave_it_and_not_as_this_torch_hands_it_on(runs):
    masks = [line for line in lines(runs, "masked") if line.get("slot", "").endswith("mask")]
    assert [(line["slot"], line["dtype"]) for line in masks] == [("src_key_padding_mask", "bool")]


def test_nothing_is_created_without_computation(runs):
    assert reply(runs, "idle")["steps"] == [] and not (runs / "idle").exists()


def test_a_killed_run_keeps_its_steps(runs):
    from safetensors.torch import load_file

    assert sum(line["kind"] == "step" for line in lines(runs, "killed")) == 4
    for record in (line for line in lines(runs, "killed") if "data" in line):
        stored = load_file(runs / f"killed/rank0/tensors-{record['file']}.safetensors")[str(record["data"])]
        assert stored.double().norm().item() == pytest.approx(record["norm"], rel=1e-5)


def test_chosen_modules_are_kept_whole(runs):
    paths = {line["id"]: line["path"] for line in lines(runs, "whole") if line["kind"] == "module"}
    outputs = {paths[line["module"]]: line for line in lines(runs, "whole") if line["kind"] == "output"}
    assert outputs["0"]["sketch"] and "sketch" not in outputs["1"]


def sketch(tensor):
    with arrays.quiet_arithmetic():
        found = summary.of_tensor(tensor, summary.PLAIN)
    return struct.unpack(f"<2048{'f' if found.dtype == 'float32' else 'd'}", found.data), found.fields


@pytest.mark.parametrize("library", [arrays.xp, torch], ids=["numpy", "torch alone"])
def test_the_sketch_is_the_one_the_format_defines(library, monkeypatch):
    """crates/compare/src/values.rs pins the judge to the same numbers."""
    monkeypatch.setattr(arrays, "xp", library)
    monkeypatch.setattr(summary, "xp", library)
    monkeypatch.setattr(summary, "_signs", summary._signs.__wrapped__)
    ramp = torch.arange(150_000) % 1000
    for values in (ramp, ramp.float(), ramp.half(), ramp.float().view(300, 500).T.contiguous().T):
        assert sketch(values)[0][:4] == (-2336, -2410, -5092, -430)


def test_masks_and_nan_are_counted_and_hide_nothing():
    values = torch.ones(100_000)
    values[[5, 50_000, 99_999]] = torch.tensor([math.nan, -math.inf, torch.finfo().min])
    buckets, fields = sketch(values)
    assert fields["unbounded"][:3] == [1, 0, 2] and fields["norm"] == pytest.approx(99_997**0.5)
    assert all(map(math.isfinite, buckets))
    assert sketch(values.roll(1))[1]["unbounded"] != fields["unbounded"]


def test_watching_the_kernels_adds_no_record(runs):
    def outline(name):
        return [(line["kind"], line.get("op"), line.get("shape")) for line in lines(runs, name)]

    assert ("operation", "tanh", [2, 2]) in outline("from_arrays")
    assert outline("from_arrays_watched") == outline("from_arrays")
