"""`python -m geok.bench.trainer`: an optimiser step of TRL's GRPOTrainer, and of geok's.

The model has Qwen2.5-0.5B's shape and random weights. Completions are made once, and not timed.
The two trainers take turns on one model, so that both meet the same clocks and the same allocator.
"""

import argparse
import gc
import importlib.util
import statistics
import tempfile
import time
from typing import Any

import torch
import transformers
import trl
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers

import geok.trl

_QWEN = {
    "vocab_size": 151936,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}
TINY_MODEL = {
    "vocab_size": 64,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
}
# Weights, checkpointing, Liger-Kernel's layers. Those come last, since they patch the classes.
_SETTINGS = {
    "default": (torch.float32, True, False),
    "no checkpointing": (torch.float32, False, False),
    "bf16 weights, Liger layers": (torch.bfloat16, True, True),
    "bf16 weights, Liger layers, no checkpointing": (torch.bfloat16, False, True),
}
_WARM_UP_STEPS = 4


def number_tokenizer(size: int) -> Any:
    """Its words are "0", "1" and so on. The first pads, and the second ends a text."""
    words = Tokenizer(models.WordLevel({str(i): i for i in range(size)}, unk_token="0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="0", eos_token="1"
    )


class _TakingTurns(geok.trl.GRPOTrainer):
    """TRL's own code on even steps, and geok's on odd ones."""

    def _get_per_token_logps_and_entropies(self, *args: Any, **kwargs: Any) -> Any:
        trainer = geok.trl.GRPOTrainer if self.state.global_step % 2 else trl.GRPOTrainer
        return trainer._get_per_token_logps_and_entropies(self, *args, **kwargs)


class _Stopwatch(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.began = 0.0
        self.steps: list[tuple[float, float]] = []  # milliseconds, and the peak in MiB

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        self.began = time.perf_counter()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        peak = 0
        if torch.cuda.is_available():
            torch.cuda.synchronize()
            peak = torch.cuda.max_memory_allocated()
        self.steps.append(((time.perf_counter() - self.began) * 1e3, peak / 2**20))


def _measure(
    shape: dict[str, Any], batch: int, tokens: int, setting: str, steps: int
) -> list[tuple[float, float]]:
    """The median time and the peak memory of a step: TRL's, then geok's."""
    dtype, checkpointing, liger = _SETTINGS[setting]
    gpu = torch.cuda.is_available()
    with torch.device("cuda" if gpu else "cpu"):
        model = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**shape)).to(dtype)

    def rollout(prompts: list[str], trainer: object) -> dict[str, Any]:
        ids = torch.randint(2, shape["vocab_size"], (len(prompts), tokens - 1)).tolist()
        return {"prompt_ids": [[2]] * len(prompts), "completion_ids": ids, "logprobs": None}

    def reward(completions: list[str], **kwargs: object) -> list[float]:
        return [float(i) for i in range(len(completions))]

    stopwatch, total = _Stopwatch(), _WARM_UP_STEPS + 2 * steps
    with tempfile.TemporaryDirectory() as folder:
        config = trl.GRPOConfig(
            folder,
            per_device_train_batch_size=batch,
            num_generations=batch,
            max_completion_length=tokens,
            max_steps=total,
            num_iterations=total,
            gradient_checkpointing=checkpointing,
            use_liger_kernel=liger,
            bf16=gpu,
            use_cpu=not gpu,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        trainer = _TakingTurns(
            model,
            reward,
            config,
            Dataset.from_dict({"prompt": ["2"]}),
            processing_class=number_tokenizer(3),
            callbacks=[stopwatch],
            rollout_func=rollout,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    turns = (stopwatch.steps[_WARM_UP_STEPS + first :: 2] for first in (0, 1))
    return [(statistics.median(t for t, _ in each), max(m for _, m in each)) for each in turns]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m geok.bench.trainer", description=__doc__)
    parser.add_argument("--steps", type=int, default=8, help="timed steps for each trainer")
    parser.add_argument("--small", action="store_true", help="a tiny model, also on the CPU")
    options = parser.parse_args(arguments)
    if options.steps < 1:
        parser.error(f"--steps is {options.steps}, but must be at least 1")
    gpu = torch.cuda.is_available()
    if not (gpu or options.small):
        parser.error("torch sees no GPU; --small tries the benchmark on the CPU")

    versions = (f"{each.__name__} {each.__version__}" for each in (torch, transformers, trl))
    print(torch.cuda.get_device_name() if gpu else "CPU", *versions, sep=", ", end="\n\n")
    print("| Setting | Tokens | TRL ms | geok ms | TRL peak MiB | geok peak MiB |")
    print("|---|---|--:|--:|--:|--:|")
    has_liger = gpu and not options.small and importlib.util.find_spec("liger_kernel")
    for setting, (_, _, liger) in _SETTINGS.items():
        if liger and not has_liger:
            continue
        for batch, tokens in [(2, 8)] if options.small else [(8, 1024), (2, 8192)]:
            shape = TINY_MODEL if options.small else _QWEN
            theirs, ours = _measure(shape, batch, tokens, setting, options.steps)
            gc.collect()  # the trainer's cycles hold the model and the optimiser
            figures = f"{theirs[0]:.1f} | {ours[0]:.1f} | {theirs[1]:.0f} | {ours[1]:.0f}"
            print(f"| {setting} | {batch} x {tokens} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
