import math
import sys

import pytest
import torch

import geok
from geok.bench import eager
from support import DTYPES, assert_close, assert_same, exact, leaf, on_two_ranks, python, rollout

OPTIONS = {"epsilon": 0.15, "epsilon_high": 0.3, "beta": 0.1}


def logprobs_on(device, dtype=torch.float32):
    return (-3 * torch.rand(4, 19, device=device)).to(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["bnpo_loss", "grpo_loss"])
def test_three_entries_against_float64(name, dtype, device):
    logprobs = logprobs_on(device, dtype)
    rest = rollout(logprobs)
    options = OPTIONS | {"weights": torch.rand(4, 1, device=device) + 0.5}
    wide = exact(logprobs)
    want = eager.token_loss(wide, *rest, grpo=name == "grpo_loss", **options)
    want.backward()

    loss, grad = getattr(geok, name)(logprobs, *rest, **options)
    assert (loss.dtype, grad.dtype) == (torch.float32, dtype)
    assert_close(loss, want)
    assert_close(grad, wide.grad)
    assert_close(getattr(geok, name + "_fwd")(logprobs, *rest, **options), want)
    ours = leaf(logprobs)
    loss = getattr(geok, name + "_autograd")(ours, *rest, **options)
    loss.backward()
    assert_close(loss, want)
    assert_same(ours.grad, grad)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float64])
def test_masked_tokens_are_skipped(dtype, device):
    logprobs = torch.tensor([[-1, math.nan]], device=device)
    mask = torch.tensor([[1, 0]], device=device).to(dtype)
    ones = torch.ones(1, device=device)
    loss, grad = geok.grpo_loss(logprobs, None, logprobs, ones, mask, beta=0.1)
    assert (loss.item(), grad.tolist()) == (-1, [[-1, 0]])


def test_sliced_and_transposed_inputs(device):
    logprobs = logprobs_on(device)
    tensors = logprobs, *rollout(logprobs)
    strided = [torch.stack([x, x], -1)[..., 1] for x in tensors]
    strided[0] = logprobs.T.contiguous().T
    for got, want in zip(*(geok.grpo_loss(*t, **OPTIONS) for t in (strided, tensors)), strict=True):
        assert_close(got, want)


def test_denominator_and_scale_as_people_pass_them(device):
    logprobs = logprobs_on(device)
    rest = rollout(logprobs)
    loss, grad = geok.bnpo_loss(logprobs, *rest, beta=0)
    count = rest[3].sum()
    twice = 2 * count
    for value in (twice, twice.item(), float(twice), twice.cpu(), twice.float()[None]):
        options = {"beta": 0, "denominator": value, "grad_scale": value}
        halved, scaled = geok.bnpo_loss(logprobs, *rest, **options)
        assert_close(halved, loss / 2)
        assert_close(scaled, grad * count)
    nothing = geok.bnpo_loss(logprobs, *rest, beta=0, denominator=count * 0)
    assert_same(nothing, (loss * 0, grad * 0))


def test_the_upstream_gradient_is_applied_before_rounding(device):
    logprobs = torch.full((1, 1), -12, dtype=torch.float16, device=device, requires_grad=True)
    zero = torch.zeros(1, 1, device=device)
    (geok.bnpo_loss_autograd(logprobs, None, zero, zero, beta=1) / 16).backward()
    assert_close(logprobs.grad, zero - math.expm1(12) / 16)


def test_metrics(device):
    logprobs = leaf(logprobs_on(device))
    old, ref, advantages, mask = rest = rollout(logprobs)
    ratio, distance = (logprobs - old).exp(), (ref - logprobs).double()
    low = (ratio < 0.85) & (advantages[:, None] < 0)
    high = (ratio > 1.3) & (advantages[:, None] > 0)
    want = {"kl": distance.expm1() - distance, "clip_low": low, "clip_high": high}
    want["clip"] = low | high
    for entry in (geok.grpo_loss, geok.grpo_loss_fwd, geok.grpo_loss_autograd):
        metrics = entry(logprobs, *rest, **OPTIONS, return_metrics=True)[-1]
        assert metrics.keys() == want.keys()
        for name, values in want.items():
            assert not metrics[name].requires_grad
            assert values[mask].any()
            assert_close(metrics[name], values[mask].double().mean())


def test_a_reference_without_beta_warns_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import geok, torch, warnings\n"
        "warnings.simplefilter('always')\n"
        "x = torch.zeros(1, 2)\n"
        "geok.bnpo_loss(x, x, None, x); geok.bnpo_loss(x, x, x, x, beta=0)\n"
        "assert geok.bnpo_loss_fwd(x, x, x + 1, x) == 0\n"
        "geok.grpo_loss(x, x, x, x, x)\n"
    )
    warned = [line for line in python(script).stderr.splitlines() if "KL term is off" in line]
    assert len(warned) == 1
    assert warned[0].startswith(f"{script}:5: UserWarning")


def model_and_batch():
    torch.manual_seed(0)
    model, features = torch.nn.Linear(6, 1), torch.randn(4, 19, 6)
    return model, features, rollout(model(features)[..., 0])


def test_two_ranks_with_a_shared_denominator_match_one_process(tmp_path):
    on_two_ranks(__file__, tmp_path)
    model, features, rest = model_and_batch()
    loss = geok.bnpo_loss_autograd(model(features)[..., 0], *rest, **OPTIONS)
    loss.backward()
    ranks = [torch.load(tmp_path / str(rank), weights_only=True) for rank in (0, 1)]
    assert_close((ranks[0][0] + ranks[1][0]) / 2, loss)
    for _, grad in ranks:
        assert_close(grad, model.weight.grad)


def rank_main(folder):
    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    model, features, rest = model_and_batch()
    features, *rest = (x.chunk(2)[rank] for x in (features, *rest))
    count = rest[3].sum()
    torch.distributed.all_reduce(count)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    logprobs = parallel(features)[..., 0]
    loss = geok.bnpo_loss_autograd(logprobs, *rest, **OPTIONS, denominator=count / 2)
    loss.backward()
    torch.save((loss.detach(), model.weight.grad), f"{folder}/{rank}")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    rank_main(sys.argv[1])
