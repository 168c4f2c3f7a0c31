"""examples/classifier in PyTorch, with the same weights and data."""

from collections.abc import Callable

import torch
from torch.nn import functional

BATCH, FEATURES, HIDDEN, CLASSES = 128, 128, 512, 16


def noise(seed: int, rows: int, cols: int, limit: float) -> torch.Tensor:
    values = []
    for _ in range(rows * cols):
        seed = (seed * 1664525 + 1013904223) % 2**32
        values.append(limit * ((seed >> 8) / 2**23 - 1))
    return torch.tensor(values, dtype=torch.float32).view(rows, cols)


def make_samples(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.arange(count) % CLASSES
    return (noise(1, CLASSES, FEATURES, 0.25)[labels] + noise(2, count, FEATURES, 1)).half(), labels


class Classifier:
    """In f16 with loss scaling on a GPU, and in f32 elsewhere."""

    def __init__(self, device: str) -> None:
        weights = [
            torch.ones(FEATURES),
            torch.zeros(FEATURES),
            noise(3, HIDDEN, FEATURES, 0.125),
            torch.zeros(HIDDEN),
            noise(4, CLASSES, HIDDEN, 0.0625),
            torch.zeros(CLASSES),
        ]
        self.on_gpu = device == "cuda"
        self.params = [it.to(device, torch.float32).requires_grad_() for it in weights]
        self.optimizer = torch.optim.AdamW(self.params, fused=True, capturable=self.on_gpu)
        self.scaler = torch.amp.GradScaler(device, enabled=self.on_gpu)
        self.loss_of: Callable[..., torch.Tensor] = self.forward

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        gain, shift, weight1, bias1, weight2, bias2 = self.params
        with torch.autocast(x.device.type, torch.float16, enabled=self.on_gpu, cache_enabled=False):
            normal = functional.layer_norm(x.float(), (FEATURES,), gain, shift)
            hidden = functional.gelu(functional.linear(normal, weight1, bias1), approximate="tanh")
            return functional.cross_entropy(functional.linear(hidden, weight2, bias2), labels)

    def step(self, x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = self.loss_of(x, labels)
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.params, 1)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach()


def loss_curve(steps: int) -> list[float]:
    x, labels = make_samples(steps * BATCH)
    model = Classifier("cpu")
    return [float(model.step(*batch)) for batch in zip(x.split(BATCH), labels.split(BATCH), strict=True)]
