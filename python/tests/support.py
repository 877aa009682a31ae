"""Inputs, the one comparison, and a sample call of every op."""

import os
import subprocess
import sys
from pathlib import Path

import torch

import geok

ROOT = Path(__file__).parents[2]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-3, torch.bfloat16: 6e-3}


def assert_close(got, want, tolerance=None):
    """In relative norm, by got's dtype. NaN fails, and infinities must match."""
    assert got.shape == want.shape
    tolerance = tolerance or TOLERANCE[got.dtype]
    got, want = got.detach().double().cpu(), want.detach().double().cpu()
    infinite = want.isinf()
    assert torch.equal(got[infinite], want[infinite])
    error, size = (got - want)[~infinite].norm(), want[~infinite].norm()
    assert error <= tolerance * size, f"error {error:.3g} in a norm of {size:.3g}"


def assert_same(got, want):
    """Bit for bit, through tuples and dicts."""
    torch.testing.assert_close(got, want, rtol=0, atol=0)


def leaf(x):
    return x.detach().clone().requires_grad_()


def exact(x):
    """A float64 copy that gets a gradient of its own."""
    return x.detach().double().requires_grad_()


def rollout(logprobs):
    """Old and reference log-probs, advantages and a ragged mask. Some ratios are clipped."""
    batch, tokens = logprobs.shape
    logprobs = logprobs.detach().float()
    steps = logprobs.new_tensor([-0.5, -0.1, 0.05, 0.15, 0.6])
    old = logprobs + steps[torch.randint_like(logprobs, len(steps), dtype=torch.long)]
    ref = logprobs + 0.5 * torch.randn_like(logprobs)
    advantages = torch.linspace(-1, 2, batch, device=logprobs.device)
    lengths = torch.linspace(tokens, 1, batch, device=logprobs.device)
    return old, ref, advantages, torch.arange(tokens, device=logprobs.device) < lengths[:, None]


def paged_batch(q_lens, kv_lens, device, page_size=4, heads=4, dim=64, dtype=torch.bfloat16):
    """paged_attention's tensors in its order, and last the lengths of the last pages."""

    def ints(values):
        return torch.as_tensor(values, dtype=torch.int32, device=device)

    pages = [-(-length // page_size) for length in kv_lens]
    q = torch.randn(sum(q_lens), heads, dim, device=device).to(dtype)
    k, v = torch.randn(2, 2 * sum(pages), page_size, 2, dim, device=device).to(dtype)
    tables = [ints(torch.tensor([0, *each]).cumsum(0)) for each in (q_lens, pages)]
    last = ints([(length - 1) % page_size + 1 for length in kv_lens])
    return q, k, v, *tables, ints(torch.randperm(2 * sum(pages))[: sum(pages)]), last


def samples(device, batch=3):
    """By name: (function, inputs, how many of the first inputs have gradients)."""
    logits, teacher = torch.randn(2, batch, 5, 37, device=device).clone().unbind()
    ids = torch.randint(37, (batch, 5), device=device)
    logprobs = logits.log_softmax(-1).gather(-1, ids[..., None])[..., 0]
    rest = rollout(logprobs)
    count = torch.tensor(7, device=device)
    x, residual, weight = (torch.randn(s, device=device) for s in [(batch, 24), (batch, 24), 24])
    head = torch.randn(37, 24, device=device)
    table = {
        "rmsnorm": (lambda *a: geok.rmsnorm(*a), (x, weight), 2),
        "rmsnorm_residual": (
            lambda x, w, r: geok.rmsnorm(x, w, residual=r),
            (x, weight, residual),
            3,
        ),
        "smooth_l1_loss": (lambda *a: geok.smooth_l1_loss(*a), (x, residual), 2),
        "smooth_l1_loss_none": (lambda *a: geok.smooth_l1_loss(*a, "NONE", 0.5), (x, weight), 2),
        "token_logprobs": (
            lambda *a: geok.token_logprobs(*a, return_entropy=True),
            (logits, ids, rest[3]),
            1,
        ),
        "linear_logprobs": (
            lambda *a: geok.linear_logprobs(*a, return_entropy=True, chunk_bytes=160),
            (x, head, ids[:, 0].clone()),
            2,
        ),
        "paged_attention": (
            lambda *a: geok.paged_attention(*a[:-1], kv_last_page_len=a[-1]),
            paged_batch([2] * batch, [6] * batch, device),
            0,
        ),
    }
    losses = {
        "bnpo_loss": (lambda f: lambda *a: f(*a[:-1], beta=0.1, denominator=a[-1])),
        "grpo_loss": (lambda f: lambda *a: f(*a, beta=0.1)),
        "policy_loss": (lambda f: lambda *a: f(*a, beta=0.1, denominator=9)),
        "reverse_kl": (lambda f: lambda *a: f(*a, temperature=2)),
    }
    inputs = {
        "bnpo_loss": (logprobs, *rest, count),
        "grpo_loss": (logprobs, *rest),
        "policy_loss": (logits, ids, *rest),
        "reverse_kl": (logits, teacher, rest[3]),
    }
    for name, bind in losses.items():
        for entry, gradients in (("", 0), ("_fwd", 0), ("_autograd", 1)):
            table[name + entry] = bind(getattr(geok, name + entry)), inputs[name], gradients
    return table


SAMPLES = list(samples("cpu"))
DIFFERENTIABLE = [name for name, sample in samples("cpu").items() if sample[2]]
NO_BACKWARD = [name for name in SAMPLES if name not in DIFFERENTIABLE]


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def outputs_and_gradients(function, inputs, gradients):
    leaves = [leaf(x) for x in inputs[:gradients]]
    outputs = as_tuple(function(*leaves, *inputs[gradients:]))
    if not leaves:
        return outputs
    upstream = [(1.5 + x.detach().sin()) for x in outputs]
    return *outputs, *torch.autograd.grad(outputs, leaves, upstream)


def python(*arguments, check=True, **environment):
    """Runs another interpreter."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def on_two_ranks(script, *arguments):
    """Runs a test file's __main__ under torchrun, on the CPU."""
    launch = "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"
    return python(*launch, "--standalone", script, *arguments, CUDA_VISIBLE_DEVICES="")
