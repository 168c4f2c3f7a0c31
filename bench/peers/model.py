"""A training step of GPT-2 124M under torch.compile, with autocast, fused AdamW and a padded vocabulary."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from peers.timing import host_time
from peers.trial import Problem

VOCABULARY, PADDED_VOCABULARY, WIDTH, HEADS, LAYERS = 50257, 50304, 768, 12, 12


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.first_norm(x)).split(WIDTH, -1)
        q, k, v = (it.unflatten(-1, (HEADS, -1)).transpose(1, 2) for it in parts)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        result: Tensor = x + self.down(functional.gelu(self.up(self.second_norm(x)), approximate="tanh"))
        return result


class Gpt2(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(PADDED_VOCABULARY, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(length, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        x = self.blocks(functional.embedding(tokens, self.tokens) + self.positions)
        return functional.cross_entropy(functional.linear(x, self.tokens).flatten(0, 1), labels.flatten())


def measure(peer: str, problem: Problem) -> float | None:
    """cuDNN has PyTorch's fastest attention at this shape, as the family `attention` shows."""
    if peer != "torch.compile" or problem["op"] != "train":
        return None

    with torch.device("cuda"):
        model = Gpt2(problem["length"])
        tokens, labels = torch.randint(VOCABULARY, (2, problem["batch"], problem["length"]))
    compiled = torch.compile(model, dynamic=False, fullgraph=True)
    groups = [
        {"params": [it for it in model.parameters() if it.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=3e-4, betas=(0.9, 0.95), fused=True)
    losses = []

    def step(_: int) -> None:
        with torch.autocast("cuda", torch.bfloat16), sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            loss = compiled(tokens, labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())

    us = host_time(step)
    if not losses[-1] < losses[0] / 2:
        raise ValueError("it has not learnt its batch")
    return us
