"""Teaches a language model to answer in digits, with TRL's GRPO and geok's log-probabilities.

    pip install trl
    python examples/grpo_trainer.py --model Qwen/Qwen2.5-0.5B-Instruct

The import of GRPOTrainer is the only line that differs from a plain TRL script.
"""

import argparse

import torch
from datasets import Dataset
from trl import GRPOConfig

from geok.trl import GRPOTrainer


def share_of_digits(completions: list[str], **columns: object) -> list[float]:
    return [sum(map(str.isdigit, text)) / max(len(text), 1) for text in completions]


def main() -> None:
    parser = argparse.ArgumentParser(description="GRPO on a toy reward.")
    parser.add_argument("--model", default="Qwen/Qwen2.5-0.5B-Instruct", help="a name or a folder")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--output", default="build/grpo", help="where the trained model goes")
    options = parser.parse_args()

    gpu = torch.cuda.is_available()
    config = GRPOConfig(
        options.output,
        max_steps=options.steps,
        learning_rate=2e-5,
        max_completion_length=16,
        logging_steps=1,
        bf16=gpu,
        use_cpu=not gpu,
        report_to="none",
    )
    prompts = [f"{a} plus {b} is" for a in range(10) for b in range(10)]
    dataset = Dataset.from_dict({"prompt": prompts})
    GRPOTrainer(options.model, share_of_digits, config, dataset).train()


if __name__ == "__main__":
    main()
