"""The parameters that one call of an optimizer's operation takes, with their state."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter, is_not
from typing import Any

import torch
from torch import Tensor

from kiln._lists import Column, TensorList
from kiln.torch._shards import Placement, is_distributed, local, local_gradient

State = dict[str, Any]


class _LocalColumn(Column):
    def __iter__(self) -> Iterator[Tensor]:
        return map(local, super().__iter__())


class Bucket:
    """Parameters of one group and placement.

    Args:
        states: The optimizer's state of each parameter.
        lists: For each of the operation's lists, the key of its tensors in a state.
        numbers: The key and the type of each number that a state has. A kernel needs those of all parameters
            side by side, so the states are left with views.
    """

    def __init__(
        self,
        placement: Placement,
        params: list[Tensor],
        states: list[State],
        lists: Mapping[str, str],
        numbers: Mapping[str, torch.dtype],
    ) -> None:
        self.placement = placement
        self.grads = TensorList()
        self.params = TensorList(params)
        self.lists = {name: _LocalColumn(states, key) for name, key in lists.items()}
        self.numbers = {key: _side_by_side(states, key, placement.device, it) for key, it in numbers.items()}
        self._params = params
        # The views are kept so that no other object gets their addresses.
        self._views = [it[key] for it in states for key in numbers]
        self._users = self._count_users()
        self._is_distributed = any(map(is_distributed, params))
        self._versions: list[object] = [None] * len(params)

    def has_moved(self) -> bool:
        """Says whether the model has been converted, or a number been given other memory through `.data`.

        If only a part of the model has been converted, the operation refuses the lists.
        """
        is_converted = (self._params[0].device, self._params[0].dtype) != self.placement[:2]
        return is_converted or self._count_users() != self._users

    def _count_users(self) -> list[int]:
        """Counts the tensors that share each number's memory. An old PyTorch has to ask each view."""
        if not hasattr(torch._C, "_storage_Use_Count"):
            return [it.data_ptr() for it in self._views]
        return [torch._C._storage_Use_Count(it.untyped_storage()._cdata) for it in self.numbers.values()]

    def refresh_masters(self) -> None:
        """Takes over each element that something else has written to, such as a model's `load_state_dict`."""
        for index, master in enumerate(self.lists.get("masters", ())):
            if _version_of(self._params[index]) != self._versions[index]:
                param = local(self._params[index])
                master.copy_(torch.where(master.to(param.dtype) == param, master, param))

    def note_step(self) -> None:
        if "masters" in self.lists:
            self._versions = list(map(_version_of, self._params))

    def take_gradients(self) -> list[Tensor]:
        """Fills `grads`, with None for each that is missing, and returns the parameters that have one."""
        if self._is_distributed:
            self.params[:] = map(local, self._params)
        self.grads[:] = map(local_gradient if self._is_distributed else attrgetter("grad"), self._params)
        return self._where_present(self._params)

    def present_gradients(self) -> list[Tensor]:
        return self._where_present(self.grads)

    def _where_present(self, tensors: list[Tensor]) -> list[Tensor]:
        """Returns those of `tensors` whose gradient is there. The usual case runs no Python for each."""
        if all(map(is_not, self.grads, itertools.repeat(None))):
            return tensors
        return [it for it, grad in zip(tensors, self.grads, strict=True) if grad is not None]


def _version_of(param: Tensor) -> object:
    return param._version, 0 if is_distributed(param) else param.data_ptr()


def _whole_of(values: list[Tensor]) -> Tensor | None:
    """Returns the vector whose elements these are views of, in their order, if there is one."""
    whole = values[0]._base
    if whole is None or whole.shape != (len(values),):
        return None
    start, size = whole.data_ptr(), whole.element_size()
    return whole if all(it.data_ptr() == start + i * size for i, it in enumerate(values)) else None


def _side_by_side(states: Sequence[State], key: str, device: torch.device, dtype: torch.dtype) -> Tensor:
    values = [torch.as_tensor(it[key]) for it in states]

    # A graph may have captured the tensor that they are views of already.
    whole = _whole_of(values)
    if whole is not None and (whole.device, whole.dtype) == (device, dtype):
        return whole

    place = device if any(it.device == device for it in values) else "cpu"
    whole = torch.stack([it.to(place, dtype).reshape(()) for it in values]).to(device)
    for state, view in zip(states, whole.unbind(), strict=True):
        state[key] = view
    return whole
