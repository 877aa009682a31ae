"""The ops in plain PyTorch, as people write them. They compute in fp32, or in float64 if given
that, which is how the tests use them.
"""

import torch
from torch import Tensor


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def token_loss(
    logprobs: Tensor,
    old: Tensor | None,
    ref: Tensor | None,
    advantages: Tensor,
    mask: Tensor,
    *,
    grpo: bool,
    epsilon: float = 0.2,
    epsilon_high: float = 0.2,
    beta: float = 0.0,
    weights: Tensor | None = None,
) -> Tensor:
    advantages = advantages.reshape(len(advantages), -1)
    ratio = torch.exp(logprobs - (logprobs.detach() if old is None else old))
    clipped = ratio.clamp(1 - epsilon, 1 + epsilon_high)
    loss = -torch.min(ratio * advantages, clipped * advantages)
    if weights is not None:
        loss = loss * weights
    if ref is not None:
        loss = loss + beta * (torch.exp(ref - logprobs) - (ref - logprobs) - 1)
    if grpo:
        return ((loss * mask).sum(-1) / mask.sum(-1).clamp(min=1)).mean()
    return (loss * mask).sum() / mask.sum().clamp(min=1)


def token_kl(student: Tensor, teacher: Tensor) -> Tensor:
    log_p, log_q = _wide(student).log_softmax(-1), _wide(teacher).log_softmax(-1)
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def token_logprobs(logits: Tensor, token_ids: Tensor) -> tuple[Tensor, Tensor]:
    """With the entropies."""
    log_p = _wide(logits).log_softmax(-1)
    return log_p.gather(-1, token_ids[..., None])[..., 0], -(log_p.exp() * log_p).sum(-1)
