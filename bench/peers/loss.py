"""Liger's cross entropy is left out: it waits for the device in each call, so it has no device time."""

import torch
from torch.nn import functional

from peers.trial import Function, Problem, Trial, noise, torch_function

SMOOTHING = 0.1
ALPHA = 0.25


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=SMOOTHING)


def focal_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    positive = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    entropy = functional.binary_cross_entropy_with_logits(logits, positive.to(logits.dtype), reduction="none")
    miss = torch.sigmoid(torch.where(positive, -logits, logits))
    return (torch.where(positive, ALPHA * entropy, (1 - ALPHA) * entropy) * miss**2).sum()


def measure(peer: str, problem: Problem) -> float | None:
    rows, cols = problem["shape"]
    formula: Function = cross_entropy if problem["op"] == "cross_entropy" else focal_loss
    labels = torch.randint(cols, (rows,), device="cuda")
    trial = Trial(problem, formula, lambda: [noise(problem, (rows, cols))], [labels])
    return trial.measure(torch_function(peer, formula))
