"""RMSNorm, with an optional fused residual."""

from typing import Any

from torch import Tensor

from .. import _C
from .._autograd import ONCE, Gradient
from .._dispatch import Outputs, Run, define
from .tensors import like, per_row, rows


@define(
    "rmsnorm_backward(Tensor x, Tensor? weight, Tensor rstd, Tensor grad_out, "
    "Tensor? grad_residual, float weight_offset, int flags, bool with_weight) -> (Tensor, Tensor?)",
    ONCE,
)
def _rmsnorm_backward(run: Run, *arguments: Any) -> Outputs:
    x, weight, rstd, grad_out, grad_residual, weight_offset, flags, with_weight = arguments
    grad_x = like(x)
    grad_weight = like(weight) if with_weight else None
    run.lib.rmsnorm_backward(
        x=rows(x),
        weight=rows(weight),
        rstd=rstd,
        grad_out=rows(grad_out),
        grad_residual=rows(grad_residual),
        grad_x=grad_x,
        grad_weight=grad_weight,
        weight_offset=weight_offset,
        flags=flags,
    )
    return grad_x, grad_weight


def _save(inputs: Outputs, outputs: Outputs) -> Outputs:
    (x, weight, *_), (_, total, rstd) = inputs, outputs
    return x if total is None else total, weight, rstd


def _backward(
    ctx: Any, saved: Outputs, grad_out: Tensor | None, grad_total: Tensor | None
) -> Outputs:
    _, with_weight, with_residual = ctx.needs_input_grad[:3]
    grad_x, grad_weight = grad_total, None
    if grad_out is not None:
        grad_x, grad_weight = _rmsnorm_backward(
            *saved, grad_out, grad_total, *ctx.options[1:], with_weight
        )
    return grad_x, grad_weight, grad_x if with_residual else None


@define(
    "rmsnorm(Tensor hidden_states, Tensor? weight, Tensor? residual, float eps, "
    "float weight_offset, int flags) -> (Tensor, Tensor?, Tensor?)",
    Gradient(3, 2, _save, _backward),
)
def _rmsnorm(run: Run, *arguments: Any) -> Outputs:
    x, weight, residual, eps, weight_offset, flags = arguments
    out = like(x)
    total = None if residual is None else like(x)
    rstd = per_row(x) if run.for_backward else None
    run.lib.rmsnorm(
        x=rows(x),
        weight=rows(weight),
        out=out,
        residual=rows(residual),
        residual_out=total,
        rstd=rstd,
        eps=eps,
        weight_offset=weight_offset,
        flags=flags,
    )
    return out, total, rstd


def rmsnorm(
    hidden_states: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-6,
    *,
    residual: Tensor | None = None,
    weight_offset: float = 0.0,
    round_before_weight: bool = False,
) -> Any:
    """x * rsqrt(mean(x * x) + eps) * (weight + weight_offset), over the last dimension.

    Differentiable in hidden_states, weight and residual.

    Args:
        hidden_states: (..., width).
        weight: (width), in the dtype of hidden_states or in fp32.
        residual: Like hidden_states. With it, x is their fp32 sum and the result is the pair
            (normalised x, x rounded to their dtype). Neither input is changed.
        weight_offset: Gemma's is 1.
        round_before_weight: Llama's order: round to the input's dtype, then multiply by the weight.
    """
    flags = _C.RMSNORM_ROUND_BEFORE_WEIGHT if round_before_weight else 0
    outputs = _rmsnorm(hidden_states, weight, residual, eps, weight_offset, flags)
    return outputs[0] if residual is None else outputs[:2]
