"""Ways to turn a function into a contestant."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .measure import Call, Contestants

Function = Callable[..., Any]
Style = Callable[[Function], Call]


def forward(*inputs: Any) -> Style:
    """Calls a function that returns a tuple of tensors, or one."""

    def style(function: Function) -> Call:
        def call() -> Sequence[Tensor]:
            outputs = function(*inputs)
            return outputs if type(outputs) is tuple else (outputs,)

        return call

    return style


def with_gradient(leaves: Sequence[Tensor], *constants: Any) -> Style:
    """Calls a function that returns a loss, and differentiates that."""
    leaves = [leaf.detach().requires_grad_() for leaf in leaves]

    def style(function: Function) -> Call:
        def call() -> Sequence[Tensor]:
            loss = function(*leaves, *constants)
            return loss, *torch.autograd.grad(loss, leaves)

        return call

    return style


def backward(leaves: Sequence[Tensor], upstream: Tensor) -> Style:
    """Calls a function once, and then only its backward."""
    leaves = [leaf.detach().requires_grad_() for leaf in leaves]

    def style(function: Function) -> Call:
        output = function(*leaves)
        return lambda: torch.autograd.grad(output, leaves, upstream, retain_graph=True)

    return style


def pytorch(style: Style, function: Function) -> Contestants:
    """Plain PyTorch, as it is and compiled."""

    def compiled() -> Call:
        return style(torch.compile(lambda *inputs: function(*inputs), dynamic=False))

    return {"eager": functools.partial(style, function), "torch.compile": compiled}


def describe(dtype: torch.dtype, *shape: int) -> str:
    name = {torch.float32: "fp32", torch.bfloat16: "bf16"}[dtype]
    return f"{name} {' x '.join(map(str, shape))}"
