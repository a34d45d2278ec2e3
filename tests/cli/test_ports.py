"""Ports that write a part of the script anew, rightly or with a slip that training itself hardly shows."""

import functools
import sys

import pytest
from conftest import BINARY, ROOT

sys.path.insert(0, str(ROOT / "benchmarks/faults"))
from bench import Bench  # noqa: E402

OUTSIDE_MODULES = ("renderer", "loss", "metric", "array", "temperature")


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("runs"), BINARY, [ROOT / "tests/cli/fixtures"])

    @functools.lru_cache(maxsize=None)
    def record(backend, part, way):
        run = {"code": {"sha256": way}}
        task = "ports:outside_modules" if part in OUTSIDE_MODULES else "ports:train"
        reply = bench.record(backend, run, task=task, steps=3, options={part: way})
        assert reply["status"] == "stopped", reply["error"]
        return reply

    yield lambda part, old, new: bench.compare(record("usual", part, old), record("plain", part, new))
    bench.close()


def unsettled(comparison):
    assert comparison["verdict"] == "equivalent_with_reservations", comparison["summary"]
    return " ".join(it["message"] for it in comparison["reservations"] if it["code"] == "results_differ")


@pytest.mark.parametrize(
    "part, old, new",
    [
        ("middle", "torch", "own"),
        ("middle", "own", "torch"),
        ("middle", "torch", "own renamed"),
        ("middle", "instance", "instance"),
        ("middle", "centred", "centred"),
        ("clip", "torch", "own"),
        ("clip", "idle", ""),
        ("clip", "", "idle"),
        ("average", "in place", "lerp"),
        ("average", "foreach", "lerp"),
        ("average", "module in place", "module rebound"),
        ("score", "torch", "own"),
        ("backward", "apart", "summed"),
        ("backward", "summed", "apart"),
        *((part, "kernel", new) for part in OUTSIDE_MODULES[:4] for new in ("kernel", "torch")),
        ("temperature", "1", "1"),
    ],
)
def test_a_right_port_passes(port, part, old, new):
    assert unsettled(port(part, old, new)) == ""


@pytest.mark.parametrize(
    "part, old, new, origin, words",
    [
        ("middle", "torch", "own unbiased", ("1", "forward", 0), "The output differs"),
        ("middle", "centred", "centred tanh", ("1", "forward", 0), "gelu differs"),
        ("middle", "torch", "slow", ("1", "forward", 0), "buffer running_mean"),
        ("middle", "torch", "own frozen", ("1", "forward", 0), "buffer running_mean"),
        ("middle", "instance", "instance slow", ("1", "forward", 0), "buffer running_mean"),
        ("clip", "torch", "", ("0.weight", "optimizer", 0), "only the baseline clipped"),
        ("clip", "", "own", ("0.weight", "optimizer", 0), "only the candidate clipped"),
        (
            "average",
            "module in place",
            "module rebound swapped",
            ("0.weight", "optimizer", 1),
            "update differs",
        ),
        ("renderer", "kernel", "slip", ("(script)", "forward", 0), "loss differs"),
        ("loss", "kernel", "slip", ("(script)", "forward", 0), "loss differs"),
        ("backward", "apart", "unscaled", ("(script)", "forward", 0), "loss differs"),
        ("backward", "apart", "summed lost", ("3", "backward", 0), "gradient of 3.bias differs"),
    ],
)
def test_a_slip_diverges(port, part, old, new, origin, words):
    comparison = port(part, old, new)
    found = tuple((comparison["origin"] or {}).get(key) for key in ("name", "phase", "step"))
    assert (comparison["verdict"], found) == ("diverged", origin), comparison["summary"]
    assert words in comparison["summary"]
    assert "read the changes" in comparison["next_step"]


@pytest.mark.parametrize(
    "part, old, new, words",
    [
        ("middle", "torch", "own biased statistic", "buffer running_var of 1"),
        ("middle", "torch", "own renamed swapped", "buffer running_mean of 1"),
        ("average", "in place", "lerp swapped", "result of add (ports.py"),
        ("average", "foreach", "lerp swapped", "update of"),
        ("average", "in place", "", "result of add (ports.py"),
        ("score", "torch", "own wrong axis", "result of cross_entropy"),
        ("metric", "kernel", "slip", "result of mean"),
        ("array", "kernel", "slip", "result of unseen work"),
        ("temperature", "1", "1.01", "result of softmax"),
    ],
)
def test_a_result_that_the_rule_cannot_judge_is_named(port, part, old, new, words):
    assert words in unsettled(port(part, old, new))
