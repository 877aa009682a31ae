"""The ops as modules, in the form that Hugging Face's `kernels` can put into a model.

kernelize() lends a layer's forward to another module, so a layer has no constructor and no other
methods. It also wants the same number and kinds of arguments as the forward that it replaces, so
these signatures never grow.
"""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from . import _ops
from ._ops.loss import Number

REPOSITORY = Path(__file__).with_name("hub")


class RMSNorm(nn.Module):
    """transformers' RMSNorm, on the `weight` and `variance_epsilon` of the module it serves."""

    has_backward = True
    can_torch_compile = True
    weight: Tensor
    variance_epsilon: float

    def forward(self, hidden_states: Tensor) -> Any:
        weight, eps = self.weight, self.variance_epsilon
        if weight.dtype == hidden_states.dtype:
            return _ops.rmsnorm(hidden_states, weight, eps, round_before_weight=True)
        return weight * _ops.rmsnorm(hidden_states, None, eps)  # promotes, as transformers does


class bnpoLoss(nn.Module):
    """geok.bnpo_loss_autograd."""

    has_backward = True
    can_torch_compile = True

    def forward(
        self,
        policy_logprobs: Tensor,
        old_policy_logprobs: Tensor | None,
        ref_logprobs: Tensor | None,
        advantages: Tensor,
        completions_mask: Tensor | None = None,
        *,
        epsilon: float = 0.2,
        epsilon_high: float | None = None,
        beta: float | None = None,
        denominator: Number = None,
    ) -> Any:
        tensors = policy_logprobs, old_policy_logprobs, ref_logprobs, advantages, completions_mask
        return _ops.bnpo_loss_autograd(
            *tensors, epsilon=epsilon, epsilon_high=epsilon_high, beta=beta, denominator=denominator
        )


class bnpoLossInference(nn.Module):
    """geok.bnpo_loss_fwd."""

    has_backward = False
    can_torch_compile = True

    def forward(
        self,
        policy_logprobs: Tensor,
        old_policy_logprobs: Tensor | None,
        ref_logprobs: Tensor | None,
        advantages: Tensor,
        completions_mask: Tensor | None = None,
        *,
        epsilon: float = 0.2,
        epsilon_high: float | None = None,
        beta: float | None = None,
        denominator: Number = None,
    ) -> Any:
        tensors = policy_logprobs, old_policy_logprobs, ref_logprobs, advantages, completions_mask
        return _ops.bnpo_loss_fwd(
            *tensors, epsilon=epsilon, epsilon_high=epsilon_high, beta=beta, denominator=denominator
        )


class grpoLoss(nn.Module):
    """geok.grpo_loss_autograd."""

    has_backward = True
    can_torch_compile = True

    def forward(
        self,
        policy_logprobs: Tensor,
        old_policy_logprobs: Tensor | None,
        ref_logprobs: Tensor | None,
        advantages: Tensor,
        completions_mask: Tensor,
        *,
        epsilon: float = 0.2,
        epsilon_high: float | None = None,
        beta: float | None = None,
    ) -> Any:
        tensors = policy_logprobs, old_policy_logprobs, ref_logprobs, advantages, completions_mask
        return _ops.grpo_loss_autograd(
            *tensors, epsilon=epsilon, epsilon_high=epsilon_high, beta=beta
        )


class grpoLossInference(nn.Module):
    """geok.grpo_loss_fwd."""

    has_backward = False
    can_torch_compile = True

    def forward(
        self,
        policy_logprobs: Tensor,
        old_policy_logprobs: Tensor | None,
        ref_logprobs: Tensor | None,
        advantages: Tensor,
        completions_mask: Tensor,
        *,
        epsilon: float = 0.2,
        epsilon_high: float | None = None,
        beta: float | None = None,
    ) -> Any:
        tensors = policy_logprobs, old_policy_logprobs, ref_logprobs, advantages, completions_mask
        return _ops.grpo_loss_fwd(*tensors, epsilon=epsilon, epsilon_high=epsilon_high, beta=beta)


class ReverseKL(nn.Module):
    """geok.reverse_kl_autograd."""

    has_backward = True
    can_torch_compile = True

    def forward(
        self,
        student_logits: Tensor,
        teacher_logits: Tensor,
        completions_mask: Tensor | None = None,
        *,
        temperature: float = 1.0,
        denominator: Number = None,
    ) -> Any:
        tensors = student_logits, teacher_logits, completions_mask
        return _ops.reverse_kl_autograd(*tensors, temperature=temperature, denominator=denominator)


class ReverseKLInference(nn.Module):
    """geok.reverse_kl_fwd."""

    has_backward = False
    can_torch_compile = True

    def forward(
        self,
        student_logits: Tensor,
        teacher_logits: Tensor,
        completions_mask: Tensor | None = None,
        *,
        temperature: float = 1.0,
        denominator: Number = None,
    ) -> Any:
        tensors = student_logits, teacher_logits, completions_mask
        return _ops.reverse_kl_fwd(*tensors, temperature=temperature, denominator=denominator)


def repository(layer_name: str) -> Any:
    """One of these layers as a kernels.LocalLayerRepository, for a kernel mapping."""
    from kernels import LocalLayerRepository

    return LocalLayerRepository(REPOSITORY, layer_name=layer_name)
