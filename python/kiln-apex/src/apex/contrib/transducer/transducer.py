"""The two modules. A packed tensor needs `batch_offset`, which is the running sum of the samples' cells."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import Function, once_differentiable

import transducer_joint_cuda
import transducer_loss_cuda
from kiln.torch._differentiable import Context, Outputs


class TransducerJointFunc(Function):
    @staticmethod
    def forward(ctx: Context, f: Tensor, g: Tensor, f_len: Tensor, g_len: Tensor, *settings: Any) -> Tensor:
        is_packed, relu, dropout, offsets, cells, opt, tile, probability, mask_probe = settings
        h, *mask = transducer_joint_cuda.forward(
            f, g, f_len, g_len, offsets, cells, opt, is_packed, relu, dropout, probability, tile
        )
        if mask_probe is not None:
            mask_probe += mask
        ctx.save_for_backward(f_len, g_len, offsets, *mask)
        ctx.settings = (
            f.shape[1],
            g.shape[1],
            is_packed,
            1 / (1 - probability) if dropout and probability < 1 else 1,
        )
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Context, dh: Tensor) -> Outputs:
        f_len, g_len, offsets, *mask = ctx.saved_tensors
        return *transducer_joint_cuda.backward([dh, *mask], f_len, g_len, offsets, *ctx.settings), *[
            None
        ] * 11


class TransducerLossFunc(Function):
    @staticmethod
    def forward(
        ctx: Context, x: Tensor, label: Tensor, f_len: Tensor, y_len: Tensor, offsets: Tensor, *settings: Any
    ) -> Tensor:
        max_f_len, blank, _, debug_list, opt, is_packed = settings
        if debug_list is not None:
            raise NotImplementedError(
                "kiln-apex has no alpha and beta for a debug_list. _transducer_ref computes them"
            )

        # Apex rounds the log-probabilities to the logits' type, and its tests hold the loss to that.
        log_p = torch.log_softmax(x, -1, x.dtype)
        alpha, beta, loss = transducer_loss_cuda.forward(
            log_p, label, f_len, y_len, offsets, max_f_len, blank, opt, is_packed
        )
        ctx.save_for_backward(log_p, alpha, beta, f_len, y_len, label, offsets)
        ctx.settings = max_f_len, blank, opt, True, is_packed
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Context, dloss: Tensor) -> Outputs:
        log_p, *saved = ctx.saved_tensors
        return transducer_loss_cuda.backward(log_p, dloss, *saved, *ctx.settings), *[None] * 10


class TransducerJoint(nn.Module):
    """Gives `dropout(relu(f[t] + g[u]))` for each cell. With `probe_mask`, `mask_probe` gets each mask."""

    def __init__(
        self,
        pack_output: bool = False,
        relu: bool = False,
        dropout: bool = False,
        opt: int = 1,
        fwd_tile_size: int = 4,
        dropout_prob: float = 0,
        probe_mask: bool = False,
    ) -> None:
        super().__init__()
        self.pack_output, self.relu, self.dropout, self.dropout_prob = (
            pack_output,
            relu,
            dropout,
            dropout_prob,
        )
        self.opt, self.fwd_tile_size = opt, fwd_tile_size
        self.mask_probe: list[Tensor] | None = [] if probe_mask and (relu or dropout) else None

    def forward(
        self,
        f: Tensor,
        g: Tensor,
        f_len: Tensor,
        g_len: Tensor,
        batch_offset: Tensor | None = None,
        packed_batch: int | Tensor = 0,
    ) -> Tensor:
        if self.pack_output and (batch_offset is None or packed_batch == 0):
            raise ValueError("a packed output needs batch_offset and packed_batch")
        packing = self.pack_output, self.relu, self.dropout and self.training, batch_offset, packed_batch
        settings = self.opt, self.fwd_tile_size, self.dropout_prob, self.mask_probe
        return TransducerJointFunc.apply(f, g, f_len, g_len, *packing, *settings)  # type: ignore[no-any-return]


class TransducerLoss(nn.Module):
    """Gives the loss of each sample, in the logits' type. The softmax's gradient is always fused."""

    def __init__(self, fuse_softmax_backward: bool = True, opt: int = 1, packed_input: bool = False) -> None:
        super().__init__()
        self.fuse_softmax_backward, self.opt, self.packed_input = fuse_softmax_backward, opt, packed_input

    def forward(
        self,
        x: Tensor,
        label: Tensor,
        f_len: Tensor,
        y_len: Tensor,
        blank_idx: int,
        batch_offset: Tensor | None = None,
        max_f_len: int | None = None,
        debug_list: list[Tensor] | None = None,
    ) -> Tensor:
        if self.packed_input and batch_offset is None:
            raise ValueError("a packed input needs batch_offset")
        settings = max_f_len, blank_idx, self.fuse_softmax_backward, debug_list, self.opt, self.packed_input
        return TransducerLossFunc.apply(x, label, f_len, y_len, batch_offset, *settings)  # type: ignore[no-any-return]
