"""A transducer's loss, from log-probabilities. `alpha` is kiln's lattice, and `beta` is empty."""

import torch
from torch import Tensor

from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like
from kiln.torch._transducer import CELL_FLOATS


def _samples(label: Tensor, f_len: Tensor, y_len: Tensor, ends: Tensor | None) -> dict[str, Tensor | None]:
    counts = {"frame_counts": f_len.int(), "label_counts": y_len.int()}
    return {"labels": label.int(), **counts, "ends": None if ends is None else ends.long()}


def forward(
    x: Tensor,
    label: Tensor,
    f_len: Tensor,
    y_len: Tensor,
    batch_offset: Tensor,
    max_f_len: int,
    blank_idx: int,
    opt: int,
    packed_input: bool,
) -> list[Tensor]:
    loss = x.new_empty(len(f_len), dtype=torch.float32)
    lattice = loss.new_empty(*x.shape[:-1], CELL_FLOATS)
    samples = _samples(label, f_len, y_len, batch_offset if packed_input else None)
    NATIVE.transducer_loss(
        logits=x, **samples, loss=loss, lattice=lattice, blank=blank_idx, log_softmax=False
    )
    return [lattice, loss.new_empty(0), loss.to(x.dtype)]


def backward(
    x: Tensor,
    loss_grad: Tensor,
    alpha: Tensor,
    beta: Tensor,
    f_len: Tensor,
    y_len: Tensor,
    label: Tensor,
    batch_offset: Tensor,
    max_f_len: int,
    blank_idx: int,
    opt: int,
    fuse_softmax_backward: bool,
    packed_input: bool,
) -> Tensor:
    """Returns the gradient of x or, with `fuse_softmax_backward`, of the logits whose log-softmax x is."""
    dx = dense_like(x)
    samples = _samples(label, f_len, y_len, batch_offset if packed_input else None)
    settings = {"blank": blank_idx, "log_softmax": fuse_softmax_backward}
    NATIVE.transducer_loss_backward(
        logits=x, **samples, lattice=alpha, dloss=loss_grad.float(), dlogits=dx, **settings
    )
    return dx
