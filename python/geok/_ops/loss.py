"""What the losses with three entries share.

A loss is one function `(run, *tensors, *options, with_metrics, grad_scale, scale, with_grad)` that
returns `(loss, grad or None, *metrics)`. The gradient's scale is the tensor or else the number.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._autograd import Gradient, Refusal
from .._dispatch import Op, Outputs, define

Number = float | Tensor | None
Metrics = dict[str, Tensor]


def split(value: Number, beside: Tensor) -> tuple[Tensor | None, float | None]:
    """A number or a tensor as two arguments, since a torch schema has no type for both."""
    if value is None:
        return None, None
    if isinstance(value, Tensor):
        return value, None
    if torch.compiler.is_dynamo_compiling():  # which would compile again for each new number
        return beside.new_ones((), dtype=torch.float64) * value, None
    return None, value


def either(tensor: Tensor | None, number: float | None) -> Number:
    return number if tensor is None else tensor


@dataclass(frozen=True)
class Loss:
    """The three entries. `arguments` are the loss's own tensors, then its own options."""

    plain: Op
    differentiable: Op
    name_metrics: Callable[..., Metrics]

    def fused(
        self, arguments: tuple[Any, ...], metrics: bool, grad_scale: Number, inplace: bool = False
    ) -> Any:
        arguments += (metrics, *split(grad_scale, arguments[0]), True)
        outputs = self.plain(*arguments, inplace=True) if inplace else self.plain(*arguments)
        return (*outputs[:2], self.name_metrics(*outputs[2:])) if metrics else outputs[:2]

    def fwd(self, arguments: tuple[Any, ...], metrics: bool) -> Any:
        outputs = self.plain(*arguments, metrics, None, None, False)
        return (outputs[0], self.name_metrics(*outputs[2:])) if metrics else outputs[0]

    def autograd(self, arguments: tuple[Any, ...], metrics: bool, inplace: bool = False) -> Any:
        outputs = self.differentiable(*arguments, metrics, None, None, False, inplace=inplace)
        return (outputs[0], self.name_metrics(*outputs[2:])) if metrics else outputs[0]


def define_loss(
    name: str, tensors: str, options: str, metrics: int, name_metrics: Callable[..., Metrics]
) -> Callable[[Op], Loss]:
    """Defines torch.ops.geok.<name>, and <name>_autograd, whose backward is the fused entry."""
    count = len(tensors.split(","))
    signature = (
        f"({tensors}, {options}, bool with_metrics, Tensor? grad_scale, float? scale, "
        f"bool with_grad) -> (Tensor, Tensor?{', Tensor?' * metrics})"
    )
    # The gradient is a constant, as the surrogate loss (grad * logprobs).sum() needs.
    refusal = Refusal(
        f"geok's {name} has no backward here: use its _autograd entry or, if you apply the "
        "returned gradient yourself, pass detached inputs",
        outputs=1,
    )

    def decorate(function: Op) -> Loss:
        plain = define(name + signature, refusal)(function)

        def backward(ctx: Any, saved: Outputs, upstream: Tensor) -> Outputs:
            arguments = (*saved, *ctx.options[:-4])
            return (plain(*arguments, False, upstream, None, True, inplace=ctx.inplace)[1],)

        gradient = Gradient(1, 1, lambda inputs, outputs: inputs[:count], backward)
        return Loss(plain, define(f"{name}_autograd{signature}", gradient)(function), name_metrics)

    return decorate
