"""What every op owes to autograd."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import geok
from geok.bench import eager
from support import (
    DIFFERENTIABLE,
    NO_BACKWARD,
    SAMPLES,
    as_tuple,
    assert_close,
    assert_same,
    exact,
    leaf,
    outputs_and_gradients,
    rollout,
    samples,
)


def recorded(name, device, wrap=lambda function: function):
    """The op's first output, and its first input, which requires a gradient."""
    function, (first, *rest), _ = samples(device)[name]
    first = leaf(first)
    return as_tuple(wrap(function)(first, *rest))[0], first


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_second_backward_with_scaled_stride_0_and_negated_upstreams(name, device):
    output, first = recorded(name, device)
    before = first.clone()
    one = torch.ones((), device=device)

    def gradient(upstream):
        return torch.autograd.grad(output, first, upstream, retain_graph=True)[0]

    want = gradient(torch.ones_like(output))
    assert want.any()
    assert_same(gradient(torch.ones_like(output)), want)
    assert_close(gradient((-2.5 * one).expand(output.shape)), -2.5 * want)
    assert_close(gradient(torch._neg_view(torch.ones_like(output))), -want)
    assert_same(first, before)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_second_derivative_is_refused(name, device):
    output, first = recorded(name, device)
    (grad,) = torch.autograd.grad(output.sum(), first, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiated twice"):
        (grad.square().sum() + first.sum()).backward()


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", NO_BACKWARD)
def test_an_op_with_no_backward_refuses(name, wrap, device):
    output, first = recorded(name, device, wrap)
    with pytest.raises(RuntimeError, match="has no backward"):
        (output.sum() + first.sum()).backward()


def test_a_fused_gradient_is_a_constant(device):
    function, (first, *rest), _ = samples(device)["grpo_loss"]
    first = leaf(first)
    _, grad = function(first, *rest)
    (grad * first).sum().backward()
    assert_same(first.grad, grad)


@pytest.mark.parametrize(
    ("name", "index", "argument"),
    [
        ("grpo_loss_autograd", 1, "old_policy_logprobs"),
        ("grpo_loss_autograd", 3, "advantages"),
        ("policy_loss_autograd", 3, "ref_logprobs"),
        ("reverse_kl_autograd", 1, "teacher_logits"),
    ],
)
def test_an_input_that_gets_no_gradient_is_refused(name, index, argument, device):
    function, inputs, _ = samples(device)[name]
    inputs = [leaf(x) if i == index else x for i, x in enumerate(inputs)]
    with pytest.raises(ValueError, match=f"^{name}: {argument} requires a gradient"):
        function(*inputs)
    with torch.no_grad():
        assert function(*inputs).isfinite()


def test_other_derivatives_are_refused():
    x = torch.randn(2, 8)
    with forward_ad.dual_level():
        assert geok.rmsnorm(x).isfinite().all()
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            geok.rmsnorm(forward_ad.make_dual(x, x))
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(geok.rmsnorm, (x,), (x,))
    with pytest.raises(TypeError, match="temperature must be a number; it gets no gradient"):
        geok.reverse_kl_autograd(x, x, temperature=leaf(torch.tensor(2.0)))


def test_two_losses_on_one_tensor(device):
    logits, teacher = torch.randn(2, 3, 5, 37, device=device)
    ids = torch.randint(37, (3, 5), device=device)
    ours, wide = leaf(logits), exact(logits)
    logprobs = eager.token_logprobs(wide, ids)[0]
    rest = rollout(logprobs)
    policy = geok.policy_loss_autograd(ours, ids, *rest, beta=0.1)
    (policy + 0.3 * geok.reverse_kl_autograd(ours, teacher)).backward()
    policy = eager.token_loss(logprobs, *rest, grpo=False, beta=0.1)
    (policy + 0.3 * eager.token_kl(wide, teacher.double()).mean()).backward()
    assert_close(ours.grad, wide.grad)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_checkpointing(name, device):
    function, *rest = samples(device)[name]
    got = outputs_and_gradients(lambda *a: checkpoint(function, *a, use_reentrant=False), *rest)
    assert_same(got, outputs_and_gradients(function, *rest))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", SAMPLES)
def test_without_gradients(name, mode, device):
    function, (first, *rest), _ = samples(device)[name]
    want, first = function(first, *rest), leaf(first)
    with mode():
        got = function(first, *rest)
    assert not any(x.requires_grad for x in as_tuple(got))
    assert_same(got, want)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "linear_logprobs"])
def test_autocast_changes_nothing(name, device):
    sample = samples(device)[name]
    with torch.autocast(device, dtype=torch.bfloat16):
        got = outputs_and_gradients(*sample)
    assert_same(got, outputs_and_gradients(*sample))
