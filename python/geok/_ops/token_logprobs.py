"""Log-probabilities of chosen tokens, and entropies, from logits."""

from typing import Any

from torch import Tensor

from .. import _C
from .._autograd import ONCE, Gradient
from .._dispatch import Outputs, Run, define
from .tensors import gradient_for, per_row, rows


@define(
    "token_logprobs_backward(Tensor logits, Tensor token_ids, Tensor? mask, Tensor stats, "
    "Tensor? grad_logprobs, Tensor? grad_entropy, float temperature) -> Tensor",
    ONCE,
)
def _token_logprobs_backward(run: Run, *arguments: Any) -> Tensor:
    logits, token_ids, mask, stats, grad_logprobs, grad_entropy, temperature = arguments
    logits = rows(logits)
    grad = gradient_for(run, logits)
    run.lib.token_logprobs_backward(
        logits=logits,
        token_ids=token_ids,
        mask=mask,
        stats=stats,
        grad_logprobs=grad_logprobs,
        grad_entropy=grad_entropy,
        grad_logits=grad,
        temperature=temperature,
    )
    return grad


def _backward(
    ctx: Any, saved: Outputs, grad_logprobs: Tensor | None, grad_entropy: Tensor | None
) -> Outputs:
    arguments = (*saved, grad_logprobs, grad_entropy, ctx.options[0])
    return (_token_logprobs_backward(*arguments, inplace=ctx.inplace),)


@define(
    "token_logprobs(Tensor logits, Tensor token_ids, Tensor? mask, float temperature, "
    "bool with_entropy) -> (Tensor, Tensor?, Tensor?)",
    Gradient(1, 2, lambda inputs, outputs: (*inputs[:3], outputs[2]), _backward),
)
def _token_logprobs(run: Run, *arguments: Any) -> Outputs:
    logits, token_ids, mask, temperature, with_entropy = arguments
    logprobs = per_row(logits)
    entropy = per_row(logits) if with_entropy else None
    stats = per_row(logits, _C.TOKEN_STATS) if run.for_backward else None
    run.lib.token_logprobs(
        logits=rows(logits),
        token_ids=token_ids,
        mask=mask,
        logprobs=logprobs,
        entropy=entropy,
        stats=stats,
        temperature=temperature,
    )
    return logprobs, entropy, stats


def token_logprobs(
    logits: Tensor,
    token_ids: Tensor,
    mask: Tensor | None = None,
    *,
    temperature: float = 1.0,
    return_entropy: bool = False,
    inplace: bool = False,
) -> Any:
    """log_softmax(logits / temperature) at token_ids, in fp32, from one read. Differentiable.

    Args:
        logits: (..., V).
        token_ids: (...), int32 or int64. A row whose id is -100 is never read, and gives 0.
        mask: (...), of any dtype. The same holds for a row where it is 0.
        return_entropy: Return (logprobs, entropy). The entropy is differentiable too.
        inplace: Let the backward overwrite the logits. It can then run only once.
    """
    logprobs, entropy, _ = _token_logprobs(
        logits, token_ids, mask, temperature, return_entropy, inplace=inplace
    )
    return (logprobs, entropy) if return_entropy else logprobs
