"""A call of each function of kiln.torch, beside the same formula in plain PyTorch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from machine import DEVICE, integers
from torch.nn import functional

import kiln.torch as kt


class Case(NamedTuple):
    shapes: list[tuple[int, ...]]
    function: Callable
    reference: Callable


LABELS = integers([3, -100, 0, 9, 9, 1])
MASK = integers([[[[0, 1, 0, 0, 0, 1, 0, 0]]], [[[1, 0, 0, 0, 0, 0, 0, 0]]]], torch.bool)
CLASS_WEIGHTS = torch.linspace(0.5, 2, 10, device=DEVICE)
ANGLES = torch.linspace(0, 9, 5 * 8, device=DEVICE).view(5, 8)
INDEX = integers([2, 0, 2, 1, 2])
FRAMES, LABEL_COUNTS = integers([3, 2]), integers([1, 2])
TARGETS = integers([[4, 0], [1, 5]])
RUNNING_MEAN, RUNNING_VAR = torch.linspace(-1, 1, 8, device=DEVICE), torch.linspace(0.5, 2, 8, device=DEVICE)


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-3) * weight


def focal_loss(x):
    labels = LABELS.clamp(min=-2)
    is_label = functional.one_hot(labels.clamp(min=0), 10).to(x.dtype)
    q = torch.where(is_label > 0, 1 - x.sigmoid(), x.sigmoid())
    terms = torch.where(is_label > 0, 0.25, 0.75) * q**2
    terms = terms * functional.binary_cross_entropy_with_logits(x, is_label, reduction="none")
    return terms[labels != -2].sum() / 5


def rope(x):
    """Takes [batch, heads, positions, features]."""
    return x * ANGLES.double().cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * ANGLES.double().sin()


def packed_joint(f, g):
    sizes = zip(FRAMES.tolist(), LABEL_COUNTS.tolist(), strict=True)
    cells = [(f[i, :t, None] + g[i, None, : u + 1]).flatten(0, 1) for i, (t, u) in enumerate(sizes)]
    return torch.cat([*cells, f.new_zeros(2, f.shape[2])]).relu()


def transducer_loss(x):
    def paths_from(i, t, u):
        scores = x[i, t, u].log_softmax(0)
        ways = [scores[TARGETS[i, u]] + paths_from(i, t, u + 1)] if u < LABEL_COUNTS[i] else []
        if t + 1 < FRAMES[i]:
            ways.append(scores[-1] + paths_from(i, t + 1, u))
        return torch.stack(ways).logsumexp(0) if ways else scores[-1]

    return -(paths_from(0, 0, 0) + paths_from(1, 0, 0)) / 2


def gelu(x):
    return functional.gelu(x, approximate="tanh")


FOCAL_LABELS = LABELS.clamp(min=-2)
FUTURE = torch.ones(8, 8, dtype=torch.bool, device=DEVICE).triu(1)

CASES = {
    "layer_norm": Case(
        [(3, 4, 16), (16,), (16,)],
        lambda x, w, b: kt.layer_norm(x, [16], w, b),
        lambda x, w, b: functional.layer_norm(x, [16], w, b),
    ),
    "layer_norm of two axes": Case(
        [(3, 2, 8)], lambda x: kt.layer_norm(x, (2, 8)), lambda x: functional.layer_norm(x, (2, 8))
    ),
    "rms_norm": Case([(5, 16), (16,)], lambda x, w: kt.rms_norm(x, [16], w, 1e-3), rms_norm),
    "add_layer_norm": Case(
        [(5, 16), (5, 16), (16,), (16,)],
        lambda x, r, w, b: torch.cat(kt.add_layer_norm(x, r, [16], w, b)),
        lambda x, r, w, b: torch.cat([functional.layer_norm(x + r, [16], w, b), x + r]),
    ),
    "add_rms_norm": Case(
        [(5, 16), (5, 16), (16,)],
        lambda x, r, w: kt.add_rms_norm(x, r, [16], w, 1e-3)[0],
        lambda x, r, w: rms_norm(x + r, w),
    ),
    "batch_norm": Case(
        [(3, 8, 2, 2), (3, 8, 2, 2), (8,), (8,)],
        lambda x, r, w, b: kt.batch_norm(x, None, None, w, b, True, residual=r, relu=True),
        lambda x, r, w, b: (functional.batch_norm(x, None, None, w, b, True) + r).relu(),
    ),
    "batch_norm in evaluation": Case(
        [(3, 8), (3, 8), (8,)],
        lambda x, r, w: kt.batch_norm(x, RUNNING_MEAN, RUNNING_VAR, w, residual=r),
        lambda x, r, w: functional.batch_norm(x, RUNNING_MEAN.double(), RUNNING_VAR.double(), w) + r,
    ),
    "group_norm": Case(
        [(2, 8, 2, 4), (8,), (8,)],
        lambda x, w, b: kt.group_norm(x, 2, w, b, silu=True),
        lambda x, w, b: functional.silu(functional.group_norm(x, 2, w, b)),
    ),
    "softmax with a mask": Case(
        [(2, 2, 3, 8)],
        lambda x: kt.softmax(x, -1, scale=0.5, mask=MASK),
        lambda x: (x * 0.5).masked_fill(MASK, -torch.inf).softmax(-1),
    ),
    "softmax with an additive mask": Case(
        [(2, 5, 8)],
        lambda x: kt.softmax(x, -1, scale=0.5, mask=ANGLES),
        lambda x: (x * 0.5 + ANGLES).softmax(-1),
    ),
    "causal softmax": Case(
        [(2, 8, 8)],
        lambda x: kt.softmax(x, -1, causal=True),
        lambda x: x.masked_fill(FUTURE, -torch.inf).softmax(-1),
    ),
    "softmax of an inner axis": Case([(2, 8, 3)], lambda x: kt.softmax(x, 1), lambda x: x.softmax(1)),
    "cross_entropy": Case(
        [(6, 10)],
        lambda x: kt.cross_entropy(x, LABELS, label_smoothing=0.1),
        lambda x: functional.cross_entropy(x, LABELS, label_smoothing=0.1),
    ),
    "cross_entropy with weights and pixels": Case(
        [(2, 10, 3)],
        lambda x: kt.cross_entropy(x, LABELS.view(2, 3), CLASS_WEIGHTS),
        lambda x: functional.cross_entropy(x, LABELS.view(2, 3), CLASS_WEIGHTS.double()),
    ),
    "cross_entropy of each row": Case(
        [(6, 10)],
        lambda x: kt.cross_entropy(x, LABELS, reduction="none"),
        lambda x: functional.cross_entropy(x, LABELS, reduction="none"),
    ),
    "focal_loss": Case([(6, 10)], lambda x: kt.focal_loss(x, FOCAL_LABELS, 5), focal_loss),
    "rope": Case([(2, 3, 5, 8)], lambda x: kt.rope(x, ANGLES, dim=2), rope),
    "linear": Case([(2, 9, 16), (8, 16), (8,)], kt.linear, functional.linear),
    "linear with a ReLU": Case(
        [(12, 16), (8, 16)], lambda x, w: kt.linear(x, w, None, "relu"), lambda x, w: (x @ w.T).relu()
    ),
    "linear with a GELU": Case(
        [(12, 16), (8, 16), (8,)],
        lambda x, w, b: kt.linear(x, w, b, "gelu_erf"),
        lambda x, w, b: functional.gelu(x @ w.T + b),
    ),
    "linear_gelu_linear": Case(
        [(12, 8), (16, 8), (16,), (8, 16), (8,)],
        kt.linear_gelu_linear,
        lambda x, w1, b1, w2, b2: gelu(x @ w1.T + b1) @ w2.T + b2,
    ),
    "index_multiply": Case(
        [(3, 8), (5, 8)], lambda a, b: kt.index_multiply(a, b, INDEX), lambda a, b: a[INDEX] * b
    ),
    "transducer_joint": Case(
        [(2, 3, 8), (2, 3, 8)],
        lambda f, g: kt.transducer_joint(f, g, FRAMES, LABEL_COUNTS, cells=14, relu=True),
        packed_joint,
    ),
    "transducer_loss": Case(
        [(2, 3, 3, 8)], lambda x: kt.transducer_loss(x, TARGETS, FRAMES, LABEL_COUNTS, -1), transducer_loss
    ),
}
