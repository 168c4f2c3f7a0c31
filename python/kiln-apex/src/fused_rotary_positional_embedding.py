"""Rotary embedding. Each backward function takes the gradient in place of the input."""

from functools import partial

from torch import Tensor

from kiln.torch._operators import NATIVE


def _rotate(is_backward: bool, x: Tensor, y: Tensor, **tables: Tensor) -> Tensor:
    if is_backward:
        NATIVE.rope_backward(dy=x, dx=y, **tables)
    else:
        NATIVE.rope(x=x, y=y, **tables)
    return y


def _result_for(x: Tensor, is_batch_first: bool) -> Tensor:
    return x.new_empty(x.transpose(0, 1).shape).transpose(0, 1) if is_batch_first else x.new_empty(x.shape)


def _by_angles(is_backward: bool, input: Tensor, freqs: Tensor, transpose_output: bool) -> Tensor:
    return _rotate(is_backward, input, _result_for(input, transpose_output), angles=freqs)


def _cached(is_backward: bool, input: Tensor, cos: Tensor, sin: Tensor, transpose_output: bool) -> Tensor:
    return _rotate(is_backward, input, _result_for(input, transpose_output), **_tables(input, cos, sin))


def _tables(x: Tensor, cos: Tensor, sin: Tensor) -> dict[str, Tensor]:
    return {"cos": cos, "sin": sin} if cos.dtype == x.dtype else {"cos": cos.float(), "sin": sin.float()}


def _packed(is_backward: bool, input: Tensor, cu_seqlens: Tensor, freqs: Tensor) -> Tensor:
    return _rotate(is_backward, input, _result_for(input, False), angles=freqs, offsets=cu_seqlens)


def _of_image(
    is_backward: bool, input: Tensor, cos_h: Tensor, sin_h: Tensor, cos_w: Tensor, sin_w: Tensor
) -> Tensor:
    """Takes [batch, height, width, heads, features], and returns it with one axis for the pixels.

    The first half of the features turns with the pixel's row, and the second with its column.
    """
    result = _result_for(input, False)
    (x_first, x_second), (y_first, y_second) = input.chunk(2, -1), result.chunk(2, -1)
    x_rows, y_rows = (it.flatten(2, 3).transpose(0, 1) for it in (x_first, y_first))
    x_columns, y_columns = (it.flatten(0, 1).transpose(0, 1) for it in (x_second, y_second))
    _rotate(is_backward, x_rows, y_rows, **_tables(input, cos_h[0], sin_h[0]))
    _rotate(is_backward, x_columns, y_columns, **_tables(input, cos_w[0], sin_w[0]))
    return result.flatten(1, 2)


forward, backward = partial(_by_angles, False), partial(_by_angles, True)
forward_cached, backward_cached = partial(_cached, False), partial(_cached, True)
forward_thd, backward_thd = partial(_packed, False), partial(_packed, True)
forward_2d, backward_2d = partial(_of_image, False), partial(_of_image, True)
