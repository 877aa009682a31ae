"""Bad input raises ValueError or TypeError, and never crashes the interpreter."""

import math

import pytest
import torch

import geok
from support import SAMPLES, assert_same, paged_batch, samples


def attend(device, dim=128, **options):
    return geok.paged_attention(*paged_batch([1], [4], device, dim=dim)[:-1], **options)


CASES = [
    (lambda x: geok.rmsnorm(x, x[0, :5]), ValueError, r"rmsnorm: weight.*\(5\)"),
    (lambda x: geok.rmsnorm(x.double()), TypeError, "rmsnorm: x.*fp64"),
    (lambda x: geok.rmsnorm(x.cfloat()), TypeError, "x has dtype torch.complex64"),
    (lambda x: geok.rmsnorm(x.to(torch.float8_e4m3fn)), TypeError, "rmsnorm: x"),
    (lambda x: geok.rmsnorm(x[(None,) * 7]), ValueError, "ndim 9.*at most 8"),
    (lambda x: geok.rmsnorm(x[0, 0]), ValueError, "rmsnorm: x"),
    (lambda x: geok.rmsnorm(x, eps=-1), ValueError, "eps"),
    (lambda x: geok.rmsnorm(x, eps="small"), TypeError, "eps must be a number, not .*str"),
    (lambda x: geok.rmsnorm(x, eps=10**400), ValueError, "eps is too large"),
    (lambda x: geok.rmsnorm(x.tolist()), TypeError, "hidden_states must be a torch.Tensor"),
    (lambda x: geok.rmsnorm(x.to_sparse()), TypeError, "hidden_states must be a dense"),
    (lambda x: geok.smooth_l1_loss(x, x[:, :3]), ValueError, r"\(4, 8\).*\(4, 3\)"),
    (lambda x: geok.smooth_l1_loss(x, x[:, :3], "none"), ValueError, r"\(4, 8\).*\(4, 3\)"),
    (lambda x: geok.smooth_l1_loss(x, x, beta=math.nan), ValueError, "beta"),
    (lambda x: geok.smooth_l1_loss(x, x, 0, out=x[0].clone().expand(4, 8)), ValueError, "loss"),
    (lambda x: geok.grpo_loss(x, x, None, x, None), ValueError, "grpo_loss: .*mask"),
    (lambda x: geok.bnpo_loss(x, x, None, x, beta=0.1), ValueError, "ref_logprobs"),
    (lambda x: geok.bnpo_loss(x, x, None, x, epsilon=-1), ValueError, "epsilon"),
    (lambda x: geok.bnpo_loss(x, x, None, x, denominator=x[0]), ValueError, "one element"),
    (lambda x: geok.bnpo_loss(x, x, None, x, denominator="7"), TypeError, "denominator"),
    (lambda x: geok.reverse_kl(x, x[:, :7]), ValueError, "8.*7|7.*8"),
    (lambda x: geok.reverse_kl(x, x, temperature=0), ValueError, "temperature"),
    (lambda x: geok.token_logprobs(x, x[:, 0]), TypeError, "token_ids"),
    (lambda x: geok.policy_loss(x, x, x, x, x, loss_type="dapo"), ValueError, "a denominator"),
    (lambda x: geok.linear_logprobs(x, x.T, x[:, 0].long()), ValueError, r"weight \(8, 4\)"),
    (lambda x: geok.linear_logprobs(x, x, x[0].long()), ValueError, "token_ids has shape"),
    (lambda x: geok.linear_logprobs(x.long(), x, x[:, 0].long()), TypeError, "int64"),
    (lambda x: geok.linear_logprobs(x, x, x[:, 0].long(), chunk_bytes=0), ValueError, "chunk"),
    (lambda x: geok.linear_logprobs(x[:0], x, x[:0, 0].long(), temperature=-1), ValueError, "-1"),
    (lambda x: geok.linear_logprobs(x, x, x[:, 0].long(), chunk_bytes="1G"), ValueError, "'1G'"),
    (lambda x: attend(x.device, dim=96), ValueError, "96.*64, 128"),
    (lambda x: attend(x.device, window_left=2.5), ValueError, "window_left is 2.5"),
]


@pytest.mark.parametrize(("call", "error", "message"), CASES, ids=[case[2] for case in CASES])
def test_bad_input(call, error, message, device):
    with pytest.raises(error, match=message):
        call(torch.ones(4, 8, device=device))


@pytest.mark.parametrize("name", SAMPLES)
def test_any_argument_of_a_wrong_kind(name, device):
    function, inputs, _ = samples(device)[name]
    for i, good in enumerate(inputs):
        odd = torch.ones((2,) * 7, dtype=good.dtype, device=device)
        for bad in ("text", [1.0], good.cfloat(), good.to_sparse(), odd):
            with pytest.raises((TypeError, ValueError)):
                function(*inputs[:i], bad, *inputs[i + 1 :])


@pytest.mark.parametrize("start", [0, 3])
def test_a_view_of_freed_storage(start, device):
    x = torch.ones(200, 400, device=device)
    view = x[start:]
    x.untyped_storage().resize_(0)
    with pytest.raises((TypeError, ValueError), match="rmsnorm: x"):
        geok.rmsnorm(view)


def test_a_refused_call_changes_nothing(device):
    logits = torch.randn(4, 8, device=device)
    before, version = logits.clone(), logits._version
    with pytest.raises(ValueError, match="temperature"):
        geok.reverse_kl(logits, before, temperature=-1, inplace=True)
    assert_same(logits, before)
    assert logits._version == version


def test_a_token_out_of_range(device):
    logits, ids = torch.zeros(2, 8, device=device), torch.tensor([0, 8], device=device)
    if device == "cuda":
        assert geok.token_logprobs(logits, ids).isnan().tolist() == [False, True]
    try:
        geok.configure(check=True)
        with pytest.raises(ValueError, match=r"token_ids.*8"):
            geok.token_logprobs(logits, ids)
    finally:
        geok.configure(check=None)


@pytest.mark.gpu
def test_tensors_on_different_devices():
    x = torch.ones(4, 8)
    with pytest.raises(ValueError, match=r"weight.*host"):
        geok.rmsnorm(x.cuda(), x[0])
    with pytest.raises(ValueError, match="denominator is on GPU 0"):
        geok.reverse_kl(x, x, denominator=x.sum().cuda())
