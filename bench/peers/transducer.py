"""torchaudio's loss waits for the device in each call, so its time includes some of the host's."""

import functools
import importlib

import torch
from torch.nn import functional

from peers.timing import device_time
from peers.trial import Function, Problem, Trial, noise, torch_function

DROPOUT = 0.25


def joint(f: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    return f[:, :, None] + g[:, None]


def joint_with_dropout(f: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    return functional.dropout(torch.relu(joint(f, g)), DROPOUT)


def measure_joint(peer: str, problem: Problem) -> float | None:
    batch, frames, width, cols = problem["shape"]

    def draw() -> list[torch.Tensor]:
        return [noise(problem, (batch, frames, cols)), noise(problem, (batch, width, cols))]

    if not problem["variant"]:
        return Trial(problem, joint, draw).measure(torch_function(peer, joint))

    # No reference can tell what it drops.
    function = torch_function(peer, joint_with_dropout)
    if function is None:
        return None
    inputs = [it.requires_grad_() for it in draw()]
    h = function(*inputs)
    if problem["pass"] == "forward":
        return device_time(lambda _: function(*inputs))
    dh = torch.randn_like(h)
    return device_time(lambda _: torch.autograd.grad(h, inputs, dh, retain_graph=True))


def ways_out(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each cell's log-probability of the blank, which is 0, and the sum of those of the labels before it."""
    logs = logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    picks = labels.long()[:, None, :, None].expand(-1, logs.shape[1], -1, 1)
    return logs[..., 0].contiguous(), functional.pad(
        logs[:, :, :-1].gather(-1, picks)[..., 0].cumsum(-1), (1, 0)
    )


def loss(logits: torch.Tensor, labels: torch.Tensor, ways: Function = ways_out) -> torch.Tensor:
    """Frame by frame, with a scan along the labels. Only `ways` is compiled: the loop would be unrolled."""
    blanks, sums = (it.unbind(1) for it in ways(logits, labels))
    alpha = sums[0]
    for blank, so_far in zip(blanks[:-1], sums[1:], strict=True):
        alpha = so_far + (alpha + blank - so_far).logcumsumexp(-1)
    total: torch.Tensor = (alpha + blanks[-1])[:, -1]
    return -total


def measure_loss(peer: str, problem: Problem) -> float | None:
    batch, frames, width, cols = problem["shape"]
    labels = torch.randint(1, cols, (batch, width - 1), dtype=torch.int32, device="cuda")
    counts = [torch.full((batch,), it, dtype=torch.int32, device="cuda") for it in (frames, width - 1)]

    def of_torchaudio(logits: torch.Tensor, targets: torch.Tensor) -> object:
        rnnt_loss = importlib.import_module("torchaudio.functional").rnnt_loss
        return rnnt_loss(logits, targets, *counts, blank=0, reduction="none")

    trial = Trial(problem, loss, lambda: [noise(problem, problem["shape"])], [labels], errors=(1e-2, 3e-2))
    if peer == "torchaudio":
        return trial.measure(of_torchaudio)
    ways = torch_function(peer, ways_out)
    return trial.measure(ways and functools.partial(loss, ways=ways))


def measure(peer: str, problem: Problem) -> float | None:
    return (measure_joint if problem["op"] == "transducer_joint" else measure_loss)(peer, problem)
