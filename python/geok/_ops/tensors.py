"""Inputs in the layout that the C library takes, and outputs for it to fill."""

from typing import TypeVar

import torch
from torch import Tensor

from .._dispatch import Run

MaybeTensor = TypeVar("MaybeTensor", Tensor, Tensor | None)


def rows(x: MaybeTensor) -> MaybeTensor:
    """x itself if its last dimension has stride 1, and else a copy."""
    if x is None or x.is_contiguous() or x.stride(-1) == 1:
        return x
    return x.contiguous()


def like(x: Tensor) -> Tensor:
    """A contiguous tensor of x's shape and dtype."""
    return torch.empty_like(x) if x.is_contiguous() else x.new_empty(size=x.shape)


def floats(beside: Tensor, *shape: int) -> Tensor:
    """An fp32 tensor on the device of `beside`. Naming `size` spares torch's parser 1 us."""
    return beside.new_empty(size=shape, dtype=torch.float32)


def per_row(x: Tensor, *each: int) -> Tensor:
    """An fp32 value, or `each` values, for every row of x."""
    return floats(x, *x.shape[:-1], *each)


def gradient_for(run: Run, logits: Tensor) -> Tensor:
    return logits.detach() if run.inplace else like(logits)
