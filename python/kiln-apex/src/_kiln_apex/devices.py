"""Where tensors are."""

import torch


def is_on_gpu(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda


def current_gpu() -> torch.device:
    """Returns the device for which Apex writes "cuda"."""
    return torch.device("cuda", torch.cuda.current_device())


def suits_kernels(tensor: torch.Tensor) -> bool:
    """Says whether an extension can take the tensor now. Where none can, Apex has PyTorch's own operators."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    return is_plain and is_on_gpu(tensor) and tensor.dtype != torch.float64 and not tensor.is_nested
