"""Each check of the device diagnostic passes on the CPU, and fires on a planted fault of its kind."""

import re
from pathlib import Path

import pytest
import torch
from portproof_recorder.doctor import backends, diagnose, faults
from portproof_recorder.protocol import Problem
from torch.utils._python_dispatch import TorchDispatchMode

CPU = torch.device("cpu")
ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
CHECKS = {check.code: check for check in diagnose.checks(large=True)}


class Planted(TorchDispatchMode):
    """Puts `faulty(right, *args)` in place of one operator, except in the float64 reference."""

    def __init__(self, name, faulty):
        super().__init__()
        self.name, self.faulty = name, faulty

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        in_reference = args and getattr(args[0], "dtype", None) == torch.float64
        if func.overloadpacket.__name__ != self.name or in_reference:
            return func(*args, **(kwargs or {}))
        return self.faulty(lambda *given, **changed: func(*given, **{**(kwargs or {}), **changed}), *args)


def as_if_contiguous(tensor):
    return tensor.as_strided(tensor.shape, torch.empty(tensor.shape).stride())


def skips_strided(right, tensor, *rest):
    return right(tensor, *rest) if tensor.is_contiguous() else tensor


def zeroes_past_the_limit(right, *args):
    result = right(*args)
    result.view(-1)[faults.INDEX_LIMIT :] = 0
    return result


def writes_past_the_end(right, view, *rest):
    right(view.as_strided([8], [1]), *rest)
    return view


def last_draw_off_by_one(right, *args):
    drawn = right(*args)
    drawn[-1] += 1
    return drawn


def drifting():
    calls = []

    def faulty(right, *args):
        calls.append(None)
        return right(*args).mul_(1 + len(calls) / 100)

    return faulty


PLANTS = {
    "strided_update": ("addcdiv_", skips_strided),
    "strided_random_fill": ("bernoulli_", skips_strided),
    "strided_activation": ("softplus", lambda right, x, *rest: right(as_if_contiguous(x), *rest)),
    "non_blocking_copy": ("_to_copy", lambda right, x: right(x.new_full([1], 64.0) if len(x) == 1 else x)),
    "element_assignment": ("copy_", lambda right, x, y: right(x.as_strided([2], [1], 0), y)[0]),
    "index_past_end": ("index_put_", writes_past_the_end),
    "large_index_select": (
        "index_select",
        lambda right, x, dim, rows: right(x, dim, rows) * (rows * 1024 < faults.INDEX_LIMIT)[:, None],
    ),
    "large_cat": ("cat", zeroes_past_the_limit),
    "attention_permuted": (ATTENTION, lambda right, q, *rest: right(as_if_contiguous(q), *rest)),
    "attention_long_keys": (ATTENTION, lambda right, q, k, v: right(q, k[:, :, :992], v[:, :, :992])),
    "attention_overflow": (
        ATTENTION,
        lambda right, q, k, v: ((q @ k.transpose(2, 3)).softmax(-1) @ v, right(q, k, v)[1]),
    ),
    "attention_padding_mask": (ATTENTION, lambda right, *args: right(*args, attn_mask=None)),
    "attention_transposed_value": (ATTENTION, lambda right, q, k, v: right(q, k, as_if_contiguous(v))),
    "attention_wide_head": (
        ATTENTION,
        lambda right, q, k, v: right(q, k, torch.cat([v[..., :256]] * 2, dim=-1)),
    ),
    "impossible_draw": ("multinomial", last_draw_off_by_one),
    "reseeding": ("randn", drifting()),
    "half_linear": ("addmm", lambda right, *args: right(*args) * (args[0].dtype != torch.float16)),
    "index_add_after_empty_cache": ("index_add_", lambda right, *args: right(*args).fill_(float("nan"))),
    "repeatability": ("index_add_", drifting()),
    "bfloat16": ("mm", lambda right, *args: right(*args) * 1.2),
    "autocast_float16": ("mm", lambda right, *args: right(*args) * 1.2),
}


@pytest.fixture(autouse=True)
def small_index_limit(monkeypatch):
    monkeypatch.setattr(faults, "INDEX_LIMIT", 2**16)
    monkeypatch.setattr(diagnose, "LARGE_CHECK_BYTES", 1)


@pytest.mark.parametrize("code", PLANTS)
def test_a_check_fires_on_its_fault_alone(code):
    assert diagnose.attempt(CHECKS[code].run, CPU)[0] == "ok"
    with Planted(*PLANTS[code]):
        status, detail = diagnose.attempt(CHECKS[code].run, CPU)
    assert status == "wrong", detail


def test_a_fault_that_strikes_by_chance_gets_the_same_diagnosis_each_time():
    diagnoses = set()
    for seed in range(6):
        torch.manual_seed(seed)
        with Planted("multinomial", lambda right, weights, count: right(weights + 1e-4, count)):
            diagnoses.add(diagnose.attempt(CHECKS["impossible_draw"].run, CPU))
    assert len(diagnoses) == 1


def test_every_known_fault_has_a_source_and_a_planted_fault():
    table = Path(__file__).parents[2] / "assets/device-faults.toml"
    known = {code for code, check in CHECKS.items() if check.group == "known_fault"}
    assert known == set(re.findall(r"^\[(\w+)\]", table.read_text(), re.M))
    assert known <= set(PLANTS)


def test_a_device_that_fails_the_smoke_test_is_faulty(tmp_path):
    with Planted("tanh_backward", lambda right, *args: right(*args) * 1.001):
        diagnosis = diagnose.diagnose("cpu", str(tmp_path / "journal"))
    assert diagnosis["problem"]["code"] == "device_faulty"
    assert [probe["status"] for probe in diagnosis["probes"]] == ["ok", "ok", "wrong"]


@pytest.mark.parametrize("device", ["mps", "rocm", "xpu", "cuda:63", "meta"])
def test_an_absent_device_is_never_replaced_by_the_cpu(device, tmp_path):
    parsed, backend = backends.parse(device)
    if backends.is_built(backend) and backends.device_count(parsed) > (parsed.index or 0):
        pytest.skip("this machine has the device")
    diagnosis = diagnose.diagnose(device, str(tmp_path / "journal"))
    assert diagnosis["problem"]["code"] == "device_unavailable"
    assert "smoke" not in [probe["code"] for probe in diagnosis["probes"]]


def test_names_of_devices(monkeypatch):
    with pytest.raises(Problem, match="not a torch device"):
        backends.parse("gpu")
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert backends.parse("rocm:1") == backends.parse("cuda:1") == (torch.device("cuda:1"), "rocm")


@pytest.mark.parametrize(
    ("version", "macos", "needed"),
    [
        ("2.15.0", "14.7.1", "15.0"),
        ("2.14.0", "14.7.1", None),
        ("2.9.1", "13.6", "14.0"),
        ("2.4.1", "12.2", "12.3"),
        ("2.15.0", "26.0", None),
        ("2.15.0", "10.16", None),
    ],
)
def test_the_oldest_macos_for_mps(version, macos, needed, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setattr(backends.platform, "mac_ver", lambda: (macos, (), ""))
    assert backends.macos_needed() == needed
