"""token_logprobs of a linear layer's output, which is never held whole.

The forward takes whole rows of logits, some at a time. The backward makes the logits again, some
columns at a time: one matrix product then gives those rows of the weight's gradient, summed over
all tokens and rounded once, so that no fp32 copy of that gradient is needed.
"""

import math
import numbers
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._autograd import ONCE, Gradient
from .._dispatch import FAKE, Outputs, Run, define
from .tensors import like, per_row

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_GEMM_TILE = 128
_ALIGNMENT = 8  # cuBLAS's fast kernels need rows of a multiple of 16 bytes, which V = 50257 is not
_HAS_OUT_DTYPE = torch.__version__ >= "2.8"


def _aligned(columns: int) -> int:
    return columns + -columns % _ALIGNMENT


def _tiles(beside: Tensor, length: int, across: int, budget: int) -> Iterator[tuple[slice, Tensor]]:
    """Cuts `length` into parts, and gives one flat buffer with `across` elements per position."""
    step = max(budget // (max(across, 1) * beside.element_size()), _ALIGNMENT)
    step -= step % (_GEMM_TILE if step > _GEMM_TILE else _ALIGNMENT)
    buffer = beside.new_empty(min(step, _aligned(length)) * across)
    for start in range(0, max(length, 1), step):  # the C library checks an empty call too
        yield slice(start, start + step), buffer


def _project(hidden: Tensor, weight: Tensor, bias: Tensor | None, buffer: Tensor) -> Tensor:
    logits = buffer.as_strided((len(hidden), len(weight)), (_aligned(len(weight)), 1))
    if bias is None:
        return torch.mm(hidden, weight.T, out=logits)
    return torch.addmm(bias.to(hidden.dtype), hidden, weight.T, out=logits)


def _product(a: Tensor, b: Tensor, out: Tensor, *, add: bool) -> None:
    """out = a @ b, or out += a @ b. Where torch can, a wider `out` gets the product unrounded."""
    if out.dtype == a.dtype:
        torch.addmm(out, a, b, beta=int(add), out=out)
    elif _HAS_OUT_DTYPE and out.is_cuda and out.dtype == torch.float32:
        torch.addmm(out, a, b, out_dtype=out.dtype, beta=int(add), out=out)
    else:
        product = torch.mm(a, b, out=a.new_empty(out.shape))
        (out.add_ if add else out.copy_)(product)


def _flat(value: Tensor | None, part: slice = slice(None)) -> Tensor | None:
    return None if value is None else value.reshape(-1)[part]


def _matrix(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    return hidden.reshape(math.prod(hidden.shape[:-1]), hidden.shape[-1]).to(dtype)


@define(
    "linear_logprobs_backward(Tensor hidden, Tensor weight, Tensor? bias, Tensor token_ids, "
    "Tensor? mask, Tensor stats, Tensor? grad_logprobs, Tensor? grad_entropy, ScalarType dtype, "
    "float temperature, int budget, bool[] wanted) -> (Tensor?, Tensor?, Tensor?)",
    ONCE,
)
def _linear_logprobs_backward(run: Run, *arguments: Any) -> Outputs:
    hidden, weight, bias, token_ids, mask, stats, grad_logprobs, grad_entropy = arguments[:8]
    dtype, temperature, budget, wanted = arguments[8:]
    grad_hidden, grad_weight, grad_bias = (
        like(x) if needed else None for x, needed in zip(arguments[:3], wanted, strict=True)
    )
    if run is FAKE:
        return grad_hidden, grad_weight, grad_bias

    x = _matrix(hidden, dtype)
    if grad_weight is not None:
        # A skipped row's gradient is 0, and 0 * NaN would spoil the sum over the rows.
        counted = token_ids != _C.IGNORE_TOKEN
        x = x.where((counted if mask is None else counted & (mask != 0)).reshape(-1, 1), 0)
    total = None
    if grad_hidden is not None:
        narrow = hidden.dtype != torch.float32
        total = x.new_empty(x.shape, dtype=torch.float32) if narrow else grad_hidden.view(x.shape)
    per_token = {
        "token_ids": _flat(token_ids),
        "mask": _flat(mask),
        "stats": stats.view(len(x), _C.TOKEN_STATS),
        "grad_logprobs": _flat(grad_logprobs),
        "grad_entropy": _flat(grad_entropy),
    }
    for part, buffer in _tiles(x, len(weight), len(x), budget):
        w = weight[part].to(dtype)
        tile = _project(x, w, None if bias is None else bias[part], buffer)
        run.lib.token_logprobs_backward(
            logits=tile,
            grad_logits=tile,
            temperature=temperature,
            first_column=part.start,
            **per_token,
        )
        if total is not None:
            _product(tile, w, total, add=part.start > 0)
        if grad_weight is not None:
            _product(tile.T, x, grad_weight[part], add=False)
        if grad_bias is not None:
            grad_bias[part] = tile.sum(0, dtype=torch.float32)
    if grad_hidden is not None and total is not None:
        grad_hidden.view(x.shape).copy_(total)
    return grad_hidden, grad_weight, grad_bias


def _backward(
    ctx: Any, saved: Outputs, grad_logprobs: Tensor | None, grad_entropy: Tensor | None
) -> Outputs:
    arguments = (*saved, grad_logprobs, grad_entropy, *ctx.options[:3])
    grads: Outputs = _linear_logprobs_backward(*arguments, list(ctx.needs_input_grad[:3]))
    return grads


@define(
    "linear_logprobs(Tensor hidden, Tensor weight, Tensor? bias, Tensor token_ids, Tensor? mask, "
    "ScalarType dtype, float temperature, int chunk_bytes, bool with_entropy)"
    " -> (Tensor, Tensor?, Tensor?)",
    Gradient(3, 2, lambda inputs, outputs: (*inputs[:5], outputs[2]), _backward),
)
def _linear_logprobs(run: Run, *arguments: Any) -> Outputs:
    hidden, weight, bias, token_ids, mask, dtype, temperature, budget, with_entropy = arguments
    _check(hidden, weight, bias, token_ids, mask, dtype)
    logprobs = per_row(hidden)
    entropy = per_row(hidden) if with_entropy else None
    stats = per_row(hidden, _C.TOKEN_STATS) if run.for_backward else None
    if run is FAKE:
        return logprobs, entropy, stats

    x, weight = _matrix(hidden, dtype), weight.to(dtype)
    token_ids, mask = _flat(token_ids), _flat(mask)
    for part, buffer in _tiles(x, len(x), _aligned(len(weight)), budget):
        run.lib.token_logprobs(
            logits=_project(x[part], weight, bias, buffer),
            token_ids=_flat(token_ids, part),
            mask=_flat(mask, part),
            logprobs=_flat(logprobs, part),
            entropy=_flat(entropy, part),
            stats=None if stats is None else stats.view(len(x), _C.TOKEN_STATS)[part],
            temperature=temperature,
        )
    return logprobs, entropy, stats


def _check(*arguments: Any) -> None:
    """The rules of the matrix product and the cutting. The C library checks the rest."""
    hidden, weight, bias, token_ids, mask, dtype = arguments
    if hidden.dim() < 1 or weight.dim() != 2 or weight.shape[1] != hidden.shape[-1]:
        raise ValueError(
            f"linear_logprobs: hidden has shape {tuple(hidden.shape)} and weight "
            f"{tuple(weight.shape)}, but they must be (..., width) and (V, width)"
        )
    if weight.shape[0] == 0:
        raise ValueError("linear_logprobs: weight has no rows, but V must be at least 1")
    if not (hidden.is_floating_point() and weight.is_floating_point() and dtype in _FLOATS):
        raise TypeError(
            f"linear_logprobs: hidden is {hidden.dtype} and weight {weight.dtype}, but they must "
            "be fp32, fp16 or bf16"
        )
    for name, value, shape in (
        ("weight", weight, weight.shape),
        ("bias", bias, weight.shape[:1]),
        ("token_ids", token_ids, hidden.shape[:-1]),
        ("mask", mask, hidden.shape[:-1]),
    ):
        if value is not None and (value.shape != shape or value.device != hidden.device):
            raise ValueError(
                f"linear_logprobs: {name} has shape {tuple(value.shape)} on {value.device}, but "
                f"must have shape {tuple(shape)} on {hidden.device}"
            )


def linear_logprobs(
    hidden: Tensor,
    weight: Tensor,
    token_ids: Tensor,
    mask: Tensor | None = None,
    *,
    bias: Tensor | None = None,
    temperature: float = 1.0,
    return_entropy: bool = False,
    chunk_bytes: float = 256 << 20,
) -> Any:
    """token_logprobs(linear(hidden, weight, bias), ...), without holding all the logits.

    Differentiable in hidden, weight and bias. The products run in autocast's dtype if it is on,
    and else in hidden's. Masked rows change nothing but still take part in the products, so leave
    them out to save that work.

    Args:
        hidden: (..., width).
        weight: (V, width), as in torch.nn.Linear.
        token_ids, mask, temperature, return_entropy: As in token_logprobs.
        chunk_bytes: The most memory to hold logits in. Eight rows, or in the backward eight
            columns, are held even if they take more.
    """
    if not isinstance(hidden, Tensor):
        raise TypeError(f"linear_logprobs: hidden must be a torch.Tensor, not {type(hidden)}")
    if not (isinstance(chunk_bytes, (int, float, numbers.Real)) and 1 <= chunk_bytes < 2**63):
        raise ValueError(
            f"linear_logprobs: chunk_bytes is {chunk_bytes!r}, but must be a number from 1 to 2**63"
        )
    device = hidden.device.type
    autocast = device in ("cpu", "cuda") and torch.is_autocast_enabled(device)
    dtype = torch.get_autocast_dtype(device) if autocast else hidden.dtype
    logprobs, entropy, _ = _linear_logprobs(
        hidden, weight, bias, token_ids, mask, dtype, temperature, int(chunk_bytes), return_entropy
    )
    return (logprobs, entropy) if return_entropy else logprobs
