"""The joint and the loss of a transducer (RNN-T).

A sample of T frames and U labels has T by U + 1 cells. A tensor with a row for each cell is either padded, as
[batch, max T, max U + 1, features], or packed, as [cells, features].
"""

from typing import Any

import torch
from torch import Tensor, nn

from kiln._errors import ArgumentError
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._loss import check_reduction
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import as_int32, dense_like

CELL_FLOATS = 8  # of `kiln::ops::transducer_cell_floats`


def _ends_of(frames: Tensor, labels: Tensor) -> Tensor:
    return (frames.long() * (labels + 1)).cumsum(0)


def _batch_of(frames: Tensor, labels: Tensor, ends: Tensor | None) -> dict[str, Tensor | None]:
    return {"frame_counts": frames, "label_counts": labels, "ends": ends}


class _Joint(Passes):
    """`cells` counts only with `ends`."""

    name = "transducer_joint"

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        f: Tensor,
        g: Tensor,
        frames: Tensor,
        labels: Tensor,
        ends: Tensor | None,
        step: Tensor | None,
        cells: int,
        has_spare_rows: bool,
        relu: bool,
        dropout: float,
    ) -> Outputs:
        shape = (*f.shape[:2], *g.shape[1:]) if ends is None else (cells, f.shape[2])
        h = f.new_zeros(shape) if has_spare_rows else f.new_empty(shape)
        passed = torch.empty_like(h, dtype=torch.uint8) if saves and (relu or dropout) else None
        batch = _batch_of(frames, labels, ends)
        kernels.transducer_joint(f=f, g=g, **batch, h=h, passed=passed, relu=relu, dropout=dropout, step=step)
        return h, passed

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        f, g, *batch = inputs[:5]
        ctx.save_for_backward(*batch, outputs[1])
        ctx.f_shape, ctx.g_shape, ctx.dropout = f.shape, g.shape, inputs[-1]

    @staticmethod
    def backward(ctx: Context, dh: Tensor) -> Outputs:
        *batch, passed = ctx.saved_tensors
        df, dg = dh.new_empty(ctx.f_shape), dh.new_empty(ctx.g_shape)
        KERNELS.transducer_joint_backward(
            dh=dh, **_batch_of(*batch), df=df, dg=dg, passed=passed, dropout=ctx.dropout
        )
        return df, dg, *[None] * 8


_joint = differentiable(_Joint)


def transducer_joint(
    f: Tensor,
    g: Tensor,
    frame_counts: Tensor,
    label_counts: Tensor,
    *,
    packed: bool = False,
    cells: int | None = None,
    relu: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """Returns `dropout(relu(f[t] + g[u]))` for each cell. Padding is -1.

    Args:
        f: [batch, max T, features].
        g: [batch, max U + 1, features].
        frame_counts: T for each sample.
        label_counts: U for each sample.
        packed: Whether to return [cells, features].
        cells: The rows of a packed result, of which some may be left over. Without it, the call waits for the
            GPU to count them, and cannot be captured or compiled.
    """
    if f.dim() != 3 or g.dim() != 3:
        raise ArgumentError(f"transducer_joint: f and g have {f.dim()} and {g.dim()} axes, but must have 3")
    counts = as_int32(frame_counts), as_int32(label_counts)
    ends = _ends_of(*counts) if packed or cells is not None else None
    rows = cells if cells is not None else 0 if ends is None else int(ends[-1:].sum())

    # With a step from PyTorch's generator, seeding, checkpointing and graphs work as for its own dropout.
    step = torch.randint(1 << 62, (1,), device=f.device) if dropout else None
    h: Tensor = _joint(f, g, *counts, ends, step, rows, cells is not None, relu, dropout)
    return h


class _Loss(Passes):
    name = "transducer_loss"

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        logits: Tensor,
        targets: Tensor,
        frames: Tensor,
        labels: Tensor,
        ends: Tensor | None,
        blank: int,
        log_softmax: bool,
    ) -> Outputs:
        loss = logits.new_empty(frames.shape, dtype=torch.float32)
        lattice = loss.new_empty((*logits.shape[:-1], CELL_FLOATS)) if saves else None
        batch = _batch_of(frames, labels, ends)
        kernels.transducer_loss(
            logits=logits,
            labels=targets,
            **batch,
            loss=loss,
            lattice=lattice,
            blank=blank,
            log_softmax=log_softmax,
        )
        return loss, lattice

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        *tensors, blank, log_softmax = inputs
        ctx.save_for_backward(*tensors, outputs[1])
        ctx.settings = {"blank": blank, "log_softmax": log_softmax}

    @staticmethod
    def backward(ctx: Context, dloss: Tensor) -> Outputs:
        logits, targets, *counts, lattice = ctx.saved_tensors
        dlogits, batch = dense_like(logits), _batch_of(*counts)
        KERNELS.transducer_loss_backward(
            logits=logits,
            labels=targets,
            **batch,
            lattice=lattice,
            dlogits=dlogits,
            dloss=dloss,
            **ctx.settings,
        )
        return dlogits, *[None] * 6


_loss = differentiable(_Loss)


def transducer_loss(
    logits: Tensor,
    labels: Tensor,
    frame_counts: Tensor,
    label_counts: Tensor,
    blank: int,
    *,
    reduction: str = "mean",
    log_softmax: bool = True,
) -> Tensor:
    """Returns minus the log of the probability of each sample's labels, in float32.

    Args:
        logits: A row for each cell, padded or packed.
        labels: [batch, max U].
        blank: The class that moves on to the next frame. A negative one counts from the end.
        log_softmax: False if the logits are log-probabilities already.
    """
    check_reduction("transducer_loss", reduction)
    counts = as_int32(frame_counts), as_int32(label_counts)
    ends = _ends_of(*counts) if logits.dim() == 2 else None
    blank += logits.shape[-1] if blank < 0 else 0
    loss: Tensor = _loss(logits, as_int32(labels), *counts, ends, blank, log_softmax)
    return loss if reduction == "none" else loss.sum() if reduction == "sum" else loss.mean()


class TransducerJoint(nn.Module):
    """Calls `transducer_joint` with these settings. It drops elements only in training."""

    def __init__(self, *, packed: bool = False, relu: bool = False, dropout: float = 0.0) -> None:
        super().__init__()
        self.packed, self.relu, self.dropout = packed, relu, dropout

    def forward(
        self, f: Tensor, g: Tensor, frame_counts: Tensor, label_counts: Tensor, cells: int | None = None
    ) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        return transducer_joint(
            f, g, frame_counts, label_counts, packed=self.packed, cells=cells, relu=self.relu, dropout=dropout
        )


class TransducerLoss(nn.Module):
    """Calls `transducer_loss` with these settings."""

    def __init__(self, blank: int, *, reduction: str = "mean", log_softmax: bool = True) -> None:
        super().__init__()
        self.blank, self.reduction, self.log_softmax = blank, reduction, log_softmax

    def forward(self, logits: Tensor, labels: Tensor, frame_counts: Tensor, label_counts: Tensor) -> Tensor:
        return transducer_loss(
            logits,
            labels,
            frame_counts,
            label_counts,
            self.blank,
            reduction=self.reduction,
            log_softmax=self.log_softmax,
        )
