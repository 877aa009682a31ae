"""Attention over a paged KV cache, and writing to that cache."""

from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._autograd import Refusal
from .._dispatch import Outputs, Run, define
from .tensors import like, per_row, rows


@define(
    "paged_attention(Tensor q, Tensor k_cache, Tensor v_cache, Tensor qo_indptr, Tensor kv_indptr, "
    "Tensor kv_indices, Tensor? kv_last_page_len, float? sm_scale, int? window_left, int flags)"
    " -> (Tensor, Tensor)",
    Refusal("geok's paged_attention has no backward"),
)
def _paged_attention(run: Run, *arguments: Any) -> Outputs:
    q, k_cache, v_cache, qo_indptr, kv_indptr, kv_indices, kv_last_page_len = arguments[:7]
    sm_scale, window_left, flags = arguments[7:]
    out, lse = like(q), per_row(q)
    run.lib.paged_attention(
        q=rows(q),
        k_cache=k_cache,
        v_cache=v_cache,
        qo_indptr=qo_indptr,
        kv_indptr=kv_indptr,
        kv_indices=kv_indices,
        kv_last_page_len=kv_last_page_len,
        out=out,
        lse=lse,
        sm_scale=sm_scale,
        window_left=window_left,
        flags=flags,
    )
    return out, lse


@define(
    "kv_append(Tensor k, Tensor? v, Tensor slots, Tensor(a!) k_cache, Tensor(b!)? v_cache) -> ()",
    Refusal("geok's kv_append has no backward; call it under torch.no_grad()"),
)
def _kv_append(run: Run, *arguments: Any) -> None:
    k, v, slots, k_cache, v_cache = arguments
    run.lib.kv_append(k=rows(k), v=rows(v), slots=slots, k_cache=k_cache, v_cache=v_cache)


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    qo_indptr: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    sm_scale: float | None = None,
    *,
    kv_last_page_len: Tensor | None = None,
    causal: bool = True,
    window_left: int | None = None,
    natural_lse: bool = False,
) -> tuple[Tensor, Tensor]:
    """Grouped-query attention of a ragged batch over a paged cache. Returns (output, lse).

    Prefill, decode and any mix of them are this one call, with no planning step. It has no
    backward. A row that sees no key gets output 0 and lse -inf.

    Args:
        q: (total_q, heads, dim), fp16 or bf16, with dim 64, 128 or 256.
        k_cache, v_cache: (pages, page_size, kv_heads, dim). For the HND layout, pass
            cache.transpose(1, 2).
        qo_indptr: (batch + 1), int32. Request b has the rows qo_indptr[b]:qo_indptr[b + 1] of q.
        kv_indptr, kv_indices: int32. It has the pages kv_indices[kv_indptr[b]:kv_indptr[b + 1]].
        sm_scale: By default, 1 / sqrt(dim).
        kv_last_page_len: (batch), int32. By default, last pages are full.
        causal: The last query is aligned with the last key.
        window_left: How many keys before its own a query sees. None or -1 means all.
        natural_lse: lse, (total_q, heads) in fp32, is a natural logarithm and not base 2.
    """
    flags = 0 if causal else _C.ATTENTION_NOT_CAUSAL
    flags |= _C.ATTENTION_NATURAL_LSE if natural_lse else 0
    tensors = q, k_cache, v_cache, qo_indptr, kv_indptr, kv_indices, kv_last_page_len
    out, lse = _paged_attention(*tensors, sm_scale, window_left, flags)
    return out, lse


def kv_append(
    k: Tensor, v: Tensor | None, slots: Tensor, k_cache: Tensor, v_cache: Tensor | None
) -> None:
    """Writes k[i] and v[i] to row slots[i] % page_size of page slots[i] // page_size.

    Args:
        k, v: (tokens, kv_heads, dim).
        slots: (tokens), int32 or int64. A slot of -1 is skipped.
        k_cache, v_cache: (pages, page_size, kv_heads, dim). They are changed in place. With v and
            v_cache both None, only k is written.
    """
    if torch.compiler.is_compiling() and v is not None and v_cache is not None:
        # The caches are often halves of one tensor. Inductor copies the second of two such views
        # that one op writes, and in torch 2.11 it copies the wrong memory.
        _kv_append(k, None, slots, k_cache, None)
        _kv_append(v, None, slots, v_cache, None)
    else:
        _kv_append(k, v, slots, k_cache, v_cache)
