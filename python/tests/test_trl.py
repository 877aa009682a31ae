"""geok beside the installed TRL: its loss code, and its whole trainer."""

import contextlib
import copy
import sys
from unittest import mock

import peft
import pytest
import torch
import transformers
import trl
from datasets import Dataset
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

import geok.trl
from geok.bench.trainer import TINY_MODEL, number_tokenizer
from support import ROOT, assert_close, leaf, on_two_ranks, python, rollout

PROMPTS = ["2 3 4", "5", "6 7", "8 9 10 11"] * 4


def reward(completion_ids, **columns):
    return [sum(ids) / len(ids) / 64 + len(ids) / 8 for ids in completion_ids]


def save_model(folder, kind="Qwen2", **changes):
    """Its logits are far from uniform, and it often stops early, so that there is padding."""
    torch.manual_seed(0)
    shape = TINY_MODEL | {"initializer_range": 0.3, "pad_token_id": 0, "eos_token_id": 1} | changes
    model = getattr(transformers, kind + "ForCausalLM")(
        getattr(transformers, kind + "Config")(**shape)
    )
    model.generation_config.eos_token_id = list(range(1, 9))
    model.save_pretrained(folder)
    return str(folder)


def new_trainer(kind, model, device, lora=False, **settings):
    defaults = {
        "max_steps": 4,
        "per_device_train_batch_size": 4,
        "num_generations": 2,
        "max_completion_length": 8,
        "temperature": 0.8,
        # Adam would turn a rounding in a tiny gradient into a whole step.
        "optim": "sgd",
        "learning_rate": 0.1,
        "bf16": False,
        "logging_steps": 1,
    }
    config = trl.GRPOConfig(
        f"{model}/output",
        use_cpu=device == "cpu",
        model_init_kwargs={"device_map": None},
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **defaults | settings,
    )
    adapter = peft.LoraConfig(r=4, lora_dropout=0.1, task_type="CAUSAL_LM") if lora else None
    dataset = Dataset.from_dict({"prompt": PROMPTS})
    options = {"processing_class": number_tokenizer(64), "peft_config": adapter}
    return kind(model, reward, config, dataset, **options)


@contextlib.contextmanager
def only_through(op):
    """Asserts that geok's `op` ran, and neither its other one nor TRL's own head."""
    (other,) = {"linear_logprobs", "token_logprobs"} - {op}
    with (
        mock.patch.object(geok.trl, op, wraps=getattr(geok.trl, op)) as spy,
        mock.patch.object(geok.trl, other, None),
        mock.patch.object(trl.trainer.utils, "_ChunkedLogProbFunction", None),
    ):
        yield
    assert spy.called


def assert_trainers_agree(model, device, op="linear_logprobs", tolerance=1e-4, **settings):
    def train(kind):
        trainer = new_trainer(kind, model, device, **settings)
        before = torch.cat([x.detach().flatten() for x in trainer.model.parameters()])
        trainer.train()
        after = torch.cat([x.detach().flatten() for x in trainer.model.parameters()])
        return trainer.state.log_history[:-1], after - before

    want_logs, want_change = train(trl.GRPOTrainer)
    with only_through(op):
        logs, change = train(geok.trl.GRPOTrainer)
    assert want_change.norm() > 1e-3
    assert_close(change, want_change, tolerance)
    assert len(logs) == len(want_logs) > 0
    for log, want in zip(logs, want_logs, strict=True):
        for key in {"loss", "grad_norm", "entropy", "reward", "kl", "aux_loss"} & want.keys():
            assert log[key] == pytest.approx(want[key], rel=tolerance, abs=tolerance / 10), key


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gradient_accumulation_steps": 2, "num_iterations": 2, "beta": 0.1, "loss_type": "grpo"},
        {"lora": True, "beta": 0.1, "num_iterations": 2, "loss_type": "dr_grpo"},
        {"entropy_coef": 0.1, "top_entropy_quantile": 0.5, "gradient_checkpointing": False},
        {"loss_type": "sapo", "importance_sampling_level": "sequence", "num_iterations": 2},
        {"cast_lm_head_to_fp32": True, "bf16": True, "max_steps": 1},
        {"bf16": True, "max_steps": 1, "tolerance": 2e-2},
    ],
    ids=lambda settings: "-".join(settings) or "defaults",
)
def test_training_matches_trls(settings, device, tmp_path):
    assert_trainers_agree(save_model(tmp_path), device, **settings)


@pytest.mark.parametrize(
    ("kind", "changes", "op"),
    [
        ("Qwen2", {"tie_word_embeddings": True}, "linear_logprobs"),
        ("Phi", {}, "linear_logprobs"),  # its head has a bias
        ("Mixtral", {"num_local_experts": 4}, "linear_logprobs"),
        ("Gemma2", {"final_logit_softcapping": 3.0}, "token_logprobs"),
        ("Granite", {"logits_scaling": 2.0}, "token_logprobs"),
    ],
    ids=["tied", "bias", "experts", "softcap", "scale"],
)
def test_other_heads(kind, changes, op, device, tmp_path):
    assert_trainers_agree(save_model(tmp_path, kind, **changes), device, op, max_steps=2, beta=0.1)


def test_a_capped_head_in_fp32(device, tmp_path):
    model = save_model(tmp_path, "Gemma2", final_logit_softcapping=3.0, tie_word_embeddings=False)
    settings = {"cast_lm_head_to_fp32": True, "bf16": True, "max_steps": 1}
    assert_trainers_agree(model, device, "token_logprobs", **settings)


def scores(trainer, model, **options):
    torch.manual_seed(1)
    ids = torch.randint(2, 64, (2, 7)).to(trainer.accelerator.device)
    mask = (torch.arange(7) < torch.tensor([[7], [5]])).to(ids)
    if options.pop("sampled", False):
        options["sampling_mask"] = torch.stack([ids[:, -4:], ids[:, -4:] - 1], -1)
    score = trainer._get_per_token_logps_and_entropies
    return torch.stack(score(model, ids, mask, 4, compute_entropy=True, **options)[:2])


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"sampled": True}], ids=str)
def test_scores_match_trls(options, device, tmp_path):
    model = save_model(tmp_path)
    ours, theirs = (new_trainer(k, model, device) for k in (geok.trl.GRPOTrainer, trl.GRPOTrainer))
    assert_close(scores(ours, ours.model, **options), scores(theirs, theirs.model, **options))


@pytest.mark.parametrize(
    ("kind", "op"), [("Qwen2", "linear_logprobs"), ("Gemma2", "token_logprobs")]
)
def test_a_compiled_model(kind, op, device, tmp_path):
    model = save_model(tmp_path, kind, num_hidden_layers=1)
    ours, theirs = (new_trainer(k, model, device) for k in (geok.trl.GRPOTrainer, trl.GRPOTrainer))
    torch.compiler.reset()
    compiled = torch.compile(ours.model, backend="eager")
    for batch_size in (2, 1):
        with only_through(op):
            got = scores(ours, compiled, batch_size=batch_size)
        assert_close(got, scores(theirs, theirs.model))
    ids = torch.tensor([[2, 3]], device=device)
    assert_close(compiled(ids).logits, theirs.model(ids).logits)


@pytest.mark.parametrize("loss_type", ["bnpo", "grpo", "dapo", "dr_grpo"])
def test_the_losses_match_trls_own_code(loss_type, device, tmp_path):
    options = {"epsilon": 0.15, "epsilon_high": 0.3, "beta": 0.1}
    settings = options | {"loss_type": loss_type, "use_bias_correction_kl": False}
    trainer = new_trainer(trl.GRPOTrainer, save_model(tmp_path), device, **settings)
    trainer.model.eval()
    theirs = leaf(-3 * torch.rand(4, 6, device=device))
    old, ref, advantages, mask = rest = rollout(theirs)
    ids, count = mask.long(), mask.sum() + 11
    inputs = dict.fromkeys(["prompt_ids", "prompt_mask", "completion_ids", "completion_mask"], ids)
    inputs |= {"old_per_token_logps": old, "ref_per_token_logps": ref, "advantages": advantages}
    trainer._get_per_token_logps_and_entropies = lambda *a, **k: (theirs, old * 0, None)
    want = trainer._compute_loss(trainer.model, inputs | {"num_items_in_batch": count})

    ours = leaf(theirs)
    options |= {"dapo": {"denominator": count}, "dr_grpo": {"denominator": 4 * 8}}.get(
        loss_type, {}
    )
    entry = geok.grpo_loss_autograd if loss_type == "grpo" else geok.bnpo_loss_autograd
    loss, metrics = entry(ours, *rest, **options, return_metrics=True)
    (loss + want).backward()
    assert_close(loss, want)
    assert_close(ours.grad, theirs.grad)
    names = {"kl": "kl", "clip_low": "clip_ratio/low_mean", "clip_high": "clip_ratio/high_mean"}
    for name, logged in (names | {"clip": "clip_ratio/region_mean"}).items():
        assert metrics[name].item() == pytest.approx(trainer._metrics["eval"][logged][0], rel=1e-4)


def test_the_example(tmp_path):
    number_tokenizer(64).save_pretrained(save_model(tmp_path, "Llama"))
    options = "--model", tmp_path, "--steps", 2, "--output", tmp_path / "trained"
    assert "train_loss" in python(ROOT / "examples/grpo_trainer.py", *options).stdout
    assert (tmp_path / "trained/checkpoint-2/model.safetensors").exists()


def test_two_ranks(tmp_path):
    assert on_two_ranks(__file__, save_model(tmp_path)).stdout.count("all agreed") == 2


def rank_main(model):
    """DDP through whole trainers. accelerate shards only on GPUs, so the rest is done by hand."""
    settings = {"beta": 0.1, "gradient_accumulation_steps": 2, "max_steps": 3}
    assert_trainers_agree(model, "cpu", **settings)
    assert_trainers_agree(model, "cpu", lora=True, gradient_checkpointing=False, **settings)

    trainer = new_trainer(geok.trl.GRPOTrainer, model, "cpu")
    assert trainer.accelerator.num_processes == 2
    mesh = init_device_mesh("cpu", (2,))
    whole = transformers.AutoModelForCausalLM.from_pretrained(model)
    copies = [copy.deepcopy(whole) for _ in range(3)]
    want = scores(trainer, whole)
    want.sum().backward()
    for sharded, head_apart in zip(copies, (False, True), strict=False):
        for module in [*sharded.model.layers, *[sharded.lm_head] * head_apart, sharded]:
            fully_shard(module, mesh=mesh)
        with only_through("linear_logprobs"):
            got = scores(trainer, sharded)
        got.sum().backward()
        assert_close(got, want)
        for ours, theirs in zip(sharded.parameters(), whole.parameters(), strict=True):
            assert_close(ours.grad.full_tensor(), theirs.grad)

    parallelize_module(copies[2].lm_head, mesh, ColwiseParallel())
    with pytest.raises(NotImplementedError, match="tensor parallelism"):
        scores(trainer, copies[2])
    print("all agreed")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    rank_main(sys.argv[1])
