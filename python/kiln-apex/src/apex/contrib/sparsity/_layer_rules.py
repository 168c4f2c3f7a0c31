"""How channels pass through PyTorch's modules. A module without a rule permits no permutation.

The rules go by the exact type, because a subclass may compute anything. They assume one thing that a graph
does not show: a convolution whose input has no known rank is given a batch.
"""

import re
from dataclasses import replace
from typing import Any

from torch import nn

from . import _function_rules as functions
from ._channel_groups import Group, Ledger
from ._channel_values import Channels, Scalar, Unknown, hold_in_place
from ._tracing import is_customized, is_fused

# A softmax is listed too: along any axis, permuting its input only permutes its output.
_ELEMENTWISE = re.compile(
    r"Identity|ReLU6?|LeakyReLU|[CGS]?ELU|SiLU|Mish|Tanh|(Log)?Sigmoid|Hard(sigmoid|swish|tanh)"
    r"|Soft(plus|sign|min|max|max2d)|LogSoftmax|(Feature)?(Alpha)?Dropout([123]d)?"
)
_SPATIAL = re.compile(r"((Adaptive)?(Avg|Max)Pool|(Zero|Constant|Reflection|Replication)Pad)[123]d")
_CHANNEL_NORM = re.compile(r"(Batch|Instance)Norm[123]d|SyncBatchNorm")
_CONVOLUTION = re.compile(r"Conv(Transpose)?[123]d")


def follow_layer(layer: nn.Module, args: Any, kwargs: Any, ledger: Ledger) -> Any:
    """Returns what is known of the layer's result, or None if no rule covers the call."""
    name = type(layer).__name__
    if is_customized(layer):
        return None
    if type(layer) is nn.MultiheadAttention:
        return _attention(layer, args, kwargs, ledger)
    if len(args) != 1 or kwargs:
        return None
    if is_fused(layer) and name.endswith(("LayerNorm", "RMSNorm")) and hasattr(layer, "normalized_shape"):
        return _layer_norm(layer, args[0], ledger)
    return _follow_standard(name, layer, args[0], ledger) if type(layer) is getattr(nn, name, None) else None


def _follow_standard(name: str, layer: Any, x: Any, ledger: Ledger) -> Any:
    if name == "Linear":
        inputs = _expect(x, -1, layer.in_features, None, ledger)
        return _project(layer, inputs, layer.out_features, ledger)
    if name == "Embedding":
        hold_in_place(x, ledger)
        outputs = Channels(Group(layer.embedding_dim), layer.embedding_dim, -1, None, Scalar())
        ledger.use(layer.weight, {1: outputs.group})
        return outputs
    if _CONVOLUTION.fullmatch(name):
        return _convolution(layer, x, ledger)
    if _ELEMENTWISE.fullmatch(name):
        return functions.elementwise([x], ledger)

    if not isinstance(x, Channels):
        return None
    if name in ("LayerNorm", "RMSNorm"):
        return _layer_norm(layer, x, ledger)
    if _CHANNEL_NORM.fullmatch(name):
        # These two take several ranks, and so find their channels from the front.
        axis = x.from_end(1) if name in ("BatchNorm1d", "SyncBatchNorm") else -1 - int(name[-2])
        return None if axis is None else _per_channel(layer, x, axis, layer.num_features, ledger)
    if name == "PReLU":
        if layer.num_parameters == 1:
            ledger.pin(layer.parameters())
            return x
        return (
            _per_channel(layer, x, x.axis, layer.num_parameters, ledger) if x.axis == x.from_end(1) else None
        )
    if _SPATIAL.fullmatch(name):
        padding = len(layer.padding) // 2 if "Pad" in name else 0
        return functions.along_last(x, max(int(name[-2]), padding))
    if name == "Upsample":
        return functions.interpolate(x)
    return functions.flatten(x, layer.start_dim, layer.end_dim) if name == "Flatten" else None


def _expect(x: Any, axis: int, size: int, usual_rank: int | None, ledger: Ledger) -> Channels:
    """Returns the input of a layer that reads `size` channels at `axis`. Any other channels are fixed."""
    rank = x.rank if isinstance(x, Channels) and x.rank is not None else usual_rank
    if isinstance(x, Channels) and (x.axis, x.size) == (axis, size):
        return replace(x, rank=rank, is_exact=True)

    hold_in_place(x, ledger)
    batch = x.batch if isinstance(x, Channels | Unknown) else Scalar()
    return Channels(Group(size, is_fixed=True), size, axis, rank, batch)


def _project(layer: Any, inputs: Channels, size: int, ledger: Ledger, input_dim: int = 1) -> Channels:
    """Follows a layer in which each output channel sums over the input channels."""
    outputs = replace(inputs, group=Group(size), size=size)
    ledger.use(layer.weight, {input_dim: inputs.group, 1 - input_dim: outputs.group}, input_dim)
    ledger.use(layer.bias, {0: outputs.group})
    return outputs


def _per_channel(layer: nn.Module, x: Channels, axis: int, size: int, ledger: Ledger) -> Channels:
    """Follows a layer that treats each channel by itself, with tensors that start with the channel."""
    inputs = _expect(x, axis, size, None, ledger)
    for name in ("weight", "bias", "running_mean", "running_var"):
        ledger.use(getattr(layer, name, None), {0: inputs.group})
    return inputs


def _convolution(layer: Any, x: Any, ledger: Ledger) -> Channels | None:
    spatial = len(layer.kernel_size)
    inputs = _expect(x, -1 - spatial, layer.in_channels, spatial + 2, ledger)
    if layer.groups == 1:
        return _project(layer, inputs, layer.out_channels, ledger, input_dim=0 if layer.transposed else 1)
    if layer.groups == layer.in_channels == layer.out_channels:
        return _per_channel(layer, inputs, inputs.axis, inputs.size, ledger)
    if layer.transposed:
        return None

    # Channels must stay within their group of the convolution. As in Apex, its outputs stay where they are.
    inputs.group.join(Group(layer.in_channels // layer.groups))
    outputs = _project(layer, inputs, layer.out_channels, ledger)
    outputs.group.fix()
    return outputs


def _layer_norm(layer: Any, x: Any, ledger: Ledger) -> Channels | None:
    if not isinstance(x, Channels):
        return None
    if x.axis < -len(layer.normalized_shape):
        ledger.pin(layer.parameters())
        return x

    inputs = _expect(x, x.axis, layer.normalized_shape[x.axis], None, ledger)
    for tensor in layer.parameters():
        ledger.use(tensor, {x.axis: inputs.group})
    return inputs


def _attention(layer: nn.MultiheadAttention, args: Any, kwargs: Any, ledger: Ledger) -> Any:
    """Follows the inputs and the output. The channels of the heads, between the projections, stay."""
    others = {**dict(zip(("query", "key", "value"), args, strict=False)), **kwargs}
    query, key, value = (
        _expect(others.pop(name, None), -1, size, None, ledger)
        for name, size in (("query", layer.embed_dim), ("key", layer.kdim), ("value", layer.vdim))
    )
    hold_in_place((args[3:], others), ledger)

    for inputs, own in (
        (query, layer.q_proj_weight),
        (key, layer.k_proj_weight),
        (value, layer.v_proj_weight),
    ):
        ledger.use(layer.in_proj_weight if own is None else own, {1: inputs.group}, input_dim=1)
    ledger.pin(it for it in (layer.in_proj_bias, layer.bias_k, layer.bias_v) if it is not None)

    heads = replace(query, group=Group(layer.embed_dim, is_fixed=True))
    return _project(layer.out_proj, heads, layer.embed_dim, ledger), Unknown()
