"""Reverse KL divergence between two sets of logits."""

from typing import Any

from torch import Tensor

from .._dispatch import Outputs, Run
from .loss import Number, define_loss, either, split
from .tensors import floats, gradient_for, per_row, rows


@define_loss(
    "reverse_kl",
    "Tensor student_logits, Tensor teacher_logits, Tensor? completions_mask, Tensor? denominator",
    "float? divisor, float temperature",
    1,
    lambda token_kl: {"token_kl": token_kl},
)
def _loss(run: Run, *arguments: Any) -> Outputs:
    student, teacher, mask, denominator, divisor = arguments[:5]
    temperature, with_metrics, grad_scale, scale, with_grad = arguments[5:]
    student = rows(student)
    loss = floats(student)
    grad = gradient_for(run, student) if with_grad else None
    token_kl = per_row(student) if with_metrics else None
    entry = run.lib.reverse_kl if with_grad else run.lib.reverse_kl_fwd
    entry(
        student=student,
        teacher=rows(teacher),
        mask=mask,
        loss=loss,
        token_kl=token_kl,
        grad=grad,
        temperature=temperature,
        denominator=either(denominator, divisor),
        grad_scale=either(grad_scale, scale),
    )
    return loss, grad, token_kl


def reverse_kl(
    student_logits: Tensor,
    teacher_logits: Tensor,
    completions_mask: Tensor | None = None,
    *,
    temperature: float = 1.0,
    denominator: Number = None,
    grad_scale: Number = None,
    inplace: bool = False,
    return_metrics: bool = False,
) -> Any:
    """The mean over counted tokens of KL(student || teacher). Returns (loss, grad).

    Args:
        student_logits: (..., V). The gradient is for these, in their dtype.
        teacher_logits: The same shape.
        completions_mask: (...), of any dtype. Rows where it is 0 are never read.
        temperature: Both sets of logits are divided by it. The loss has no factor of its square.
        denominator: A number or a tensor of one element, in place of the count of tokens.
        grad_scale: A number or a tensor of one element. It multiplies grad before rounding.
        inplace: Let the gradient overwrite student_logits.
        return_metrics: Also return a dict whose "token_kl" is each token's KL, detached.
    """
    tensors = student_logits, teacher_logits, completions_mask
    options = *split(denominator, student_logits), temperature
    return _loss.fused(tensors + options, return_metrics, grad_scale, inplace)


def reverse_kl_fwd(
    student_logits: Tensor,
    teacher_logits: Tensor,
    completions_mask: Tensor | None = None,
    *,
    temperature: float = 1.0,
    denominator: Number = None,
    return_metrics: bool = False,
) -> Any:
    """reverse_kl's loss alone. It cannot be back-propagated."""
    tensors = student_logits, teacher_logits, completions_mask
    options = *split(denominator, student_logits), temperature
    return _loss.fwd(tensors + options, return_metrics)


def reverse_kl_autograd(
    student_logits: Tensor,
    teacher_logits: Tensor,
    completions_mask: Tensor | None = None,
    *,
    temperature: float = 1.0,
    denominator: Number = None,
    inplace: bool = False,
    return_metrics: bool = False,
) -> Any:
    """reverse_kl's loss, which can be back-propagated to student_logits.

    With `inplace` the backward may overwrite them, and can then run only once.
    """
    tensors = student_logits, teacher_logits, completions_mask
    options = *split(denominator, student_logits), temperature
    return _loss.autograd(tensors + options, return_metrics, inplace)
