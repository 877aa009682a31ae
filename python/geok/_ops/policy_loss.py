"""BNPO or GRPO straight from logits."""

from typing import Any

from torch import Tensor

from .. import _C
from .._dispatch import Outputs, Run
from .loss import Number, define_loss, either, split
from .tensors import floats, gradient_for, per_row, rows
from .token_loss import default_beta, name_metrics

_LOSS_TYPES = {"bnpo": _C.LOSS_BNPO, "grpo": _C.LOSS_GRPO}


@define_loss(
    "policy_loss",
    "Tensor logits, Tensor token_ids, Tensor? old_policy_logprobs, Tensor? ref_logprobs, "
    "Tensor advantages, Tensor? completions_mask, Tensor? weights, Tensor? denominator",
    "float? divisor, str loss_type, float temperature, float epsilon, float? epsilon_high, "
    "float? beta",
    3,
    lambda means, logprobs, entropy: {
        **name_metrics(means),
        "logprobs": logprobs,
        "entropy": entropy,
    },
)
def _loss(run: Run, *arguments: Any) -> Outputs:
    logits, token_ids, old, ref, advantages, mask, weights, denominator, divisor = arguments[:9]
    loss_type, temperature, epsilon, epsilon_high, beta = arguments[9:14]
    with_metrics, grad_scale, scale, with_grad = arguments[14:]
    if str(loss_type).lower() not in _LOSS_TYPES:
        raise ValueError(
            f"policy_loss: loss_type is {loss_type!r}, but must be 'bnpo' or 'grpo'; "
            "TRL's dapo and dr_grpo are 'bnpo' with a denominator"
        )
    logits = rows(logits)
    loss = floats(logits)
    grad = gradient_for(run, logits) if with_grad else None
    means = floats(logits, _C.METRIC_COUNT) if with_metrics else None
    logprobs, entropy = (per_row(logits), per_row(logits)) if with_metrics else (None, None)
    entry = run.lib.policy_loss if with_grad else run.lib.policy_loss_fwd
    entry(
        logits=logits,
        token_ids=token_ids,
        old_logprobs=old,
        ref_logprobs=ref,
        advantages=advantages,
        mask=mask,
        weights=weights,
        loss=loss,
        grad=grad,
        metrics=means,
        logprobs=logprobs,
        entropy=entropy,
        loss_type=_LOSS_TYPES[loss_type.lower()],
        temperature=temperature,
        epsilon=epsilon,
        epsilon_high=epsilon_high,
        beta=default_beta(ref) if beta is None else beta,
        denominator=either(denominator, divisor),
        grad_scale=either(grad_scale, scale),
    )
    return loss, grad, means, logprobs, entropy


def policy_loss(
    logits: Tensor,
    token_ids: Tensor,
    old_policy_logprobs: Tensor | None,
    ref_logprobs: Tensor | None,
    advantages: Tensor,
    completions_mask: Tensor | None = None,
    *,
    loss_type: str = "bnpo",
    temperature: float = 1.0,
    epsilon: float = 0.2,
    epsilon_high: float | None = None,
    beta: float | None = None,
    denominator: Number = None,
    weights: Tensor | None = None,
    grad_scale: Number = None,
    inplace: bool = False,
    return_metrics: bool = False,
) -> Any:
    """bnpo_loss or grpo_loss of token_logprobs(logits, token_ids). Returns (loss, grad).

    The other arguments are bnpo_loss's.

    Args:
        logits: (batch, tokens, V), such as logits[:, :-1]. The gradient is for these.
        token_ids: (batch, tokens), int32 or int64. An id of -100 is skipped.
        loss_type: "bnpo", or "grpo", which needs the mask and takes no denominator.
        temperature: The logits are divided by it.
        inplace: Let the gradient overwrite the logits.
        return_metrics: Also return bnpo_loss's dict, with "logprobs" and "entropy" for each token.
            All are detached; for an entropy bonus use token_logprobs.
    """
    tensors = logits, token_ids, old_policy_logprobs, ref_logprobs, advantages, completions_mask
    options = loss_type, temperature, epsilon, epsilon_high, beta
    return _loss.fused(
        (*tensors, weights, *split(denominator, logits), *options),
        return_metrics,
        grad_scale,
        inplace,
    )


def policy_loss_fwd(
    logits: Tensor,
    token_ids: Tensor,
    old_policy_logprobs: Tensor | None,
    ref_logprobs: Tensor | None,
    advantages: Tensor,
    completions_mask: Tensor | None = None,
    *,
    loss_type: str = "bnpo",
    temperature: float = 1.0,
    epsilon: float = 0.2,
    epsilon_high: float | None = None,
    beta: float | None = None,
    denominator: Number = None,
    weights: Tensor | None = None,
    return_metrics: bool = False,
) -> Any:
    """policy_loss's loss alone. It cannot be back-propagated."""
    tensors = logits, token_ids, old_policy_logprobs, ref_logprobs, advantages, completions_mask
    options = loss_type, temperature, epsilon, epsilon_high, beta
    return _loss.fwd((*tensors, weights, *split(denominator, logits), *options), return_metrics)


def policy_loss_autograd(
    logits: Tensor,
    token_ids: Tensor,
    old_policy_logprobs: Tensor | None,
    ref_logprobs: Tensor | None,
    advantages: Tensor,
    completions_mask: Tensor | None = None,
    *,
    loss_type: str = "bnpo",
    temperature: float = 1.0,
    epsilon: float = 0.2,
    epsilon_high: float | None = None,
    beta: float | None = None,
    denominator: Number = None,
    weights: Tensor | None = None,
    inplace: bool = False,
    return_metrics: bool = False,
) -> Any:
    """policy_loss's loss, which can be back-propagated to the logits.

    With `inplace` the backward may overwrite them, and can then run only once.
    """
    tensors = logits, token_ids, old_policy_logprobs, ref_logprobs, advantages, completions_mask
    options = loss_type, temperature, epsilon, epsilon_high, beta
    return _loss.autograd(
        (*tensors, weights, *split(denominator, logits), *options), return_metrics, inplace
    )
