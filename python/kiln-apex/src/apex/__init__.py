"""NVIDIA Apex's interface, on kiln's kernels. This is kiln-apex, and importing it touches no GPU."""

import warnings
from functools import partial

import torch

from _kiln_apex.packages import submodule_of
from apex import amp, normalization, optimizers, parallel

__all__ = ["amp", "normalization", "optimizers", "parallel"]
__getattr__ = partial(submodule_of, __name__)


class DeprecatedFeatureWarning(FutureWarning):
    """Is the category of `deprecated_warning`."""


def deprecated_warning(msg: str) -> None:
    """Warns on the first rank only."""
    if (
        not torch.distributed.is_available()
        or not torch.distributed.is_initialized()
        or torch.distributed.get_rank() == 0
    ):
        warnings.warn(msg, DeprecatedFeatureWarning, stacklevel=2)


def check_cudnn_version_and_warn(global_option: str, required_cudnn_version: int) -> bool:
    """Says whether PyTorch's cuDNN is at least of this version."""
    version = torch.backends.cudnn.version() or 0
    if version < required_cudnn_version:
        warnings.warn(
            f"{global_option} needs cuDNN {required_cudnn_version}, but PyTorch has {version or 'none'}",
            stacklevel=2,
        )
    return version >= required_cudnn_version
