"""Runs optimizers' operations on tensors as `apex.contrib.optimizers` and its extension modules have them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from kiln.torch._operators import KERNELS

TensorLists = Sequence[Sequence[Tensor]]


def as_floats(tensor: Tensor) -> Tensor:
    """Returns a tensor as kiln takes it. Apex keeps e5m2 in bytes."""
    return tensor.view(torch.float8_e5m2) if tensor.dtype == torch.uint8 else tensor


def older_adam_formula(mode: int) -> str:
    if mode not in (0, 1):
        raise ValueError(f"mode is {mode}, but must be 0 for eps inside the root or 1 for eps outside it")
    return "older_eps_outside_root" if mode else "older_eps_inside_root"


def name_lists(tensor_lists: TensorLists, *names: str) -> dict[str, list[Tensor]]:
    """Returns Apex's lists under the names that an operation has for them."""
    lengths = [len(it) for it in tensor_lists]
    if len(lengths) != len(names) or len(set(lengths)) != 1:
        raise ValueError(
            f"tensor_lists must be lists of one length for {', '.join(names)}, but has lengths {lengths}"
        )
    return {
        name: [as_floats(it) for it in tensors] for name, tensors in zip(names, tensor_lists, strict=True)
    }


def rows_of(tensor_lists: TensorLists, *names: str) -> list[dict[str, Tensor]]:
    """Returns, for each parameter, its tensors in Apex's lists by name."""
    lists = name_lists(tensor_lists, *names).values()
    return [dict(zip(names, row, strict=True)) for row in zip(*lists, strict=True)]


def step_rows(operation: Callable[..., None], rows: Iterable[Mapping[str, Any]], **settings: Any) -> None:
    """Runs an operation once for each combination of types among the rows.

    A row has one parameter's tensors. `masters` is the one to update, and `params` receives a copy unless it
    is missing, empty or the same memory.
    """
    batches = defaultdict(list)
    for row in map(dict, rows):
        copy = row.get("params")
        if copy is None or copy.numel() == 0 or copy.data_ptr() == row["masters"].data_ptr():
            row["params"] = row.pop("masters")
        batches[tuple((name, it.dtype, it.device) for name, it in row.items())].append(row)

    for batch in batches.values():
        lists = {name: [row[name] for row in batch] for name in batch[0]}

        # kiln has no second moment in float16, so a caller's goes through float32.
        narrow = lists["v"] if "v" in lists and lists["v"][0].dtype == torch.float16 else []
        if narrow:
            lists["v"] = [torch.empty_like(it, dtype=torch.float32) for it in narrow]
            KERNELS.cast(x=narrow, y=lists["v"])
        operation(**lists, **settings, round_to_nearest=True)
        if narrow:
            KERNELS.cast(x=lists["v"], y=narrow)


def total_norm(tensors: Iterable[Tensor], device: torch.device) -> Tensor:
    """Returns the L2 norm of tensors of any float types, as a float32 with no axes."""
    by_type = defaultdict(list)
    for tensor in tensors:
        by_type[tensor.dtype].append(tensor)

    norms = torch.empty(len(by_type), dtype=torch.float32, device=device)
    for index, alike in enumerate(by_type.values()):
        KERNELS.list_norm(x=alike, total_norm=norms[index : index + 1])
    return norms[0] if len(norms) == 1 else norms.square().sum().sqrt()
