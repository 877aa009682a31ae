import copy
import inspect

import pytest
import torch
import transformers
from kernels import Mode, kernelize, use_kernel_forward_from_hub, use_kernel_mapping

import geok
from geok.bench.trainer import TINY_MODEL
from support import assert_close, assert_same, outputs_and_gradients, samples

LOSSES = {
    "bnpoLoss": ("bnpo_loss", {"epsilon": 0.1, "epsilon_high": 0.4, "beta": 0.1, "denominator": 9}),
    "grpoLoss": ("grpo_loss", {"epsilon": 0.1, "epsilon_high": 0.4, "beta": 0.1}),
    "ReverseKL": ("reverse_kl", {"temperature": 2, "denominator": 9}),
}


def kernelized(model, name, layer, mode, device):
    mapping = {name: {device: geok.layers.repository(layer)}}
    with use_kernel_mapping(mapping, inherit_mapping=False):
        return kernelize(model, mode=mode, device=device, use_fallback=False)


def placeholder(layer):
    """A user's own layer, whose forward must never run."""

    @use_kernel_forward_from_hub("Loss")
    class Placeholder(torch.nn.Module):
        def forward(self, *args, **kwargs):
            raise AssertionError("not kernelized")

        forward.__signature__ = inspect.signature(getattr(geok.layers, layer).forward)

    return Placeholder()


@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
@pytest.mark.parametrize("layer", LOSSES)
def test_a_loss_layer_plain_and_kernelized(layer, training, device):
    op, options = LOSSES[layer]
    layer += "" if training else "Inference"
    inputs = samples(device)[op][1][:5]

    def results(function):
        return outputs_and_gradients(lambda *a: function(*a, **options), inputs, int(training))

    want = results(getattr(geok, op + ("_autograd" if training else "_fwd")))
    assert_same(results(getattr(geok.layers, layer)()), want)
    mode = (Mode.TRAINING if training else Mode.INFERENCE) | Mode.TORCH_COMPILE
    module = kernelized(placeholder(layer), "Loss", layer, mode, device)
    assert_same(results(module), want)
    torch.compiler.reset()
    assert_same(results(torch.compile(module, fullgraph=True, backend="aot_eager")), want)


@pytest.mark.parametrize("layer", [name + "Inference" for name in LOSSES])
def test_an_inference_layer_is_refused_for_training(layer):
    with pytest.raises(ValueError, match="does not support"):
        kernelized(placeholder(layer), "Loss", layer, Mode.TRAINING, "cpu")


def test_rmsnorm_in_a_transformers_model(device):
    stock = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**TINY_MODEL)).to(device)
    for name, weight in stock.named_parameters():
        if "norm" in name:
            torch.nn.init.normal_(weight, 1, 0.3)
    model = copy.deepcopy(stock)
    norms = [m for m in model.modules() if getattr(m, "kernel_layer_name", "") == "RMSNorm"]
    # Without fallback, kernelize() would want a kernel for the model's other layers too.
    kernelized(torch.nn.ModuleList(norms), "RMSNorm", "RMSNorm", Mode.TRAINING, device)
    assert [m.forward.__func__ for m in norms] == [geok.layers.RMSNorm.forward] * 5

    ids = torch.randint(64, (2, 9), device=device)
    got, want = (each(ids, labels=ids) for each in (model, stock))
    (got.loss + want.loss).backward()
    assert_close(got.logits, want.logits)
    for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


@pytest.mark.parametrize("weight_dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_rmsnorm_promotes_as_transformers_does(dtype, weight_dtype, device):
    stock = transformers.models.llama.modeling_llama.LlamaRMSNorm(64, eps=0.01)
    torch.nn.init.normal_(stock.to(device, weight_dtype).weight)
    layer = geok.layers.RMSNorm()
    layer.weight, layer.variance_epsilon = stock.weight, 0.01
    x = torch.randn(5, 64, device=device).to(dtype)
    assert layer(x).dtype == stock(x).dtype
    assert_close(layer(x), stock(x), 1e-3)
