"""A small trigger for each silent fault that has been reported on some device.

Each function is named by its code in assets/device-faults.toml, which holds the title and the source.
"""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
import torch.nn.functional as F

from . import backends
from .trial import Skipped, Wrong, expect, same_as_float64, values, widen

# Kernels that index with 32 bits go wrong past this many elements.
INDEX_LIMIT = 2**31


def strided_update(device: Any) -> None:
    start, top, bottom = values(3, 2), values(3, 2, seed=1), values(3, 2, seed=2).abs() + 1
    updates = {
        "addcdiv_": lambda x, a, b: x.t().addcdiv_(a.t(), b.t(), value=-0.5),
        "addcmul_": lambda x, a, b: x.t().addcmul_(a.t(), b.t(), value=0.5),
        "lerp_": lambda x, a, b: x.t().lerp_(a.t(), 0.5),
    }
    for name, update in updates.items():
        same_as_float64(f"{name} on a transposed tensor", device, update, start, top, bottom)


def strided_random_fill(device: Any) -> None:
    fills = {"normal_": (), "uniform_": (), "exponential_": (), "bernoulli_": (0.5,), "random_": (10,)}
    for name, arguments in fills.items():
        whole = torch.full((32, 32), -100.0, device=device)
        getattr(whole[:, ::2], name)(*arguments)
        whole = whole.cpu()
        if (whole[:, ::2] == -100).any() or (whole[:, 1::2] != -100).any():
            raise Wrong(f"{name} did not fill exactly the elements of a strided view.")


def strided_activation(device: Any) -> None:
    inputs = values(2, 3)
    for name in ("softplus", "silu", "selu", "gelu"):
        activate = getattr(F, name)
        actual = activate(inputs.to(device).movedim(0, 1))
        expect(f"{name} of a transposed tensor", actual, activate(widen(inputs.t())))


def non_blocking_copy(device: Any) -> None:
    # Work in the queue gives each freed source time to be reused before it is read.
    busy = values(256, 256).to(device)
    busy @ busy
    copies = [torch.tensor([n + 1.0]).to(device, non_blocking=True, copy=True) for n in range(64)]
    backends.synchronize(device)
    expect("A non-blocking copy of a temporary", torch.cat(copies), torch.arange(1.0, 65.0))


def element_assignment(device: Any) -> None:
    target, source = torch.zeros(3, device=device), torch.tensor([3.0, 5.0]).to(device)
    target[0] = 1.0
    target[1] = 2.0
    expect("Two scalar writes in a row", target, torch.tensor([1.0, 2.0, 0.0]))
    target[1] = source[0]
    target[2] = source[1]
    expect("Two element copies in a row", target, torch.tensor([1.0, 3.0, 5.0]))


def index_past_end(device: Any) -> None:
    if device.type in ("cuda", "xpu"):
        raise Skipped("On this backend a bad index is a device-side assertion, which ends the process.")
    parent = torch.zeros(8, device=device)
    try:
        parent[:4][torch.tensor([0, 5], device=device)] = torch.tensor([0.0, 1.0], device=device)
        backends.synchronize(device)
        damaged = bool(parent.cpu().any())
    except (IndexError, RuntimeError) as error:
        if isinstance(error, NotImplementedError):
            raise
        return
    if damaged:
        raise Wrong("An index past the end of a slice raised nothing, and wrote outside the slice.")


def attend(what: str, query: Any, key: Any, value: Any, mask: Any = None) -> None:
    """Fused attention on tensors that lie on the device, against its formula in float64."""
    if not hasattr(F, "scaled_dot_product_attention"):
        raise Skipped("This torch has no fused attention.")
    groups = query.shape[1] // key.shape[1]
    if groups > 1 and backends.release(torch.__version__) < (2, 5):
        raise Skipped("This torch has no grouped-query attention.")
    keys, weighted = (widen(x).repeat_interleave(groups, 1) for x in (key, value))
    scores = widen(query) @ keys.transpose(-1, -2) / math.sqrt(query.shape[-1])
    if mask is not None:
        scores = scores.masked_fill(~mask.cpu(), -math.inf)
    options = {"enable_gqa": True} if groups > 1 else {}
    actual = F.scaled_dot_product_attention(query, key, value, attn_mask=mask, **options)
    expect(what, actual, scores.softmax(-1) @ weighted)


def three(device: Any, dtype: Any, *shape: int) -> list[Any]:
    return [values(*shape, dtype=dtype, seed=seed).to(device) for seed in range(3)]


def attention_permuted(device: Any) -> None:
    views = [x.permute(0, 2, 1, 3) for x in three(device, torch.float32, 84, 3, 3, 64)]
    attend("Attention on permuted views", *views)


def attention_long_keys(device: Any) -> None:
    _, key, value = three(device, torch.bfloat16, 1, 2, 1024, 128)
    query = values(1, 8, 1, 128, dtype=torch.bfloat16, seed=3).to(device)
    attend("Grouped attention of one query over 1,024 keys", query, key, value)


def attention_overflow(device: Any) -> None:
    large = torch.full((1, 2, 16, 64), 256.0, dtype=torch.float16).to(device)
    attend("Attention on large float16 values", large, large, large)


def attention_padding_mask(device: Any) -> None:
    kept = torch.arange(64) < torch.tensor([[40], [17]])
    mask = kept[:, None, None, :].expand(2, 1, 64, 64).contiguous().to(device)
    query, key, value = three(device, torch.float16, 2, 4, 64, 128)
    attend("Attention with a padding mask", query, key, value, mask)


def attention_transposed_value(device: Any) -> None:
    query, key, value = three(device, torch.bfloat16, 1, 16, 62, 128)
    attend(
        "Attention with a transposed value", query, key, value.transpose(1, 2).contiguous().transpose(1, 2)
    )


def attention_wide_head(device: Any) -> None:
    attend("Attention with a head of 512", *three(device, torch.float16, 1, 1, 128, 512))


def impossible_draw(device: Any) -> str:
    weights = torch.zeros(151_936)
    weights[::7600] = 1.0
    # On MPS one draw in 220 was impossible, which 4,096 miss once in 10^8. They would take a CPU seconds.
    rounds, rows = {"cpu": (1, 8), "mps": (64, 64)}.get(device.type, (16, 64))
    torch.manual_seed(0)
    table = weights.to(device).repeat(rows, 1)
    drawn = torch.cat([torch.multinomial(table, 1) for _ in range(rounds)]).cpu()
    impossible = int((drawn % 7600 != 0).sum())
    if impossible:
        raise Wrong(f"{impossible} of {len(drawn)} draws picked a category of zero probability.")
    return f"All {len(drawn)} draws were possible ones."


def reseeding(device: Any) -> None:
    def draw(seed: int) -> Any:
        torch.manual_seed(seed)
        return torch.randn(16, device=device).cpu()

    if not torch.equal(draw(7), draw(7)):
        raise Wrong("The same seed gave different draws.")
    if torch.equal(draw(7), draw(8)):
        raise Wrong("Different seeds gave the same draws.")


def half_linear(device: Any) -> None:
    for dtype in (torch.float16, torch.bfloat16):
        shapes = [(8, 64), (32, 64), (32,)]
        inputs = [values(*shape, dtype=dtype, seed=seed) / 16 for seed, shape in enumerate(shapes)]
        same_as_float64(f"A linear layer in {dtype}", device, F.linear, *inputs)


def index_add_after_empty_cache(device: Any) -> None:
    def chain(data: Any, rows: Any) -> Any:
        for _ in range(50):
            data = torch.tanh(data) + 0.5
        getattr(getattr(torch, device.type, None), "empty_cache", lambda: None)()
        return torch.zeros_like(data).index_add_(0, rows, data)

    same_as_float64("index_add_ after empty_cache", device, chain, values(64, 32), torch.arange(64) % 8)


def large_rows(device: Any) -> Any:
    """Bytes of 1 in rows of 1,024, two rows past the index limit. The last row is 7."""
    rows = torch.ones(INDEX_LIMIT // 1024 + 2, 1024, dtype=torch.int8, device=device)
    rows[-1] = 7
    return rows


def large_index_select(device: Any) -> None:
    rows = large_rows(device)
    picked = rows.index_select(0, torch.tensor([0, len(rows) - 1], device=device))
    expect("A row past element 2^31", picked, torch.tensor([[1], [7]]).expand(2, 1024))


def large_cat(device: Any) -> None:
    half = large_rows(device)[:, :512].contiguous()
    joined = torch.cat([half, half], dim=1)
    expect(
        "The end of a concatenation past element 2^31", joined[-2:], torch.tensor([[1], [7]]).expand(2, 1024)
    )


QUICK: list[Callable[[Any], Any]] = [
    strided_update,
    strided_random_fill,
    strided_activation,
    non_blocking_copy,
    element_assignment,
    attention_permuted,
    attention_long_keys,
    attention_overflow,
    attention_padding_mask,
    attention_transposed_value,
    attention_wide_head,
    impossible_draw,
    reseeding,
    half_linear,
    index_add_after_empty_cache,
]
LARGE = [large_index_select, large_cat]
# Some backends report a bad index at a later call, so nothing may follow it.
LAST = [index_past_end]
