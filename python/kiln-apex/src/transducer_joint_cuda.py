"""A transducer's joint. `g_len` is one more than the number of labels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kiln.torch._operators import NATIVE


def _batch_of(
    f_len: Tensor, g_len: Tensor, batch_offset: Tensor, is_packed: bool
) -> dict[str, Tensor | None]:
    ends = batch_offset.long() if is_packed else None
    return {"frame_counts": f_len.int(), "label_counts": g_len.int() - 1, "ends": ends}


def forward(
    f: Tensor,
    g: Tensor,
    f_len: Tensor,
    g_len: Tensor,
    batch_offset: Tensor,
    packed_batch: int | Tensor,
    opt: int,
    pack_output: bool,
    relu: bool,
    dropout: bool,
    dropout_prob: float,
    tile_size: int,
) -> list[Tensor]:
    """Returns the result and, after a ReLU or dropout, the mask of what has passed."""
    h = f.new_empty((int(packed_batch), f.shape[2]) if pack_output else (*f.shape[:2], *g.shape[1:]))
    passed = torch.empty_like(h, dtype=torch.uint8) if relu or dropout else None
    step = torch.randint(1 << 62, (1,), device=f.device) if dropout else None
    batch = _batch_of(f_len, g_len, batch_offset, pack_output)
    NATIVE.transducer_joint(
        f=f, g=g, **batch, h=h, passed=passed, relu=relu, dropout=dropout_prob * dropout, step=step
    )
    return [h] if passed is None else [h, passed]


def backward(
    inputs: Sequence[Tensor],
    f_len: Tensor,
    g_len: Tensor,
    batch_offset: Tensor,
    max_f_len: int,
    max_g_len: int,
    pack_output: bool,
    scale: float,
) -> list[Tensor]:
    """`inputs` has the result's gradient, and the mask if there is one."""
    dh, passed = inputs[0], inputs[1] if len(inputs) > 1 else None
    df, dg = (dh.new_empty(len(f_len), it, dh.shape[-1]) for it in (max_f_len, max_g_len))
    batch = _batch_of(f_len, g_len, batch_offset, pack_output)
    NATIVE.transducer_joint_backward(dh=dh, **batch, df=df, dg=dg, passed=passed, dropout=1 - 1 / scale)
    return [df, dg]
