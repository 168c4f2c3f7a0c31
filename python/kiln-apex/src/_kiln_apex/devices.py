"""Where tensors are."""

from collections.abc import Callable
from operator import attrgetter

import torch

is_on_gpu: Callable[[torch.Tensor], bool] = attrgetter("is_cuda")


def current_gpu() -> torch.device:
    """Returns the device for which Apex writes "cuda"."""
    return torch.device("cuda", torch.cuda.current_device())
