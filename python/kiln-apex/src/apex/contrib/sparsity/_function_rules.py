"""How channels pass through functions and tensors' methods. One without a rule permits no permutation.

A rule returns what is known of the result, or None if it cannot prove that the channels pass unharmed.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from ._channel_groups import Group, Ledger
from ._channel_values import Channels, Scalar, Shape, Stored, Unknown

# A softmax is listed too: along any axis, permuting its input only permutes its output.
_ELEMENTWISE = re.compile(
    r"(add|sub|mul|div|truediv|floordiv|neg|abs|pow|square|r?sqrt|exp|log|sin|cos|erf|clamp|clip|maximum|minimum"
    r"|relu6?|leaky_relu|[cgs]?elu|silu|mish|tanh|sigmoid|hard(sigmoid|swish|tanh)|softplus|(log_)?softmax"
    r"|dropout([123]d)?|contiguous|clone|detach|float|half|bfloat16|double|expand_as)_?"
)
_POOL = re.compile(r"(adaptive_)?(avg|max)_pool[123]d")
_SCALARS = (Scalar, int, float, str, type(None), torch.dtype, torch.memory_format)


def follow_function(name: str, args: Any, kwargs: Any, ledger: Ledger) -> Any:
    """Applies the rule for a function or method of this name."""
    if _ELEMENTWISE.fullmatch(name):
        return elementwise([*args, *kwargs.values()], ledger)
    if not args or "out" in kwargs:
        return None
    if name in ("cat", "concat"):
        return _call(_concatenate, ledger, *args, **kwargs)

    x = args[0]
    if name == "getitem":
        return _index(*args)
    if not isinstance(x, Channels | Stored | Unknown):
        return None
    if name in ("to", "type_as"):
        return x
    if name in _QUERIES:
        return _call(_QUERIES[name], *args, **kwargs)
    if name == "expand" and isinstance(x, Stored):
        return _call(_expand, *args, **kwargs)

    if not isinstance(x, Channels):
        return None
    if _POOL.fullmatch(name):
        return along_last(x, int(name[-2]))
    if name == "interpolate":
        return interpolate(x)
    return _call(_REARRANGEMENTS[name], *args, **kwargs) if name in _REARRANGEMENTS else None


def _call(rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a rule, unless the arguments are of an overload that it does not know."""
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        return None
    return rule(*args, **kwargs)


def _listed(values: Sequence[Any]) -> Sequence[Any]:
    """Unpacks sizes or dimensions, which PyTorch takes one by one or as one sequence."""
    if len(values) == 1 and isinstance(values[0], Shape):
        rank = getattr(values[0].of, "rank", None)
        return [values[0].length(dim) for dim in range(rank or 0)]
    # A lone value that is not known may be a whole sequence.
    if len(values) == 1 and not isinstance(values[0], int):
        return values[0] if isinstance(values[0], tuple | list) else []
    return values


def elementwise(operands: Sequence[Any], ledger: Ledger) -> Any:
    """Follows an operation that broadcasts its operands, whose channels must then move together."""
    tensors = [it for it in operands if not isinstance(it, _SCALARS)]
    if not tensors:
        return Scalar()
    if not all(isinstance(it, Channels | Stored) for it in tensors):
        return None
    if len(tensors) == 1:
        return tensors[0]

    activations = [it for it in tensors if isinstance(it, Channels)]
    if not activations:
        return None
    x = max(activations, key=lambda it: it.size)
    if not all(it.is_exact and it.axis == x.axis for it in activations):
        return None

    stored = [it.tensor for it in tensors if isinstance(it, Stored)]
    lengths = [it.shape[x.axis] if it.ndim >= -x.axis else 1 for it in stored]
    if any(length not in (1, x.size) for length in lengths):
        return None
    x.group.join(*(it.group for it in activations if it.size == x.size))
    for tensor, length in zip(stored, lengths, strict=True):
        ledger.use(tensor, {x.axis: x.group} if length > 1 else {})

    ranks = [it.rank for it in tensors]
    if None in ranks:
        return replace(x, rank=None, batch=Scalar())
    same_batch = all(getattr(it, "batch", None) is x.batch for it in tensors if it.rank == max(ranks))
    return replace(x, rank=max(ranks), batch=x.batch if same_batch else Scalar())


def _concatenate(ledger: Ledger, tensors: Any, dim: Any = 0) -> Any:
    if not isinstance(tensors, tuple | list):
        return None
    x = next((it for it in tensors if isinstance(it, Channels)), None)
    if x is None or x.from_end(dim) is None:
        return None
    if x.from_end(dim) != x.axis:
        joined = elementwise(tensors, ledger)
        return joined and _changed(joined, [dim])

    if not all(isinstance(it, Channels) and it.axis == x.axis for it in tensors):
        return None
    x.group.join(*(it.group for it in tensors))
    size, is_exact = sum(it.size for it in tensors), all(it.is_exact for it in tensors)
    return replace(_changed(x, [dim]), size=size, is_exact=is_exact)


def _changed(x: Channels, dims: Sequence[int], axis: int | None = None, added_dims: int = 0) -> Channels:
    """Returns x after a change to `dims`, which may move the channels to `axis` and alter the rank."""
    if x.rank is None:
        return replace(x, axis=axis or x.axis, batch=Scalar())
    batch = Scalar() if any(dim == 0 or dim <= -x.rank for dim in dims) else x.batch
    return replace(x, axis=axis or x.axis, rank=x.rank + added_dims, batch=batch)


def along_last(x: Channels, dims: int) -> Channels | None:
    """Follows an operation such as pooling, which works within the last `dims` dimensions."""
    return x if x.axis < -dims else None


def interpolate(x: Channels) -> Channels | None:
    return x if x.axis == x.from_end(1) else None


def flatten(x: Channels, start_dim: Any = 0, end_dim: Any = -1) -> Channels | None:
    start, end = x.from_end(start_dim), x.from_end(end_dim)
    if start is None or end is None or start < x.axis <= end:
        return None
    if start == x.axis < end:
        return replace(_changed(x, [start], end, start - end), is_exact=False) if x.size > 1 else None
    return _changed(x, [start], x.axis + end - start if x.axis < start else x.axis, start - end)


def _reshape(x: Channels, *shape: Any) -> Channels | None:
    """Follows a reshape that keeps all that comes before the channels, or all that comes after them."""
    sizes = list(_listed(shape))
    rank = len(sizes)
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    if not sizes or not x.is_exact or x.size == 1:
        return None

    keeps_batch = sizes[0] is x.batch
    if keeps_batch and x.axis == x.from_end(1) and (sizes[1:2] == [x.size] or sizes[1:] == [-1]):
        return replace(x, axis=1 - rank, rank=rank, is_exact=sizes[1] == x.size or x.axis == -1)
    if x.axis == -1 and sizes[-1] == x.size:
        return replace(x, axis=len(sizes) - 1 - rank, rank=rank, batch=x.batch if keeps_batch else Scalar())
    return None


def _transpose(x: Channels, dim0: Any, dim1: Any) -> Channels | None:
    first, second = x.from_end(dim0), x.from_end(dim1)
    if first is None or second is None:
        return None
    return _changed(x, [first, second], {first: second, second: first}.get(x.axis))


def _permute(x: Channels, *dims: Any) -> Channels | None:
    order = _listed(dims)
    x = replace(x, rank=len(order))
    sources = [x.from_end(dim) for dim in order]
    if None in sources or x.axis not in sources:
        return None
    return _changed(x, [] if order[0] == 0 else [0], sources.index(x.axis) - len(order))


def _unsqueeze(x: Channels, dim: Any) -> Channels | None:
    place = replace(x, rank=x.rank and x.rank + 1).from_end(dim)
    return None if place is None else _changed(x, [place], x.axis - (place >= x.axis), 1)


def _reduce(x: Channels, dim: Any, keepdim: Any = False) -> Channels | Unknown | None:
    """Follows a reduction. One over the channels gives the same in any order."""
    given = _listed([dim])
    dims = [it for it in map(x.from_end, given) if it is not None]
    if not dims or len(dims) != len(given) or not isinstance(keepdim, bool):
        return None
    if x.axis in dims:
        return replace(_changed(x, dims), group=Group(1), size=1, is_exact=True) if keepdim else Unknown()
    if keepdim:
        return _changed(x, dims)
    return _changed(x, dims, x.axis + sum(it > x.axis for it in dims), -len(dims))


def _index(x: Any, index: Any) -> Any:
    """Follows the choice of a result or a size, and plain indices into the dimensions before the channels."""
    if isinstance(x, tuple | Shape) and isinstance(index, int):
        return x[index] if isinstance(x, tuple) else x.length(index)

    indices = index if isinstance(index, tuple) else (index,)
    if not isinstance(x, Channels) or x.rank is None or len(indices) > x.rank + x.axis:
        return None
    if not all(type(it) in (int, slice) for it in indices):
        return None
    dims = [dim for dim, it in enumerate(indices) if it != slice(None)]
    return _changed(x, dims, added_dims=-sum(isinstance(it, int) for it in indices))


def _expand(x: Stored, *sizes: Any) -> Stored | None:
    return replace(x, rank=len(_listed(sizes))) if _listed(sizes) else None


def _attribute(x: Channels | Stored | Unknown, name: str) -> Shape | Scalar | None:
    return Shape(x) if name == "shape" else Scalar() if name in ("device", "dtype", "ndim") else None


_QUERIES: dict[str, Callable[..., Any]] = {
    "getattr": _attribute,
    "size": lambda x, dim=None: Shape(x) if dim is None else Shape(x).length(dim),
    "dim": lambda x: Scalar(),
}

_REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "flatten": flatten,
    "transpose": _transpose,
    "permute": _permute,
    "unsqueeze": _unsqueeze,
    **dict.fromkeys(["view", "reshape"], _reshape),
    **dict.fromkeys(["mean", "sum", "amax", "amin"], _reduce),
}
