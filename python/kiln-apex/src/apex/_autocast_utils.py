"""Converts inputs as autocast does for a matmul. Other packages import these private names from Apex."""

from typing import Any

import torch

from kiln.torch._dense import narrowed


def _cast_if_autocast_enabled(*args: Any) -> tuple[Any, ...]:
    if not torch.is_autocast_enabled():
        return args
    return tuple([narrowed(it) if isinstance(it, torch.Tensor) else it for it in args])


def _get_current_dtype(dtype: torch.dtype | None = None) -> torch.dtype:
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else dtype or torch.float32
