"""The steps of a batch norm whose caller exchanges the statistics. `_c_last` forms have the channels last."""

from functools import partial

import torch
from torch import Tensor

from kiln.torch._operators import NATIVE
from kiln.torch._tensors import gradient_for


def _statistics(channels: str, input: Tensor) -> list[Tensor]:
    count = input.shape[1 if channels == "first" else -1]
    record = input.new_empty(2 * count + 1, dtype=torch.float32)
    NATIVE.batch_norm_statistics(x=input, y=input, channels=channels, record=record)  # It does not write y.
    return [record[:count], record[count:-1]]


def welford_parallel(means: Tensor, biased_variances: Tensor, counts: Tensor, eps: float) -> list[Tensor]:
    """Returns the mean, the unbiased variance and rstd of all ranks together."""
    total = counts.sum().double()
    shares = counts[:, None] / total
    mean = (shares * means).sum(0)
    variance = (shares * (biased_variances + (means - mean) ** 2)).sum(0)
    return [it.float() for it in (mean, variance * total / (total - 1), (variance + eps).rsqrt())]


def _apply(
    channels: str,
    input: Tensor,
    z: Tensor | None,
    mean: Tensor,
    inv_std: Tensor,
    weight: Tensor | None,
    shift: Tensor | None,
    fuse_relu: bool,
) -> Tensor:
    y = torch.empty_like(input)
    given = {
        "x": input,
        "residual": z,
        "mean": mean.float(),
        "rstd": inv_std.float(),
        "weight": weight,
        "bias": shift,
    }
    NATIVE.batch_norm_apply(**given, y=y, relu=fuse_relu, channels=channels)
    return y


def batchnorm_forward(
    input: Tensor, mean: Tensor, inv_std: Tensor, weight: Tensor | None, shift: Tensor | None
) -> Tensor:
    return _apply("first", input, None, mean, inv_std, weight, shift, False)


def relu_bw_c_last(
    grad_output: Tensor,
    input: Tensor,
    z: Tensor | None,
    mean: Tensor,
    inv_std: Tensor,
    weight: Tensor | None,
    shift: Tensor | None,
) -> Tensor:
    return grad_output.where(_apply("last", input, z, mean, inv_std, weight, shift, False) > 0, 0)


def _reduce(
    channels: str, grad_output: Tensor, input: Tensor, mean: Tensor, inv_std: Tensor, weight: Tensor | None
) -> list[Tensor | None]:
    record = mean.new_empty(2 * len(mean) + 1, dtype=torch.float32)
    dweight, dbias = gradient_for(weight, True), gradient_for(weight, True)
    given = {"dy": grad_output, "x": input, "mean": mean.float(), "rstd": inv_std.float(), "weight": weight}
    NATIVE.batch_norm_backward_reduce(**given, dweight=dweight, dbias=dbias, channels=channels, record=record)
    return [*record[:-1].chunk(2), dweight, dbias]


def _backward(
    channels: str,
    grad_output: Tensor,
    input: Tensor,
    mean: Tensor,
    inv_std: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    count: Tensor,
) -> Tensor:
    dx, record = torch.empty_like(input), torch.cat([sum_dy, sum_dy_xmu, count.sum()[None]]).float()
    given = {"dy": grad_output, "x": input, "mean": mean.float(), "rstd": inv_std.float(), "weight": weight}
    NATIVE.batch_norm_backward_apply(**given, dx=dx, channels=channels, records=record)
    return dx


welford_mean_var, welford_mean_var_c_last = partial(_statistics, "first"), partial(_statistics, "last")
batchnorm_forward_c_last = partial(_apply, "last")
reduce_bn, reduce_bn_c_last = partial(_reduce, "first"), partial(_reduce, "last")
batchnorm_backward, batchnorm_backward_c_last = partial(_backward, "first"), partial(_backward, "last")
