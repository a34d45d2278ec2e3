"""The scan's table of operators that MPS lacks, against what the installed torch really runs."""

import re
from pathlib import Path

import pytest
import tomllib
import torch
from torch.utils._python_dispatch import TorchDispatchMode

ROWS = tomllib.loads((Path(__file__).parents[2] / "assets/scan/operators.toml").read_text())["row"]
CASES = [(name, row) for row in ROWS if "operator" in row for name in row["names"]]


def arguments(name):
    """For the function, or else for the layer's constructor and then for its call."""
    x = lambda *shape: torch.rand(shape, requires_grad=True)  # noqa: E731
    whole = lambda *shape: torch.zeros(shape, dtype=torch.long)  # noqa: E731
    word = name.rsplit(".", 1)[1].lower().replace("_", "")
    sides = [4] * int(word[-2]) if word.endswith(("1d", "2d", "3d")) else []
    if "unpool" in word:
        return [x(1, 1, *sides), whole(1, 1, *sides)], [2]
    if "pool" in word:
        fractional = [2, 2] if "fractional" in word else [2]
        return [x(1, 1, *sides)], fractional
    if word == "embeddingbag":
        return [whole(1, 2)], [3, 3] if name.endswith("Bag") else [x(3, 3)]
    return {
        "multimarginloss": ([x(2, 2), whole(2)], []),
        "multilabelmarginloss": ([x(2, 2), whole(2, 2)], []),
        "channelshuffle": ([x(1, 4, 2)], [2]),
        "ormqr": ([x(2, 2), x(2), x(2, 2)], []),
        "take": ([x(2), whole(1)], []),
        "heaviside": ([x(2), x(2)], []),
        "ctcloss": ([x(4, 1, 2), whole(1, 1) + 1, [4], [1]], []),
        "lusolve": ([x(2, 2), torch.tensor([1, 2], dtype=torch.int32), x(2, 2)], []),
        "gridsample": ([x(1, 1, 2, 2), x(1, 2, 2, 2), "bilinear", "zeros", False], []),
        "cdist": ([x(2, 2), x(2, 2)], []),
        "svdlowrank": ([x(8, 8)], []),
    }.get(word, ([x(2, 2)], []))


class Seen(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operators.add(operator.name().removeprefix("aten::"))
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize(("name", "row"), CASES, ids=[name for name, _ in CASES])
def test_a_listed_name_runs_its_operator_in_the_listed_pass(name, row):
    function, (inputs, settings) = eval(name), arguments(name)
    with Seen() as forward:
        result = function(*settings)(*inputs) if isinstance(function, type) else function(*inputs, *settings)
    assert (row["operator"] in forward.operators) != row.get("gradient", False)
    if row.get("gradient"):
        with Seen() as backward:
            result.sum().backward()
        assert row["operator"] in backward.operators


@pytest.mark.parametrize(
    ("operator", "original", "finish"),
    [
        ("adaptive_max_pool3d", "torch.nn.AdaptiveMaxPool3d(1)(x).flatten(1)", "({}).values"),
        ("channel_shuffle", "torch.channel_shuffle(x, groups)", "{}"),
        ("_pdist_forward", "torch.pdist(x.flatten(1))", "({}).flatten(1).norm(dim=1)"),
    ],
)
def test_a_replacement_gives_the_same_values(operator, original, finish):
    (advice,) = [row["instead"] for row in ROWS if row.get("operator") == operator]
    replacement, *setup = re.findall("`(.+?)`", advice)
    names = {"torch": torch, "x": torch.rand(3, 4, 2, 2, 2), "groups": 2}
    exec("\n".join(setup), names)
    torch.testing.assert_close(eval(finish.format(replacement), names), eval(original, names))
