"""Cross entropy and focal loss. A loss is float32 whatever the logits are, so they need no conversion."""

from typing import Any

import torch
from torch import Tensor, nn

from kiln._errors import ArgumentError
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import dense_like, refuse_gradient

_SPELLINGS = {"logits": "input", "labels": "target", "smoothing": "label_smoothing"}


def check_reduction(function: str, reduction: str) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f"{function}: reduction is {reduction!r}, but must be 'none', 'mean' or 'sum'")


class _CrossEntropy(Passes):
    name = "cross_entropy"
    spellings = _SPELLINGS

    @staticmethod
    def forward(
        kernels: Kernels, saves: bool, logits: Tensor, labels: Tensor, ignored: int, smoothing: float
    ) -> Outputs:
        loss = logits.new_empty(logits.shape[:-1], dtype=torch.float32)
        logsumexp = torch.empty_like(loss) if saves else None
        kernels.cross_entropy(
            logits=logits,
            labels=labels,
            loss=loss,
            logsumexp=logsumexp,
            smoothing=smoothing,
            ignore_label=ignored,
        )
        return loss, logsumexp

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        logits, labels, ignored, smoothing = inputs
        ctx.save_for_backward(logits, labels, outputs[1])
        ctx.settings = {"ignore_label": ignored, "smoothing": smoothing}

    @staticmethod
    def backward(ctx: Context, dloss: Tensor) -> Outputs:
        logits, labels, logsumexp = ctx.saved_tensors
        dlogits = dense_like(logits)
        KERNELS.cross_entropy_backward(
            logits=logits, labels=labels, logsumexp=logsumexp, dlogits=dlogits, dloss=dloss, **ctx.settings
        )
        return dlogits, None, None, None


_cross_entropy = differentiable(_CrossEntropy)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Works like PyTorch's `cross_entropy` for a target of class indices, and returns float32.

    A target that is out of range gives NaN. `weight` does not go with `label_smoothing`.
    """
    check_reduction("cross_entropy", reduction)
    refuse_gradient("cross_entropy", "weight", weight)
    logits = input.movedim(1, -1) if input.dim() > 2 else input
    if weight is not None and (label_smoothing != 0 or weight.shape != logits.shape[-1:]):
        raise ArgumentError(
            "cross_entropy: weight must have one element for each class, and no label_smoothing"
        )

    loss: Tensor = _cross_entropy(logits, target, ignore_index, label_smoothing)
    if weight is None and reduction != "mean":
        return loss if reduction == "none" else loss.sum()

    shares = target != ignore_index
    if weight is not None:
        shares = shares * weight.float()[target.clamp(0, len(weight) - 1)]
        loss = loss * shares.reshape(loss.shape)
    return loss if reduction == "none" else loss.sum() if reduction == "sum" else loss.sum() / shares.sum()


class CrossEntropyLoss(nn.CrossEntropyLoss):
    """`torch.nn.CrossEntropyLoss` on kiln's `cross_entropy`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class _FocalLoss(Passes):
    name = "focal_loss"
    spellings = _SPELLINGS

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        logits: Tensor,
        labels: Tensor,
        count: Tensor,
        alpha: float,
        gamma: float,
        smoothing: float,
        classes: int,
    ) -> Outputs:
        loss = logits.new_empty((), dtype=torch.float32)
        settings = {"alpha": alpha, "gamma": gamma, "smoothing": smoothing, "classes": classes}
        kernels.focal_loss(logits=logits, labels=labels, count=count, loss=loss, **settings)
        return (loss,)

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        ctx.save_for_backward(*inputs[:3])
        ctx.settings = dict(zip(("alpha", "gamma", "smoothing", "classes"), inputs[3:], strict=True))

    @staticmethod
    def backward(ctx: Context, dloss: Tensor) -> Outputs:
        logits, labels, count = ctx.saved_tensors
        dlogits = dense_like(logits)
        KERNELS.focal_loss(
            logits=logits, labels=labels, count=count, dlogits=dlogits, dloss=dloss, **ctx.settings
        )
        return dlogits, *[None] * 6


_focal_loss = differentiable(_FocalLoss)


def focal_loss(
    input: Tensor,
    target: Tensor,
    count: Tensor | float = 1.0,
    *,
    alpha: float = 0.25,
    gamma: float = 2.0,
    label_smoothing: float = 0.0,
    classes: int = 0,
) -> Tensor:
    """Returns the sigmoid focal loss of logits [..., classes], summed and divided by `count`.

    Args:
        target: A class for each row, -2 to ignore the row, or any other negative number for no class.
        count: Usually the number of positive rows. 0 counts as 1.
        classes: The columns from here on are padding. 0 means that none are.
    """
    divisor = count.float() if isinstance(count, Tensor) else input.new_full((), count, dtype=torch.float32)
    refuse_gradient("focal_loss", "count", divisor)
    loss: Tensor = _focal_loss(input, target, divisor, alpha, gamma, label_smoothing, classes)
    return loss


class FocalLoss(nn.Module):
    """Calls `focal_loss` with these settings."""

    def __init__(
        self, alpha: float = 0.25, gamma: float = 2.0, label_smoothing: float = 0.0, classes: int = 0
    ) -> None:
        super().__init__()
        self.alpha, self.gamma, self.label_smoothing, self.classes = alpha, gamma, label_smoothing, classes

    def forward(self, input: Tensor, target: Tensor, count: Tensor | float = 1.0) -> Tensor:
        return focal_loss(
            input,
            target,
            count,
            alpha=self.alpha,
            gamma=self.gamma,
            label_smoothing=self.label_smoothing,
            classes=self.classes,
        )
