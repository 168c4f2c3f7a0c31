"""What the deprecated optimizers share."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

Given = Iterable[Any] | None
"""Is a tensor for each parameter of the only group, or a list of them for each group."""


class DeprecatedOptimizer(torch.optim.Optimizer):
    """Keeps float32 state, and takes gradients and copies of the parameters from its caller."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads the state as float32. PyTorch alone would round it to each parameter's type."""
        super().load_state_dict(state_dict)
        for group, saved_group in zip(self.param_groups, state_dict["param_groups"], strict=True):
            for param, number in zip(group["params"], saved_group["params"], strict=True):
                for key, value in state_dict["state"].get(number, {}).items():
                    if isinstance(value, Tensor) and key != "step":
                        self.state[param][key] = torch.empty_like(param, dtype=torch.float32).copy_(value)

    def _moment(self, param: Tensor, key: str) -> Tensor:
        if key not in self.state[param]:
            self.state[param][key] = torch.zeros_like(param, dtype=torch.float32)
        moment: Tensor = self.state[param][key]
        return moment

    def _rows(self, grads: Given = None, output_params: Given = None) -> Iterator[list[dict[str, Any]]]:
        """Yields, for each group, the tensors of each parameter that has a gradient."""
        given = self._by_group("grads", grads), self._by_group("output_params", output_params)
        for group, *columns in zip(self.param_groups, *given, strict=True):
            rows = [
                {"masters": param, "grads": param.grad if grad is None else grad, "params": copy}
                for param, grad, copy in zip(group["params"], *columns, strict=True)
            ]
            rows = [it for it in rows if it["grads"] is not None]
            if any(it["grads"].is_sparse for it in rows):
                raise RuntimeError(
                    f"{type(self).__name__} takes no sparse gradient. Use torch.optim.SparseAdam"
                )
            yield rows

    def _by_group(self, name: str, given: Given) -> list[list[Tensor | None]]:
        sizes = [len(it["params"]) for it in self.param_groups]
        lists: list[Any] = [None] * len(sizes) if given is None else list(given)
        if given is not None and not any(isinstance(it, list | tuple) for it in lists):
            lists = [lists]

        if len(lists) == len(sizes):
            lists = [[None] * size if it is None else it for it, size in zip(lists, sizes, strict=True)]
        if (found := [len(it or ()) for it in lists]) != sizes:
            raise ValueError(
                f"{type(self).__name__}: {name} has {found} tensors, but the groups have {sizes}"
            )
        return lists
