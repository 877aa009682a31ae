import math

import pytest
import torch

import geok
from support import assert_close, assert_same, leaf, paged_batch

Q_LENS, KV_LENS = [5, 1, 0, 70, 3], [5, 131, 6, 90, 2]


def reference(q, k_cache, v_cache, qo, kv, indices, last, scale, causal=True, window=None):
    """Float64 outputs, and the LSE as a natural logarithm."""
    outputs, lses = [], []
    for b in range(len(last)):
        queries, pages = q[qo[b] : qo[b + 1]].double(), indices[kv[b] : kv[b + 1]]
        length = (len(pages) - 1) * k_cache.shape[1] + last[b].item()
        k, v = (
            cache[pages].flatten(0, 1)[:length].repeat_interleave(q.shape[1] // 2, 1).double()
            for cache in (k_cache, v_cache)
        )
        own = torch.arange(length - len(queries), length, device=q.device)
        ahead = torch.arange(length, device=q.device) - own[:, None]
        unseen = (ahead > (0 if causal else length + len(queries))) | (-ahead > (window or 10**6))
        scores = torch.einsum("qhd,khd->qhk", queries, k) * scale
        scores = scores.masked_fill(unseen[:, None], -math.inf)
        outputs.append(torch.einsum("qhk,khd->qhd", scores.softmax(-1).nan_to_num(), v))
        lses.append(scores.logsumexp(-1))
    return torch.cat(outputs), torch.cat(lses)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("dim", "page_size"), [(64, 16), (128, 1), (256, 3)])
def test_against_float64(dim, page_size, dtype, device):
    *tensors, last = paged_batch(Q_LENS, KV_LENS, device, page_size, 6, dim, dtype)
    out, lse = geok.paged_attention(*tensors, kv_last_page_len=last if page_size > 1 else None)
    want_out, want_lse = reference(*tensors, last, dim**-0.5)
    assert_close(out, want_out)
    assert_close(lse, want_lse / math.log(2))


@pytest.mark.parametrize(("causal", "window"), [(False, None), (True, 7), (False, 7)])
def test_options_and_layouts(causal, window, device):
    q, k, v, *tables, last = paged_batch(Q_LENS, KV_LENS, device, dim=128)
    q = torch.cat([q, q], 1)[:, 4:]
    k, v = (cache.transpose(1, 2).contiguous().transpose(1, 2) for cache in (k, v))
    options = {"causal": causal, "window_left": window or -1, "natural_lse": True}
    got = geok.paged_attention(q, k, v, *tables, 0.2, kv_last_page_len=last, **options)
    for result, want in zip(
        got, reference(q, k, v, *tables, last, 0.2, causal, window), strict=True
    ):
        assert_close(result, want)


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_kv_append_then_attend(backend, device):
    q, k_cache, v_cache, *tables, last = paged_batch([2], [6], device)
    k, v = torch.randn(2, 3, 2, 64, device=device).bfloat16()
    slots = torch.stack([tables[2][1] * 4, last[0] * 0 - 1, tables[2][1] * 4 + 1])
    want_k, want_v = k_cache.clone(), v_cache.clone()
    want_k[tables[2][1], :2], want_v[tables[2][1], :2] = k[::2], v[::2]

    def step(k_cache, v_cache):
        geok.kv_append(k, v, slots, k_cache, v_cache)
        return geok.paged_attention(q, k_cache, v_cache, *tables, kv_last_page_len=last)[0]

    version = k_cache._version
    out = (torch.compile(step, fullgraph=True, backend=backend) if backend else step)(
        k_cache, v_cache
    )
    assert_same((k_cache, v_cache), (want_k, want_v))
    assert k_cache._version > version
    assert_close(out, reference(q, want_k, want_v, *tables, last, 1 / 8)[0])


def test_kv_append_refuses_to_drop_a_gradient(device):
    k, cache = torch.ones(1, 1, 8, device=device), torch.zeros(1, 1, 1, 8, device=device)
    arguments = leaf(k), k, torch.zeros(1, dtype=torch.long, device=device), cache, cache.clone()
    with pytest.raises(RuntimeError, match="kv_append has no backward"):
        geok.kv_append(*arguments)
    assert not cache.any()
    with torch.no_grad():
        geok.kv_append(*arguments)
    assert cache.all()


@pytest.mark.gpu
def test_one_graph_serves_other_lengths():
    *tensors, last = paged_batch([40, 2], [64, 192], "cuda", dim=128)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out, _ = geok.paged_attention(*tensors, kv_last_page_len=last)
    tensors[3][1], tensors[4][1], last[0] = 1, 50, 3
    graph.replay()
    assert_close(out, reference(*tensors, last, 128**-0.5)[0])
