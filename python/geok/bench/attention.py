"""Cases for paged attention: 32 query heads, 4 KV heads, dim 128, bf16, page size 1, causal."""

import functools
import importlib.resources
import itertools
import json
from collections.abc import Iterator

import torch
from torch import Tensor, bfloat16, int32
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

import geok

from .calls import describe
from .measure import Call, Case, Contestants

_HEADS, _KV_HEADS, _DIM = 32, 4, 128
_PAGE_SIZE = 16  # for kv_append


def _indptr(lengths: list[int], device: torch.device) -> Tensor:
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=int32, device=device)


def _heads_first(x: Tensor, batch: int = 1) -> Tensor:
    return x.view(batch, -1, *x.shape[-2:]).transpose(1, 2)


def _paged_attention(
    q_lens: list[int], kv_lens: list[int], pool: int, device: torch.device
) -> Contestants:
    pages = max(2 * sum(kv_lens), pool)
    q = torch.randn(sum(q_lens), _HEADS, _DIM, dtype=bfloat16, device=device)
    k, v = torch.randn(2, pages, 1, _KV_HEADS, _DIM, dtype=bfloat16, device=device)
    indices = torch.randperm(pages, dtype=int32, device=device)[: sum(kv_lens)]
    tables = _indptr(q_lens, device), _indptr(kv_lens, device), indices

    def eager() -> tuple[Tensor]:
        """Gathers each request's keys for PyTorch's attention."""
        outputs = []
        for queries, own in zip(q.split(q_lens), indices.split(kv_lens), strict=True):
            seen = causal_lower_right(len(queries), len(own))
            qkv = _heads_first(queries), _heads_first(k[own]), _heads_first(v[own])
            out = scaled_dot_product_attention(*qkv, attn_mask=seen, enable_gqa=True)
            outputs.append(out[0].transpose(0, 1))
        return (torch.cat(outputs),)

    def flashinfer(backend: str) -> Call:
        """Its plan() is made here, and not timed."""
        from flashinfer import BatchPrefillWithPagedKVCacheWrapper

        workspace = torch.zeros(256 << 20, dtype=torch.uint8, device=device)
        wrapper = BatchPrefillWithPagedKVCacheWrapper(workspace, "NHD", backend=backend)
        last = torch.ones(len(q_lens), dtype=int32, device=device)
        wrapper.plan(*tables, last, _HEADS, _KV_HEADS, _DIM, 1, causal=True, q_data_type=bfloat16)
        return lambda: wrapper.run(q, (k, v), return_lse=True)[:1]

    def cudnn() -> Call:
        """With no paging: the keys are gathered here, and not timed."""
        queries, keys, values = (_heads_first(x, len(q_lens)) for x in (q, k[indices], v[indices]))

        def call() -> tuple[Tensor]:
            with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
                out = scaled_dot_product_attention(
                    queries, keys, values, is_causal=True, enable_gqa=True
                )
            return (out.transpose(1, 2).reshape(q.shape),)

        return call

    return {
        "geok": lambda: lambda: geok.paged_attention(q, k, v, *tables)[:1],
        "eager": lambda: eager,
        "FlashInfer fa2": functools.partial(flashinfer, "fa2"),
        "FlashInfer fa3": functools.partial(flashinfer, "fa3"),
        **({"cuDNN dense": cudnn} if len({*q_lens, *kv_lens}) == 1 else {}),
    }


def _kv_append(tokens: int, device: torch.device) -> Contestants:
    """One request, whose pages are scattered over a cache of twice their number."""
    pages = tokens // _PAGE_SIZE
    k, v = torch.randn(2, tokens, _KV_HEADS, _DIM, dtype=bfloat16, device=device)
    own = torch.randperm(2 * pages, dtype=int32, device=device)[:pages]
    positions = torch.arange(tokens, dtype=int32, device=device)
    slots = (own[positions // _PAGE_SIZE] * _PAGE_SIZE + positions % _PAGE_SIZE).long()

    def new_caches() -> tuple[Tensor, ...]:
        return tuple(k.new_zeros(2, 2 * pages, _PAGE_SIZE, _KV_HEADS, _DIM))

    def ours() -> Call:
        caches = new_caches()

        def call() -> tuple[Tensor, ...]:
            geok.kv_append(k, v, slots, *caches)
            return caches

        return call

    def eager() -> Call:
        caches = new_caches()
        k_rows, v_rows = (cache.flatten(0, 1) for cache in caches)

        def call() -> tuple[Tensor, ...]:
            k_rows[slots], v_rows[slots] = k, v
            return caches

        return call

    def flashinfer() -> Call:
        from flashinfer import append_paged_kv_cache

        caches, requests = new_caches(), torch.zeros_like(positions)
        tables = own, _indptr([pages], device), own.new_full((1,), _PAGE_SIZE)

        def call() -> tuple[Tensor, ...]:
            append_paged_kv_cache(k, v, requests, positions, caches, *tables)
            return caches

        return call

    return {"geok": ours, "eager": eager, "FlashInfer": flashinfer}


def cases(device: torch.device, small: bool) -> Iterator[Case]:
    lines = importlib.resources.files(__package__).joinpath("attention.jsonl").read_text()
    workloads = [json.loads(line) for line in lines.splitlines()]
    pool = 1 << 18
    if small:
        workloads, pool = [{"name": "small", "q_lens": [3, 1], "kv_lens": [3, 9]}], 0
    for each in workloads:
        build = functools.partial(_paged_attention, each["q_lens"], each["kv_lens"], pool, device)
        yield Case("paged_attention", each["name"], build)
    for tokens in [32] if small else [64, 16384]:
        build = functools.partial(_kv_append, tokens, device)
        yield Case("kv_append", describe(bfloat16, tokens, _KV_HEADS, _DIM), build)
