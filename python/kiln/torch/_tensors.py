"""What the functions of all families do with tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kiln._arrays import library_of
from kiln._errors import ArgumentError
from kiln.torch._shards import is_distributed


def is_plain(tensor: Tensor) -> bool:
    """Says whether it is neither nested nor a DTensor, for which only PyTorch's own operators have rules."""
    return not (tensor.is_nested or is_distributed(tensor))


def is_on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda


def channels_last_view(image: Tensor) -> Tensor:
    """Returns [batch, channels, height, width] as [batch, height, width, channels]."""
    return image.permute(0, 2, 3, 1)


def as_bits(tensor: Tensor) -> Tensor:
    """Returns a view as a type of the same size that kiln knows, for operations that only move elements."""
    sizes = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    return tensor.detach().view(sizes.get(tensor.element_size(), tensor.dtype))


def refuse_gradient(function: str, name: str, tensor: Tensor | None) -> None:
    if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
        raise ArgumentError(f"{function}: {name} requires a gradient, but gets none. Pass {name}.detach()")


def dense_like(tensor: Tensor) -> Tensor:
    """Returns an uninitialised row-major tensor, which a kernel on rows can write with no copy."""
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def gradient_for(tensor: Tensor | None, is_needed: bool) -> Tensor | None:
    """Returns room for a gradient in the tensor's own layout, so that autograd can keep it as it is."""
    return torch.empty_like(tensor) if is_needed and tensor is not None else None


def widened(tensor: Tensor) -> Tensor:
    """Returns the input of an operation that autocast runs in float32."""
    is_narrow = tensor.dtype in (torch.float16, torch.bfloat16)
    return tensor.float() if is_narrow and torch.is_autocast_enabled() else tensor


def as_int32(numbers: Tensor) -> Tensor:
    """A length or offset that does not fit stays out of range, so that the kernel reports it."""
    return numbers.clamp(-1, 2**31 - 1).int() if numbers.dtype == torch.int64 else numbers


def random_state_for(dropout: float, like: Tensor) -> Tensor | None:
    """Draws a seed and an offset from PyTorch's generator, if anything is to be dropped.

    Seeding, checkpointing and graphs then work as they do for PyTorch's own dropout.
    """
    return torch.randint(1 << 62, (2,), device=like.device) if dropout else None


def mark_written(tensors: Sequence[Tensor]) -> None:
    """Makes a backward pass raise if it needs what these tensors held before."""
    library = library_of(Tensor)
    assert library is not None
    library.mark_written(tensors)
