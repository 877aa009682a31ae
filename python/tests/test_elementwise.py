"""rmsnorm and smooth_l1_loss."""

import pytest
import torch
from torch.nn import functional

import geok
from support import DTYPES, assert_close, assert_same, exact, leaf


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("weight_dtype", ["same", torch.float32, None])
def test_rmsnorm_against_float64(weight_dtype, dtype, device):
    source = torch.randn(2, 6, 200, device=device).to(dtype)
    weight = torch.randn(97, device=device).to(dtype if weight_dtype == "same" else weight_dtype)
    ours, wide = [leaf(source), leaf(weight)], [exact(source), exact(weight)]
    offset = 1 if weight_dtype else 0
    got = geok.rmsnorm(
        ours[0][:, 1:, 3:100], ours[1] if weight_dtype else None, 0.01, weight_offset=offset
    )
    want = functional.rms_norm(wide[0][:, 1:, 3:100], (97,), eps=0.01)
    want = want * (wide[1] + offset) if weight_dtype else want
    upstream = torch.randn_like(got)
    torch.autograd.backward([got, want], [upstream, upstream.double()])
    assert got.dtype == dtype
    assert_close(got, want)
    assert_close(ours[0].grad, wide[0].grad)
    if weight_dtype:
        assert_close(ours[1].grad, wide[1].grad)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("used", [(0,), (1,), (0, 1)], ids=["out", "sum", "both"])
def test_rmsnorm_with_a_residual(used, dtype, device):
    tensors = [torch.randn(shape, device=device).to(dtype) for shape in [(9, 64), 64, (9, 64)]]
    ours, wide = [leaf(x) for x in tensors], [exact(x) for x in tensors]
    got = geok.rmsnorm(ours[0], ours[1], residual=ours[2])
    want = functional.rms_norm(wide[0] + wide[2], (64,), wide[1], 1e-6), wide[0] + wide[2]
    upstream = torch.randn(2, 9, 64, device=device).to(dtype)
    for results in (got, want):
        sum((results[i] * upstream[i]).sum() for i in used).backward()
    assert_same(ours, tensors)
    for result, expected in zip(got, want, strict=True):
        assert_close(result, expected)
    for x, expected in zip(ours, wide, strict=True):
        assert (x.grad is None) == (expected.grad is None)
        if x.grad is not None:
            assert_close(x.grad, expected.grad)


def test_rmsnorm_in_llamas_order(device):
    x, weight = torch.tensor([[3, 4], [3, 3]], dtype=torch.bfloat16, device=device)
    assert geok.rmsnorm(x, weight)[1] == 3.390625
    assert geok.rmsnorm(x, weight, round_before_weight=True)[1] == 3.40625


def test_rmsnorm_of_columns_and_of_nothing(device):
    x = torch.randn(8, 5, device=device).T
    assert_close(geok.rmsnorm(x), functional.rms_norm(x.double(), (8,), eps=1e-6))
    weight = torch.ones(8, device=device, requires_grad=True)
    geok.rmsnorm(x[:0], weight).sum().backward()
    assert_same(weight.grad, torch.zeros_like(weight))


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("dtypes", [*zip(DTYPES, DTYPES, strict=True), DTYPES[1:]], ids=str)
@pytest.mark.parametrize(
    "shapes", [[(5, 70), (5, 70)], [(2, 1, 40), (3, 40)], [(4, 9), ()]], ids=str
)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_smooth_l1_loss_against_float64(reduction, shapes, dtypes, device):
    tensors = [torch.randn(s, device=device).to(d) for s, d in zip(shapes, dtypes, strict=True)]
    ours, wide = [leaf(x) for x in tensors], [exact(x) for x in tensors]
    got = geok.smooth_l1_loss(*ours, reduction, 0.8)
    want = functional.smooth_l1_loss(*wide, reduction=reduction, beta=0.8)
    upstream = torch.rand_like(got) + 1
    torch.autograd.backward([got, want], [upstream, upstream.double()])
    assert got.dtype == (torch.promote_types(*dtypes) if reduction == "none" else torch.float32)
    assert_close(got, want)
    for x, expected in zip(ours, wide, strict=True):
        assert_close(x.grad, expected.grad)


def test_smooth_l1_loss_takes_every_spelling_of_a_reduction(device):
    x = torch.tensor([0.5, 3.0], device=device)
    spellings = {(0.125, 2.5): ("None", 0), (1.3125,): ("MEAN", None, 1), (2.625,): ("Sum", 2)}
    for want, reductions in spellings.items():
        for reduction in reductions:
            assert tuple(geok.smooth_l1_loss(x, x * 0, reduction).flatten().tolist()) == want
    for reduction in ("average", 3, -1, True, 1.0):
        with pytest.raises(ValueError, match=f"reduction is {reduction!r}"):
            geok.smooth_l1_loss(x, x, reduction)


def test_smooth_l1_loss_keeps_the_memory_format_and_takes_nothing(device):
    x = torch.randn(2, 3, 4, 5, device=device).contiguous(memory_format=torch.channels_last)
    assert geok.smooth_l1_loss(x, x * 2, "none").stride() == x.stride()
    assert geok.smooth_l1_loss(x[:0], x[:1]).isnan()
    assert geok.smooth_l1_loss(x[:1], x[:0], "none").shape == (0, 3, 4, 5)


def test_smooth_l1_loss_into_out(device):
    x, y, out = torch.randn(3, 20, device=device).clone().unbind()
    out = out.clone()
    saved = (leaf(x) * out).sum()
    assert geok.smooth_l1_loss(x, y, "none", out=out) is out
    assert_same(out, geok.smooth_l1_loss(x, y, "none"))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.backward()
    with pytest.raises(RuntimeError, match="cannot be differentiated with out="):
        geok.smooth_l1_loss(leaf(x), y, "none", out=out)
    with torch.no_grad():
        assert_same(geok.smooth_l1_loss(leaf(x), y, out=out[0]), geok.smooth_l1_loss(x, y))
