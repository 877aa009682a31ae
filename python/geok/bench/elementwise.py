"""Cases for RMSNorm and smooth L1."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor, bfloat16
from torch.nn import functional

import geok

from .calls import backward, describe, forward, pytorch
from .measure import Call, Case, Contestants


def _rmsnorm(rows: int, width: int, differentiate: bool, device: torch.device) -> Contestants:
    x = torch.randn(rows, width, dtype=bfloat16, device=device)
    weight = torch.randn(width, dtype=bfloat16, device=device)
    style = backward((x, weight), torch.randn_like(x)) if differentiate else forward(x, weight)

    def eager(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, (width,), weight, 1e-6)

    def liger() -> Call:
        from liger_kernel.ops.rms_norm import LigerRMSNormFunction

        return style(lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6, 0.0, "llama", False))

    def flag_gems() -> Call:
        from flag_gems import rms_norm

        return style(lambda x, w: rms_norm(x, (width,), w, 1e-6))

    def flashinfer() -> Call:
        from flashinfer import rmsnorm

        return style(lambda x, w: rmsnorm(x, w, 1e-6))

    return {
        "geok": lambda: style(lambda x, w: geok.rmsnorm(x, w, 1e-6)),
        **pytorch(style, eager),
        "Liger-Kernel": liger,
        "FlagGems": flag_gems,
        **({} if differentiate else {"FlashInfer": flashinfer}),
    }


def _smooth_l1_loss(size: int, reduction: str, device: torch.device) -> Contestants:
    style = forward(*torch.randn(2, size, dtype=bfloat16, device=device))

    def flag_gems() -> Call:
        from flag_gems.experimental_ops.smooth_l1_loss import smooth_l1_loss

        return style(functools.partial(smooth_l1_loss, reduction=reduction))

    return {
        "geok": lambda: style(functools.partial(geok.smooth_l1_loss, reduction=reduction)),
        **pytorch(style, functools.partial(functional.smooth_l1_loss, reduction=reduction)),
        "FlagGems": flag_gems,
    }


def cases(device: torch.device, small: bool) -> Iterator[Case]:
    shapes = {
        "rmsnorm": [(64, 2048), (16384, 2048), (131072, 2048), (32768, 7168)],
        "rmsnorm backward": [(65536, 2048), (32768, 4096)],
    }
    for op, sizes in shapes.items():
        for shape in [(8, 64)] if small else sizes:
            build = functools.partial(_rmsnorm, *shape, op != "rmsnorm", device)
            yield Case(op, describe(bfloat16, *shape), build)
    size = 1000 if small else 1 << 27
    for reduction in ("none", "mean"):
        build = functools.partial(_smooth_l1_loss, size, reduction, device)
        yield Case(f"smooth_l1_loss {reduction}", describe(bfloat16, size), build)
