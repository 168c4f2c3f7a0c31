"""The parameters that one call of an optimizer's operation takes, with their state."""

import itertools
from collections.abc import Mapping, Sequence
from operator import attrgetter, is_not, itemgetter
from typing import Any

import torch
from torch import Tensor

from kiln._lists import TensorList
from kiln.torch._shards import Placement, is_distributed, local, local_gradient
from kiln.torch._tensors import mark_written

State = dict[str, Any]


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
        states: Sequence[State],
        lists: Mapping[str, str],
        numbers: Mapping[str, torch.dtype],
    ) -> None:
        self.placement = placement
        self.grads = TensorList()
        self.params = TensorList(params)
        self.lists = {name: TensorList() for name in lists}
        self.numbers = {key: _side_by_side(states, key, placement.device, it) for key, it in numbers.items()}
        self._params = params
        self._states = states
        self._keys = lists
        self._views = [it[key] for it in states for key in numbers]  # Nothing else may get their addresses.
        self._is_distributed = any(map(is_distributed, params))
        self._versions = [-1] * len(params)

    def has_moved(self) -> bool:
        """Says whether the model has been converted. If only a part has, the operation refuses the lists."""
        return (self._params[0].device, self._params[0].dtype) != self.placement[:2]

    def refresh_masters(self) -> None:
        """Takes over each element that something else has written to, such as a model's `load_state_dict`."""
        for index, master in enumerate(self.lists.get("masters", ())):
            if self._params[index]._version != self._versions[index]:
                param = local(self._params[index])
                master.copy_(torch.where(master.to(param.dtype) == param, master, param))

    def note_step(self, params: list[Tensor]) -> None:
        """Is called after a step that has changed these parameters."""
        mark_written(params)
        if "masters" in self.lists:
            self._versions = [it._version for it in self._params]

    def gather(self) -> list[Tensor]:
        """Fills the lists for a step, and returns the parameters that have a gradient."""
        self.grads[:] = map(local_gradient if self._is_distributed else attrgetter("grad"), self._params)
        for name, tensors in self.lists.items():
            tensors[:] = map(itemgetter(self._keys[name]), self._states)
        if self._is_distributed:
            self.params[:] = self._params
            for tensors in (self.params, *self.lists.values()):
                tensors[:] = map(local, tensors)
        return self._where_present(self._params)

    def let_go(self) -> None:
        """Ends a step. Otherwise neither `zero_grad` nor moving the state to the CPU would free memory."""
        for tensors in (self.grads, *self.lists.values()):
            tensors.clear()

    def present_gradients(self) -> list[Tensor]:
        return self._where_present(self.grads)

    def _where_present(self, tensors: list[Tensor]) -> list[Tensor]:
        """Returns those of `tensors` whose gradient is there. The usual case runs no Python for each."""
        if all(map(is_not, self.grads, itertools.repeat(None))):
            return tensors
        return [it for it, grad in zip(tensors, self.grads, strict=True) if grad is not None]


def _whole_of(values: list[Tensor]) -> Tensor | None:
    """Returns the vector whose elements these are views of, in their order, if there is one."""
    whole = values[0]._base
    if whole is None or whole.shape != (len(values),):
        return None
    return (
        whole if all(it._base is whole and it.storage_offset() == i for i, it in enumerate(values)) else None
    )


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
