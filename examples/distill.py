"""Distils a random teacher into a student with geok's RMSNorm and reverse KL.

    python examples/distill.py

It runs on a GPU if there is one, and else on the CPU.
"""

import torch
from torch import Tensor, nn

import geok

WIDTH, VOCABULARY = 32, 500


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(WIDTH))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(geok.rmsnorm(hidden, self.gain))
        return logits


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    student, teacher = Model().to(device), Model().to(device)
    optimizer = torch.optim.Adam(student.parameters(), lr=0.02)
    lengths = torch.tensor([[16], [12], [9], [3]], device=device)
    mask = torch.arange(16, device=device) < lengths

    for step in range(61):
        hidden = torch.randn(4, 16, WIDTH, device=device)
        with torch.no_grad():
            target = teacher(hidden)
        # The logits are not needed afterwards, so their gradient may take their place.
        loss = geok.reverse_kl_autograd(student(hidden), target, mask, inplace=True)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step:2}: KL {loss.item():.4f}")


if __name__ == "__main__":
    main()
