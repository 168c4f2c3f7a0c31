"""Moves values between tensors and the flat buffers that ranks exchange."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _in_memory_order(tensor: Tensor, param: Tensor) -> Tensor:
    if param.is_contiguous():
        return tensor
    return tensor.permute(sorted(range(param.dim()), key=param.stride().__getitem__, reverse=True))


def flat_view(param: Tensor) -> Tensor:
    """Returns a parameter's memory as a vector."""
    ordered = _in_memory_order(param.detach(), param)
    if not ordered.is_contiguous():
        raise ValueError(
            f"a sharded optimizer needs dense parameters, but one of shape {list(param.shape)} has strides "
            f"{list(param.stride())}. Make it with contiguous()"
        )
    return ordered.view(-1)


def flattened_like(tensor: Tensor, param: Tensor) -> Tensor:
    """Returns a gradient or a moment, whatever its own layout, in the order of `flat_view(param)`."""
    return _in_memory_order(tensor.detach(), param).reshape(-1)


def shaped_like(buffer: Tensor, start: int, param: Tensor) -> Tensor:
    """Returns a view of a flat buffer, from `start` on, with the parameter's shape and layout."""
    return buffer[start : start + param.numel()].as_strided(param.shape, param.stride())


@torch.no_grad()
def copy_all(
    buffers_in: Iterable[Tensor], buffers_out: Iterable[Tensor], dummy_overflow_buf: Tensor | None = None
) -> None:
    """Copies tensors, with one launch for each pair of types. The flag is ignored, but NeMo passes it."""
    batches = defaultdict(list)
    for source, target in zip(buffers_in, buffers_out, strict=True):
        if source.numel() and source.data_ptr() != target.data_ptr():
            batches[source.dtype, source.device, target.dtype, target.device].append((source, target))

    for pairs in batches.values():
        torch._foreach_copy_([target for _, target in pairs], [source for source, _ in pairs])


def convert_all(pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Copies each first vector to the second. An integer type carries the leading bytes of a float."""
    sources, targets = [], []
    for source, target in pairs:
        if not (source.is_floating_point() and target.is_floating_point()):
            shared = min(source.element_size(), target.element_size())
            source, target = (it.unsqueeze(1).view(torch.uint8) for it in (source, target))
            target[:, :-shared].zero_()
            source, target = source[:, -shared:], target[:, -shared:]
        sources.append(source)
        targets.append(target)
    copy_all(sources, targets)
