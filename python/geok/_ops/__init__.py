"""The ops. Each module allocates outputs, calls the C library and describes the backward."""

import torch

if torch.__version__ < "2.4":
    raise ImportError(f"geok's ops need torch 2.4 or later, but this is {torch.__version__}")

from .attention import kv_append, paged_attention
from .linear_logprobs import linear_logprobs
from .policy_loss import policy_loss, policy_loss_autograd, policy_loss_fwd
from .reverse_kl import reverse_kl, reverse_kl_autograd, reverse_kl_fwd
from .rmsnorm import rmsnorm
from .smooth_l1_loss import smooth_l1_loss
from .token_logprobs import token_logprobs
from .token_loss import (
    bnpo_loss,
    bnpo_loss_autograd,
    bnpo_loss_fwd,
    grpo_loss,
    grpo_loss_autograd,
    grpo_loss_fwd,
)

__all__ = [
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
]
