"""Cases for the policy losses, reverse KL and the log-probabilities."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, bfloat16, float32

import geok

from . import eager
from .calls import describe, forward, pytorch, with_gradient
from .measure import Call, Case, Contestants

_BETA = 0.04


def _rollout(logprobs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Old and reference log-probs, advantages and a mask that counts every token.

    The ratios lie on both sides of the clip but never at its edge, where a rounding would decide
    the gradient.
    """
    steps = torch.tensor([-0.5, -0.1, 0.0, 0.1, 0.5], device=logprobs.device)
    old = logprobs + steps[torch.randint_like(logprobs, len(steps), dtype=torch.long)]
    ref = logprobs + 0.1 * torch.randn_like(logprobs)
    advantages = torch.randn(len(logprobs), device=logprobs.device) + 1
    return old, ref, advantages, torch.ones_like(logprobs, dtype=torch.bool)


def _token_loss(grpo: bool, shape: tuple[int, ...], device: torch.device) -> Contestants:
    logprobs = -3 * torch.rand(shape, device=device)
    rollout = _rollout(logprobs)
    ours = geok.grpo_loss if grpo else geok.bnpo_loss
    theirs = functools.partial(eager.token_loss, grpo=grpo, beta=_BETA)
    return {
        "geok": lambda: functools.partial(ours, logprobs, *rollout, beta=_BETA),
        **pytorch(with_gradient([logprobs], *rollout), theirs),
    }


def _reverse_kl(entry: Any, shape: tuple[int, ...], device: torch.device) -> Contestants:
    student, teacher = torch.randn(2, *shape, dtype=bfloat16, device=device)
    plain, differentiated = forward(student, teacher), with_gradient([student], teacher)
    style = plain if entry is geok.reverse_kl_fwd else differentiated

    def liger() -> Call:
        """Its nearest op takes log-probabilities, which PyTorch makes."""
        from liger_kernel.transformers.functional import liger_jsd

        def loss(*logits: Tensor) -> Any:
            return liger_jsd(*(x.log_softmax(-1, dtype=float32) for x in logits), beta=1.0)

        return style(loss)

    return {
        "geok": lambda: (style if entry is geok.reverse_kl_autograd else plain)(entry),
        **pytorch(style, lambda student, teacher: eager.token_kl(student, teacher).mean()),
        "Liger-Kernel JSD": liger,
    }


def _token_logprobs(
    dtype: torch.dtype, shape: tuple[int, ...], device: torch.device
) -> Contestants:
    logits = torch.randn(shape, dtype=dtype, device=device)
    style = forward(logits, torch.randint(shape[-1], shape[:-1], device=device))

    def trl() -> Call:
        from trl.kernels import selective_log_softmax_and_entropy

        return style(selective_log_softmax_and_entropy)

    return {
        "geok": lambda: style(functools.partial(geok.token_logprobs, return_entropy=True)),
        **pytorch(style, eager.token_logprobs),
        "TRL": trl,
    }


def _policy_loss(shape: tuple[int, ...], device: torch.device) -> Contestants:
    batch, tokens, vocabulary = shape
    padded = torch.randn(batch, tokens + 1, vocabulary, dtype=bfloat16, device=device)
    logits = padded[:, :-1]
    token_ids = torch.randint(vocabulary, (batch, tokens), device=device)
    old, ref, advantages, mask = rollout = _rollout(geok.token_logprobs(logits, token_ids))

    def theirs(logits: Tensor) -> Tensor:
        logprobs = logits.log_softmax(-1, dtype=float32).gather(-1, token_ids[..., None])[..., 0]
        return eager.token_loss(logprobs, *rollout, grpo=True, beta=_BETA)

    def liger() -> Call:
        from liger_kernel.transformers.grpo_loss import triton_grpo_loss

        options = {"eps_high": 0.2, "inplace": False, "loss_type": "grpo", "reduce": True}
        inputs = old, ref, token_ids, advantages, mask.int(), 1.0, _BETA
        both = with_gradient([padded])(lambda x: triton_grpo_loss(x, *inputs, **options)[0])

        def call() -> tuple[Tensor, Tensor]:
            loss, grad = both()
            return loss, grad[:, :-1]

        return call

    ours = functools.partial(geok.policy_loss, loss_type="grpo", beta=_BETA)
    return {
        "geok": lambda: forward(logits, token_ids, *rollout)(ours),
        **pytorch(with_gradient([logits]), theirs),
        "Liger-Kernel": liger,
    }


def _linear_logprobs(shape: tuple[int, ...], device: torch.device) -> Contestants:
    tokens, width, vocabulary = shape
    hidden = torch.randn(tokens, width, dtype=bfloat16, device=device)
    weight = torch.randn(vocabulary, width, dtype=bfloat16, device=device) / width**0.5
    token_ids = torch.randint(vocabulary, (tokens,), device=device)
    style = with_gradient([hidden, weight])

    def ours(hidden: Tensor, weight: Tensor) -> Any:
        return geok.linear_logprobs(hidden, weight, token_ids, return_entropy=True)[0].mean()

    def trl() -> Call:
        from trl.kernels import ChunkedLogProbFunction

        options = 1.0, 32768, None, 1.0, ("entropy",)  # as its GRPOTrainer calls it
        apply = ChunkedLogProbFunction.apply
        return style(lambda h, w: apply(h, w, None, token_ids, *options)[0].mean())

    return {
        "geok": lambda: style(ours),
        **pytorch(style, lambda h, w: eager.token_logprobs(h @ w.T, token_ids)[0].mean()),
        "TRL": trl,
    }


def cases(device: torch.device, small: bool) -> Iterator[Case]:
    part = functools.partial
    kl, long_rows = _reverse_kl, (8192, 151936)
    table: list[tuple[str, torch.dtype, Any, list[tuple[int, ...]]]] = [
        ("bnpo_loss", float32, part(_token_loss, False), [(16, 2048), (512, 16384)]),
        ("grpo_loss", float32, part(_token_loss, True), [(16, 2048), (512, 16384)]),
        ("reverse_kl", bfloat16, part(kl, geok.reverse_kl), [(8192, 32000), (4096, 151936)]),
        ("reverse_kl_fwd", bfloat16, part(kl, geok.reverse_kl_fwd), [(4096, 151936)]),
        ("reverse_kl_autograd", bfloat16, part(kl, geok.reverse_kl_autograd), [(4096, 151936)]),
        ("token_logprobs", bfloat16, part(_token_logprobs, bfloat16), [long_rows]),
        ("token_logprobs", float32, part(_token_logprobs, float32), [long_rows]),
        ("policy_loss", bfloat16, _policy_loss, [(4, 1024, 151936)]),
        ("linear_logprobs", bfloat16, _linear_logprobs, [(8192, 896, 151936)]),
    ]
    for op, dtype, build, shapes in table:
        for shape in [(4, 16, 100)[-len(shapes[0]) :]] if small else shapes:
            yield Case(op, describe(dtype, *shape), part(build, shape, device))
