"""Smooth L1 loss."""

import itertools
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._autograd import ONCE, Gradient, Refusal
from .._dispatch import Outputs, Run, define
from .tensors import floats

_REDUCTIONS = {"none": _C.REDUCTION_NONE, "mean": _C.REDUCTION_MEAN, "sum": _C.REDUCTION_SUM}


def _elementwise(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """A tensor of the broadcast shape. If there is none, the C library will say so."""
    if x.shape == y.shape:
        return torch.empty_like(x, dtype=dtype)
    sizes = itertools.zip_longest(reversed(x.shape), reversed(y.shape), fillvalue=1)
    return x.new_empty([b if a == 1 else a for a, b in sizes][::-1], dtype=dtype)


def _new_loss(x: Tensor, y: Tensor, reduction: int) -> Tensor:
    if reduction != _C.REDUCTION_NONE:
        return floats(x)
    return _elementwise(x, y, x.dtype if x.dtype == y.dtype else torch.float32)


def _new_gradient(x: Tensor, other: Tensor) -> Tensor:
    """Of the broadcast shape, and in fp32 if it has yet to be summed to x's."""
    whole = x.dim() >= other.dim() and all(
        a != 1 or b == 1 for a, b in zip(reversed(x.shape), reversed(other.shape), strict=False)
    )
    return _elementwise(x, other, x.dtype if whole else torch.float32)


@define(
    "smooth_l1_loss_backward(Tensor input, Tensor target, Tensor upstream, int reduction, "
    "float beta, bool with_input, bool with_target) -> (Tensor?, Tensor?)",
    ONCE,
)
def _smooth_l1_loss_backward(run: Run, *arguments: Any) -> Outputs:
    x, y, upstream, reduction, beta, with_input, with_target = arguments
    grad = _new_gradient(x, y) if with_input else None
    grad_target = _new_gradient(y, x) if with_target else None
    reduced = reduction != _C.REDUCTION_NONE
    run.lib.smooth_l1_loss(
        input=x,
        target=y,
        grad=grad,
        grad_target=grad_target,
        upstream=None if reduced else upstream,
        grad_scale=upstream if reduced else None,
        reduction=reduction,
        beta=beta,
    )
    return grad, grad_target


def _backward(ctx: Any, saved: Outputs, upstream: Tensor) -> Outputs:
    grads = _smooth_l1_loss_backward(*saved, upstream, *ctx.options, *ctx.needs_input_grad[:2])
    return tuple(
        None if grad is None else grad.sum_to_size(x.shape).to(x.dtype)
        for grad, x in zip(grads, saved, strict=True)
    )


@define(
    "smooth_l1_loss(Tensor input, Tensor target, int reduction, float beta) -> Tensor",
    Gradient(2, 1, lambda inputs, outputs: inputs[:2], _backward),
)
def _smooth_l1_loss(run: Run, x: Tensor, y: Tensor, reduction: int, beta: float) -> Tensor:
    loss = _new_loss(x, y, reduction)
    run.lib.smooth_l1_loss_fwd(input=x, target=y, loss=loss, reduction=reduction, beta=beta)
    return loss


@define(
    "smooth_l1_loss_out(Tensor input, Tensor target, Tensor(a!) out, int reduction, float beta)"
    " -> ()",
    Refusal("geok's smooth_l1_loss cannot be differentiated with out=; use torch.no_grad()"),
)
def _smooth_l1_loss_out(run: Run, *arguments: Any) -> None:
    x, y, out, reduction, beta = arguments
    run.lib.smooth_l1_loss_fwd(input=x, target=y, loss=out, reduction=reduction, beta=beta)


def _reduction_number(reduction: str | int | None) -> int:
    if reduction is None:
        return _C.REDUCTION_MEAN
    if isinstance(reduction, str) and reduction.lower() in _REDUCTIONS:
        return _REDUCTIONS[reduction.lower()]
    if type(reduction) is int and 0 <= reduction < len(_REDUCTIONS):
        return reduction
    raise ValueError(
        f"smooth_l1_loss: reduction is {reduction!r}, but must be 'none', 'mean' or 'sum', "
        "0, 1 or 2 for those, or None for the mean"
    )


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    reduction: str | int | None = "mean",
    beta: float = 1.0,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """PyTorch's smooth L1 loss, differentiable in both inputs, which broadcast.

    Args:
        reduction: "none", "mean" or "sum" in any letter case; ATen's 0, 1 or 2; or None for the
            mean. A mean or a sum is fp32. An unreduced loss has the inputs' promoted dtype.
        beta: Where the loss turns from quadratic to linear. 0 gives the L1 loss.
        out: Receives the result, whose shape and dtype it must have.
    """
    if out is None:
        loss: Tensor = _smooth_l1_loss(input, target, _reduction_number(reduction), beta)
        return loss
    _smooth_l1_loss_out(input, target, out, _reduction_number(reduction), beta)
    return out
