"""Calibration and the inspector, through the real recorder."""

import pytest
from conftest import STANDIN_FOLDER

SCRIPT = """
    import torch
    from torch import nn

    class Steep(nn.Module):
        # Ill-conditioned in a way that the default rule cannot know of.
        def forward(self, x):
            return 1e4 * torch.special.sinc(3e3 * x + 1e4)

    model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), Steep()).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        optimizer.zero_grad()
        model(torch.randn(8, 16).cuda()).sin().mean().backward()
        optimizer.step()
"""
COMMAND = ("--steps", 1, "--", "python", "train.py")


def test_calibration_reports_repeatability_and_loosens_only_what_needs_it(portproof, make_project):
    project = make_project({"train.py": SCRIPT})
    found = portproof.json("calibrate", "--device", "cpu", "--write", *COMMAND, cwd=project)
    trials = [(trial["identical"], trial["within"]) for trial in found["trials"]]
    assert trials == [(True, True), (False, False), (False, False)]
    assert [entry["pattern"] for entry in found["rule"]["overrides"]] == ["2"]
    assert found["rule"] == portproof.json("plan", cwd=project)["rule"]


def test_a_fault_on_a_second_device_can_be_inspected(portproof, make_project):
    project = make_project({"train.py": SCRIPT})
    standin = {"PYTHONPATH": STANDIN_FOLDER, "STANDIN_WRONG": "aten::gelu"}
    portproof.json("record", "--device", "cpu", "--out", "a.portproof", *COMMAND, cwd=project)
    portproof.json(
        "record", "--device", "standin", "--out", "b.portproof", *COMMAND, cwd=project, env=standin
    )
    check = portproof.json("compare", "a.portproof", "b.portproof", cwd=project, code=1)
    assert (check["origin"]["name"], check["origin"]["phase"]) == ("1", "forward")

    detail = portproof.json("inspect", check["id"], check["origin"]["row"])
    assert detail["difference"]["relative_l2"] == pytest.approx(0.01, rel=1e-3)
    assert not detail["difference"]["estimated"]
    assert sum(bin["count"] for bin in detail["histogram"]) == 8 * 32
    assert (detail["map"]["rows"], detail["map"]["columns"]) == (8, 32)
    worst = detail["worst"][0]
    assert detail["map"]["cells"][32 * worst["index"][0] + worst["index"][1]] == max(detail["map"]["cells"])
    marked = [line["text"] for line in detail["source"] if line["line"] == check["origin"]["place"]["line"]]
    assert "model(torch.randn" in marked[0]
    assert portproof.json("inspect", check["id"], 10**6, code=2)["error"]["code"] == "row_not_found"
