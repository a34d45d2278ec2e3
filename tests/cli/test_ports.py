"""Ports that write a part of the script anew, rightly or with a slip that training itself hardly shows."""

import functools
import sys

import pytest
from conftest import BINARY, ROOT

sys.path.insert(0, str(ROOT / "benchmarks/faults"))
from bench import Bench  # noqa: E402

OUTSIDE_MODULES = ("renderer", "loss", "metric", "array", "temperature")


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("runs"), BINARY, [ROOT / "tests/cli/fixtures"])

    @functools.lru_cache(maxsize=None)
    def record(backend, task, part, way, **options):
        run = {"code": {"sha256": way}}
        reply = bench.record(backend, run, task=task, steps=3, options={part: way, **options})
        assert reply["status"] == "stopped", reply["error"]
        return reply

    yield lambda task, part, old, new, **options: bench.compare(
        record("usual", task, part, old, **options), record("plain", task, part, new, **options)
    )
    bench.close()


@pytest.fixture
def port(compare):
    def port(part, old, new):
        return compare("ports:outside_modules" if part in OUTSIDE_MODULES else "ports:train", part, old, new)

    return port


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
        ("middle", "chunks 1", "chunks 4"),
        ("middle", "chunks 3", "chunks 1"),
        ("middle", "chunks 3", "chunks 4"),
        ("middle", "heads", "heads first"),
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
        ("middle", "chunks 1", "chunks 4 reversed", ("1", "forward", 0), "The output differs"),
        ("middle", "chunks 1", "chunks 4 tanh", ("1", "forward", 0), "The output differs"),
        ("middle", "chunks 1", "chunks 4 detached", ("1", "backward", 0), "differs"),
        ("middle", "heads", "heads first unturned", ("1", "forward", 0), "has the shape"),
        ("middle", "heads", "heads first scaled", ("1", "forward", 0), "has the shape"),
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


@pytest.mark.parametrize(
    "wrapper, use, old, slip",
    [
        *(
            (wrapper, "beside", "torch", "slip")
            for wrapper in ("object", "distribution", "queue", "deep", "many")
        ),
        *((wrapper, "alone", "torch", "slip") for wrapper in ("sealed", "array", "list", "attribute")),
        *((wrapper, "training", "torch", "slip") for wrapper in ("object", "number", "attribute")),
        ("attribute", "beside", "torch", "scaled"),
        ("array", "beside", "torch", "scaled"),
        ("part", "beside", "torch", "slip"),
        ("slice", "beside", "torch", "slip"),
        ("array", "beside", "kernel", "slip"),
        ("counts", "alone", "torch", "slip"),
    ],
)
def test_a_result_that_a_network_hands_over_in_another_way_is_followed(compare, wrapper, use, old, slip):
    def port(new):
        return compare("handovers:run", "formula", old, new, wrapper=wrapper, use=use)

    assert unsettled(port("own")) == ""
    assert "(handovers.py:" in unsettled(port(slip))


@pytest.mark.parametrize("wrapper", ["object", "namespace", "distribution"])
def test_an_object_that_a_network_returns_is_its_output(compare, wrapper):
    def port(new):
        return compare("handovers:run", "formula", "torch", new, wrapper=wrapper, use="alone")

    assert unsettled(port("own")) == ""
    assert (port("slip")["verdict"], port("slip")["origin"]["name"]) == ("diverged", "Network")


def test_zeros_that_a_network_hands_over_prove_nothing(compare):
    comparison = compare("handovers:run", "formula", "torch", "torch", wrapper="zeros", use="alone")
    assert comparison["verdict"] == "inconclusive"


def test_a_port_may_do_without_a_kernels_working_values(compare):
    comparison = compare(
        "handovers:run", "formula", "kernel", "own", wrapper="working values", use="training"
    )
    assert unsettled(comparison) == ""


@pytest.mark.parametrize(
    "old, new", [("added", "pairs"), ("pairs", "added"), ("keys", "added"), ("keys", "pairs")]
)
def test_a_mask_may_change_its_form_but_not_its_meaning(compare, old, new):
    assert unsettled(compare("masks:train", "form", old, new)) == ""
    assert compare("masks:train", "form", old, f"{new} shifted")["verdict"] == "diverged"


def test_a_difference_behind_a_recoded_mask_points_to_the_padding(compare):
    comparison = compare("masks:train", "form", "keys zeroed", "added")
    assert (comparison["verdict"], comparison["origin"]["name"]) == ("diverged", "attention")
    assert "without padding" in comparison["summary"]
    assert "padding" not in compare("masks:train", "form", "added", "added shifted")["summary"]
