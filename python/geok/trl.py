"""TRL's GRPOTrainer, with log-probabilities and entropies from geok.

TRL scores completions by calling `model(..., labels=labels, fused_lm_head=True)`. This trainer
answers that one call, and leaves the batching before it and the loss after it to TRL.
"""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
import trl
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from ._C import IGNORE_TOKEN
from ._ops import linear_logprobs, token_logprobs

try:
    from trl.trainer.utils import FusedCausalLMOutput
except ImportError as error:
    raise ImportError(f"geok.trl needs TRL 1.20 or later, but this is {trl.__version__}") from error

__all__ = ["GRPOTrainer"]

Forward = Callable[[Tensor], Tensor]

_PLAIN_HEADS: weakref.WeakKeyDictionary[nn.Module, bool] = weakref.WeakKeyDictionary()


def _next_tokens(labels: Tensor, outputs: Tensor) -> Tensor:
    """The token that each of a model's last positions predicts."""
    targets = nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORE_TOKEN)
    return targets[:, -outputs.shape[1] :].to(outputs.device)


@contextlib.contextmanager
def _forward_replaced(module: nn.Module, forward: Forward) -> Iterator[None]:
    before = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        if before is not None:
            vars(module)["forward"] = before


def _returns_head_output(model: nn.Module, head: nn.Module, device: torch.device) -> bool:
    """Whether the logits are what the head returns, with no scale, cap or mask put on after it.

    Models name such steps in many ways, so this tries it, on one token.
    """
    planted = []

    def plant(module: nn.Module, inputs: object, logits: Tensor) -> Tensor:
        if isinstance(head.weight, DTensor):  # FSDP has gathered its shards by now
            raise NotImplementedError(
                "geok.trl.GRPOTrainer needs the whole LM head on each rank, which tensor "
                "parallelism does not give. Use data parallelism, FSDP, or trl.GRPOTrainer."
            )
        ramp = torch.linspace(-100, 100, logits.shape[-1], device=logits.device)
        planted.append(ramp.to(logits.dtype).expand(logits.shape))
        return planted[-1].clone()

    with (
        head.register_forward_hook(plant, prepend=True),
        torch.no_grad(),
        torch.compiler.set_stance("force_eager"),  # compiled code would not see the hook
        torch.random.fork_rng([device] if device.type == "cuda" else []),  # for dropout
    ):
        token = torch.zeros(1, 1, dtype=torch.long, device=device)
        logits = model(input_ids=token, attention_mask=token + 1, use_cache=False).logits
    return len(planted) == 1 and torch.equal(logits.float(), planted[0].float().to(logits.device))


def _in_fp32(forward: Forward) -> Forward:
    """For cast_lm_head_to_fp32, which autocast would undo."""

    def wide(hidden: Tensor) -> Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            return forward(hidden.float())

    return wide


@torch.compiler.disable  # type: ignore[untyped-decorator]  # the count of tokens is on the GPU
def _score_hidden(head: nn.Linear, labels: Tensor, temperature: float, hidden: Tensor) -> Tensor:
    """Each position's log-probability and entropy, stacked. Padding is never projected."""
    targets = _next_tokens(labels, hidden)
    counted = (targets != IGNORE_TOKEN).nonzero(as_tuple=True)
    logprobs, entropy = linear_logprobs(
        hidden[counted],
        head.weight,
        targets[counted],
        bias=head.bias,
        temperature=temperature,
        return_entropy=True,
    )
    scores: Tensor = logprobs.new_zeros(*targets.shape, 2)
    return scores.index_put(counted, torch.stack((logprobs, entropy), dim=-1))


class GRPOTrainer(trl.GRPOTrainer):
    """A stand-in for trl.GRPOTrainer, with the same arguments. See docs/trl.md."""

    def _get_per_token_logps_and_entropies(
        self,
        model: nn.Module,
        input_ids: Tensor,
        attention_mask: Tensor,
        logits_to_keep: int,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        def scored(**inputs: Any) -> Any:
            # geok does not normalise over the tokens that survived top-k or top-p.
            if inputs.get("support_ids") is not None:
                return model(**inputs)
            del inputs["fused_lm_head"]
            return self._score(model, inputs.pop("labels"), logits_to_keep, inputs)

        return super()._get_per_token_logps_and_entropies(
            scored, input_ids, attention_mask, logits_to_keep, *args, **kwargs
        )

    def _score(self, model: nn.Module, labels: Tensor, keep: int, inputs: dict[str, Any]) -> Any:
        bare = self.accelerator.unwrap_model(model, keep_torch_compile=False)
        bare = bare.get_base_model() if hasattr(bare, "get_base_model") else bare
        head = bare.get_output_embeddings()
        if "logits_to_keep" in inspect.signature(type(bare).forward).parameters:
            inputs["logits_to_keep"] = keep + 1

        # Working inside the head's own call lets DDP, FSDP and ZeRO gather its weight and reduce
        # its gradient as they always do. A plain head's scores come out in place of the logits.
        plain = self._is_plain(model, head, labels.device)
        forward = head.forward
        if plain:
            forward = functools.partial(_score_hidden, head, labels, self.temperature)
        if self.args.cast_lm_head_to_fp32:
            forward = _in_fp32(forward)
        with _forward_replaced(head, forward):
            outputs = model(**inputs, use_cache=False)
        if plain:
            logprobs, entropy = outputs.logits.unbind(-1)
        else:
            logprobs, entropy = token_logprobs(
                outputs.logits,
                _next_tokens(labels, outputs.logits),
                temperature=self.temperature,
                return_entropy=True,
            )
        aux_loss = getattr(outputs, "aux_loss", None)
        if not isinstance(aux_loss, Tensor):  # a model with no experts
            aux_loss = logprobs.new_zeros(())
        return FusedCausalLMOutput(
            log_probs=logprobs[:, :-1], entropy=entropy[:, :-1], aux_loss=aux_loss
        )

    def _is_plain(self, model: nn.Module, head: nn.Module, device: torch.device) -> bool:
        if head not in _PLAIN_HEADS:
            # For cast_lm_head_to_fp32, TRL puts a forward of its own on the head.
            unchanged = "forward" not in vars(head) or self.args.cast_lm_head_to_fp32
            linear = type(head).forward is nn.Linear.forward and unchanged
            _PLAIN_HEADS[head] = linear and _returns_head_output(model, head, device)
        return _PLAIN_HEADS[head]
