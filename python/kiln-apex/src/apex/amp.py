"""Apex has removed its mixed precision. Packages still import this module whenever `apex` is installed."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import NoReturn, TypeVar

import torch

_Function = TypeVar("_Function")


def _refuse(*_: object, **__: object) -> NoReturn:
    raise NotImplementedError("kiln-apex has no apex.amp. Use torch.amp.autocast and torch.amp.GradScaler")


def _unchanged(fn: _Function) -> _Function:
    """Apex's own casts also do nothing until `initialize` has run."""
    return fn


def _register(module: object, name: str) -> None:
    """Only `initialize` would read what is registered."""


def master_params(optimizer: torch.optim.Optimizer) -> Iterator[torch.Tensor]:
    return (it for group in optimizer.param_groups for it in group["params"])


init = initialize = scale_loss = state_dict = load_state_dict = _refuse
half_function = float_function = promote_function = _unchanged
register_half_function = register_float_function = register_promote_function = _register
disable_casts = nullcontext
