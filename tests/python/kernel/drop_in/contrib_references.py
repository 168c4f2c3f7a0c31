"""The formulas that `apex.contrib.optimizers` should follow, in plain PyTorch."""

import torch
from machine import drawn

# These are exact in float32, so that a reference and a kernel have the same settings.
BETAS = (0.75, 0.875)
EPS = 2.0**-10


def drawn_like(tensors, dtype=None):
    return [drawn(*it.shape, dtype=dtype or it.dtype) for it in tensors]


def clipped(grads, max_norm):
    norm = torch.cat([it.flatten() for it in grads]).norm()
    return [it * (max_norm / norm).clamp(max=1) for it in grads] if max_norm else grads


class State:
    """A parameter and its moments, in float32."""

    def __init__(self, param):
        self.p = param.detach().float().clone()
        self.m, self.v = torch.zeros_like(self.p), torch.zeros_like(self.p)
        self.step = 0

    def advance(self, g, averaging=True):
        """Takes in a gradient, and returns the two corrections for bias."""
        self.step += 1
        self.m = BETAS[0] * self.m + (1 - BETAS[0] if averaging else 1) * g
        self.v = BETAS[1] * self.v + (1 - BETAS[1]) * g * g
        return [1 - it**self.step for it in BETAS]

    def older_adam(self, g, lr, decay, eps_inside=False):
        first, second = self.advance(g)
        root = (self.v + EPS).sqrt() if eps_inside else self.v.sqrt() + EPS
        self.p -= lr * second**0.5 / first * (self.m / root + decay * self.p)

    def update(self, g, decay, decoupled=True, averaging=True):
        first, second = self.advance(g if decoupled else g + decay * self.p, averaging)
        return self.m / first / ((self.v / second).sqrt() + EPS) + (decay * self.p if decoupled else 0)

    def lamb(self, g, lr, decay, always_adapt=False, **options):
        update = self.update(g, decay, **options)
        self.p -= lr * (self.p.norm() / update.norm() if decay or always_adapt else 1) * update
