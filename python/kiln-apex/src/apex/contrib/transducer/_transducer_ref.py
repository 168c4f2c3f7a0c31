"""The joint and the loss in plain PyTorch, for tests. Both take padded tensors, and run both passes."""

import itertools

import torch
from torch import Tensor


def _sums_of_paths(by_blank: Tensor, by_label: Tensor) -> Tensor:
    """Returns the log-probability of reaching each cell, given those of the steps down and right."""
    frames, positions = len(by_blank) + 1, by_label.shape[1] + 1
    sums = {(0, 0): by_blank.new_zeros(())}
    for t, u in itertools.product(range(frames), range(positions)):
        ways = [sums[t - 1, u] + by_blank[t - 1, u]] if t else []
        ways += [sums[t, u - 1] + by_label[t, u - 1]] if u else []
        sums[t, u] = torch.stack(ways).logsumexp(0) if ways else sums[0, 0]
    return torch.stack(list(sums.values())).view(frames, positions)


def transducer_loss_reference(
    x: Tensor, label: Tensor, f_len: Tensor, y_len: Tensor, blank_idx: int, loss_grad: Tensor
) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    """Returns alpha, beta, the gradient of x and the losses."""
    log_p = torch.log_softmax(x, -1).cpu().double()
    alpha, beta = log_p.new_zeros(x.shape[:3]), log_p.new_zeros(x.shape[:3])
    for sample, (frames, labels) in enumerate(zip(f_len.tolist(), y_len.tolist(), strict=True)):
        by_blank = log_p[sample, :frames, : labels + 1, blank_idx]
        by_label = log_p[sample, :frames][:, range(labels), label[sample, :labels].tolist()]
        to_end = _sums_of_paths(by_blank[:-1].flip(0, 1), by_label.flip(0, 1)).flip(0, 1)
        alpha[sample, :frames, : labels + 1] = _sums_of_paths(by_blank[:-1].detach(), by_label.detach())
        beta[sample, :frames, : labels + 1] = to_end + by_blank[-1, -1]

    loss = -beta[:, 0, 0].to(x)
    loss.backward(loss_grad)
    return alpha.float().to(x.device), beta.detach().float().to(x.device), x.grad, loss.detach()


def transducer_joint_reference(
    f: Tensor,
    g: Tensor,
    h_grad: Tensor,
    f_len: Tensor,
    g_len: Tensor,
    pack_output: bool,
    relu: bool,
    dropout: bool,
    dropout_prob: float = 0,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Returns h and the gradients of f and g. Dropout needs the `mask` of what has passed."""
    h = f[:, :, None] + g[:, None]
    h = h.relu() if relu else h
    if dropout:
        if mask is None:
            raise ValueError("dropout needs a mask")
        h = h * mask / (1 - dropout_prob)
    h.backward(h_grad)

    frames, positions = (torch.arange(it, device=h.device) for it in h.shape[1:3])
    is_cell = (frames[:, None] < f_len[:, None, None]) & (positions < g_len[:, None, None])
    return h[is_cell] if pack_output else h.where(is_cell[..., None], -1), f.grad, g.grad
