"""`portproof compare` on files that NumPy, safetensors and torch really wrote, and on loss logs."""

import argparse
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT
from safetensors.torch import save_file

sys.path.insert(0, str(ROOT / "benchmarks/faults"))
from bench import pack  # noqa: E402


def refusal(portproof, *arguments):
    result = portproof("compare", *arguments)
    assert result.code == 2, result
    return result.stderr


def test_every_format_holds_the_same_tensors(portproof, tmp_path):
    random = np.random.default_rng(0)
    arrays = {
        code: (random.random((3, 4, 5)) * 9).astype(code)
        for code in ["f2", "f4", "f8", "c8", "i1", "u8", "?"]
    }
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    foreign = {name: np.asfortranarray(a.astype(a.dtype.newbyteorder(">"))) for name, a in arrays.items()}
    np.savez(tmp_path / "stored.npz", **arrays)
    np.savez_compressed(tmp_path / "résultat final.npz", **foreign)
    save_file(tensors, tmp_path / "a.safetensors")
    save_file(tensors, tmp_path / "safetensors under another name.bin")
    torch.save(tensors, tmp_path / "a.pt")

    for name in ["résultat final.npz", "a.safetensors", "safetensors under another name.bin", "a.pt"]:
        result = portproof.json("compare", tmp_path / "stored.npz", tmp_path / name)
        assert (result["verdict"], result["reservations"], result["origin"]) == ("equivalent", [], None)
        assert "the same values: 420 elements in 7 tensors" in result["summary"]


def test_another_order_of_summation_passes_and_another_formula_does_not(portproof, tmp_path):
    torch.manual_seed(0)
    inputs, weight = torch.randn(256, 2048), torch.randn(2048, 256)
    usual, reordered = inputs @ weight, inputs.flip(1) @ weight.flip(0)
    np.save(tmp_path / "usual.npy", torch.nn.functional.gelu(usual))
    np.save(tmp_path / "reordered.npy", torch.nn.functional.gelu(reordered))
    np.save(tmp_path / "exact.npy", torch.nn.functional.gelu(usual / 45))
    save_file(
        {"gelu": torch.nn.functional.gelu(usual / 45, approximate="tanh")}, tmp_path / "tanh.safetensors"
    )

    healthy = (tmp_path / "usual.npy", tmp_path / "reordered.npy")
    assert portproof.json("compare", *healthy)["verdict"] == "equivalent"
    assert portproof.json("compare", *healthy, "--elementwise", code=1)["verdict"] == "diverged"
    faulty = portproof.json("compare", tmp_path / "exact.npy", tmp_path / "tanh.safetensors", code=1)
    assert faulty["verdict"] == "diverged"
    assert 1e-4 < faulty["rows"][0]["error"] < 5e-4


@pytest.mark.skipif(torch.__version__ < "2.16", reason="needs a torch that refuses the old format")
def test_the_old_format_is_not_called_damaged(portproof, tmp_path):
    torch.save(torch.ones(1), tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    assert "from before torch 1.6" in refusal(portproof, tmp_path / "old.pt", tmp_path / "old.pt")


def test_a_checkpoint_is_read_whatever_it_nests(portproof, tmp_path):
    def checkpoint(device, moment):
        dense = torch.arange(6.0).reshape(2, 3)
        return {
            "model": {
                "view": dense.t()[1:],
                "sparse": dense.to_sparse(),
                "z": dense.to(torch.complex128).conj(),
            },
            "optimizer": {"state": {0: {"exp_avg": torch.nn.Parameter(dense * moment)}}},
            "args": argparse.Namespace(lr=0.1, device=device),
            "history": [2.5, 1.25],
            "accuracy": np.float64(0.75),
            "order": np.arange(4)[::-1],
        }

    torch.save(
        checkpoint("cuda", 0.5), tmp_path / "a.pt", _use_new_zipfile_serialization=torch.__version__ >= "2.16"
    )
    torch.save(checkpoint("mps", 0.6), tmp_path / "b.pth.tar")
    result = portproof.json("compare", tmp_path / "a.pt", tmp_path / "b.pth.tar", code=1)

    assert [origin["name"] for origin in result["origins"]] == ["optimizer.state.0.exp_avg"]
    assert [(row["name"], row["shape"], row["difference"]["baseline"]["peak"]) for row in result["rows"]] == [
        ("model.view", [2, 2], 5),
        ("model.sparse", [2, 3], 5),
        ("model.z", [2, 3], 5),
        ("optimizer.state.0.exp_avg", [2, 3], 2.5),
        ("args.lr", [], 0.1),
        ("history", [2], 2.5),
        ("accuracy", [], 0.75),
        ("order", [4], 3),
    ]
    assert "Text and metadata, which differ in args.device." in result["not_tested"]


def test_code_in_a_checkpoint_is_never_run(portproof, tmp_path):
    marker = tmp_path / "marker"

    class OpensAFile:
        def __reduce__(self):
            return open, (str(marker), "w")

    torch.save({"weight": torch.ones(2), "extra": OpensAFile()}, tmp_path / "a.pt")
    message = refusal(portproof, tmp_path / "a.pt", tmp_path / "a.pt")
    assert "would run code" in message and "state_dict" in message
    assert not marker.exists()


def test_unreadable_input_is_refused_with_its_cause(portproof, tmp_path):
    good = tmp_path / "good.npy"
    np.save(good, np.ones(100))
    (tmp_path / "short.npy").write_bytes(good.read_bytes()[:-8])
    (tmp_path / "empty.pt").touch()
    (tmp_path / "folder.npz").mkdir()
    (tmp_path / "log.csv").write_text("step,loss\n0,1.5\n")
    np.save(tmp_path / "objects.npy", {"loss": 1.5})

    for name, cause in [
        ("short.npy", "cut short"),
        ("empty.pt", "is empty"),
        ("absent.safetensors", "Check the spelling"),
        ("folder.npz", "not a regular file"),
        ("objects.npy", "never unpickles"),
        ("log.csv", "cannot be compared with each other"),
    ]:
        assert cause in refusal(portproof, good, tmp_path / name)
    assert "between 0 and 0.5" in refusal(portproof, good, good, "--tolerance", "2")


def test_flags_settle_what_a_log_leaves_open(portproof, tmp_path):
    old, new = tmp_path / "old.csv", tmp_path / "new.jsonl"
    old.write_text(
        "Versuch 3\r\n\r\nStep;d_loss;g_loss\r\n1;1,386;2,303\r\n2;1,201;2,154\r\n", encoding="utf-16"
    )
    new.write_text(
        '{"step": 0, "g_loss": 2.30259, "d_loss": 1.38629}\n{"step": 1, "g_loss": 2.15441, "d_loss": NaN}\n'
    )

    assert '"d_loss" and "g_loss"' in refusal(portproof, old, new)
    assert "--decimal comma" in refusal(portproof, old, new, "--loss-column", "g_loss")
    settled = ["compare", old, new, "--decimal", "comma", "--loss-column"]
    assert portproof.json(*settled, "g_loss")["verdict"] == "equivalent"
    assert portproof.json(*settled, "d_loss", code=1)["origin"]["step"] == 2


def test_an_old_log_is_a_weaker_baseline_for_a_run(portproof, make_project):
    script = """
        import torch
        model = torch.nn.Linear(1, 1, bias=False).cuda()
        torch.nn.init.ones_(model.weight)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        while True:
            optimizer.zero_grad()
            model(torch.ones(1).cuda()).square().sum().backward()
            optimizer.step()
    """
    logs = {
        "same.csv": "step,loss\n1,1.0\n2,0.64\n3,0.4096\n4,0.2621\n",
        "other.csv": "step,loss\n1,1.0\n2,0.66\n",
    }
    project = make_project({"train.py": script, **logs})
    record = ["record", "--device", "cpu", "--steps", 3, "--out", "run.portproof", "--", "python", "train.py"]
    portproof.json(*record, cwd=project)

    same = portproof.json("compare", "same.csv", "run.portproof", cwd=project)
    assert same["verdict"] == "equivalent_with_reservations"
    assert {"log_baseline", "partial_log"} <= {reservation["code"] for reservation in same["reservations"]}
    assert [pair["step"] for pair in same["losses"]] == [1, 2, 3]
    other = portproof.json("compare", "other.csv", "run.portproof", cwd=project, code=1)
    assert (other["verdict"], other["origin"]["name"], other["origin"]["step"]) == ("diverged", "loss", 2)


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"samples": []}, "recorded no loss"),
        ({"device": "mps"}, "meant for mps"),
        ({"status": "failed"}, "failed before its planned end"),
    ],
)
def test_a_run_that_proves_nothing_does_not_pass_against_a_log(portproof, tmp_path, change, reason):
    log, run = tmp_path / "log.csv", tmp_path / "run"
    log.write_text("step,loss\n0,1.5\n1,1.25\n")
    run.mkdir()
    samples = [{"steps": 1, "loss": 1.5}, {"steps": 2, "loss": 1.25}]
    fields = {"status": "stopped", "steps": 2, "samples": samples, "facts": {"backend": "cpu"}, **change}
    comparison = portproof.json("compare", log, pack(run, fields), code=1)
    assert comparison["verdict"] == "inconclusive"
    assert reason in comparison["summary"]
