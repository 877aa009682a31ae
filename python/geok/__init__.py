"""CUDA kernels for LLM training and serving, compiled on first use, for PyTorch.

Importing geok imports no torch and touches no GPU. The first use of an op imports torch.
"""

import importlib as _importlib
import typing as _typing

from ._C import VERSION as _VERSION
from ._runtime import configure, diagnostics, is_available, is_compiled, precompile, preload

if _typing.TYPE_CHECKING:
    from ._ops import *  # noqa: F403 - a type checker's view of __getattr__ below

__version__ = _VERSION

_OPS = (
    "bnpo_loss",
    "bnpo_loss_autograd",
    "bnpo_loss_fwd",
    "grpo_loss",
    "grpo_loss_autograd",
    "grpo_loss_fwd",
    "kv_append",
    "linear_logprobs",
    "paged_attention",
    "policy_loss",
    "policy_loss_autograd",
    "policy_loss_fwd",
    "reverse_kl",
    "reverse_kl_autograd",
    "reverse_kl_fwd",
    "rmsnorm",
    "smooth_l1_loss",
    "token_logprobs",
)
__all__ = ["configure", "diagnostics", "is_available", "is_compiled", "precompile", "preload"]
__all__ += _OPS


def __getattr__(name: str) -> _typing.Any:
    if name in ("layers", "trl"):
        return _importlib.import_module(f"geok.{name}")
    if name not in _OPS:
        raise AttributeError(f"module 'geok' has no attribute {name!r}")
    ops = _importlib.import_module("geok._ops")
    globals().update({op: getattr(ops, op) for op in _OPS})
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_OPS})
