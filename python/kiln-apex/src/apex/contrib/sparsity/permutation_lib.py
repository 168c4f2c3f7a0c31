"""Reorders a model's channels so that 2:4 sparsity keeps more magnitude, without changing its outputs."""

import json
import random
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch
from torch import nn

from _kiln_apex.permutation_search import STRIPE, kept_magnitude, search_order, weight_on_gpu

from ._channel_flow import find_permutable_sets
from ._channel_groups import PermutableSet
from ._tracing import TracingError

# It holds a module's name, the module, a weight's name, the weight, its mask, and its pruned values.
SparseParameter = tuple[str, nn.Module, str, torch.Tensor, torch.Tensor, torch.Tensor | None]

# Weights that would lose less than this share of their magnitude are sparse already.
_NEGLIGIBLE_LOSS = 1e-3

# A search grows with the square of the width, so wider weights are searched in runs of this many columns.
# A time limit would bound it too, but ranks could then find different orders.
_SEARCHED_COLUMNS = 2048


def _can_follow(state: object, parameter: torch.Tensor) -> bool:
    """Tells whether a value in an optimizer's state can be kept in step with its permuted parameter."""
    if isinstance(state, torch.Tensor):
        return state.shape == parameter.shape or state.numel() == 1
    return state is None or isinstance(state, int | float)


class _ExplainsMissingSteps(type):
    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(
            f"Permutation has no attribute {name!r}. kiln-apex leaves out the inner steps of Apex's graph "
            "passes: use Permutation.permute_model and Permutation.get_permutation_stats."
        )


class Permutation(metaclass=_ExplainsMissingSteps):
    """Permutes the input channels (C) of sparse weights, and the output channels (K) of what feeds them.

    The search depends only on the weights and the seed, so ranks with equal weights need not communicate.
    """

    __sparse_parameters: Sequence[SparseParameter] = ()
    __optimizer: torch.optim.Optimizer | None = None
    __verbosity = 0
    __seed = 1
    __saves_graph = False
    __permuted_in_C: list[str] = []
    __permuted_in_K: list[str] = []

    @classmethod
    def set_identical_seed(cls, identical_seed: int = 1) -> None:
        """Sets the search's seed, and calls `reset_seed`."""
        cls.__seed = identical_seed
        cls.reset_seed()

    @classmethod
    def reset_seed(cls) -> None:
        """Seeds the global generators, and makes cuDNN deterministic. The search needs neither."""
        torch.manual_seed(cls.__seed)
        np.random.seed(cls.__seed)
        random.seed(cls.__seed)
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False

    @classmethod
    def set_tcpstore_port(cls, tcpstore_port: int) -> None:
        """Has nothing to set, because the search opens no port."""

    @classmethod
    def set_permutation_saving_params(
        cls,
        allow_permutation: bool = False,
        save_permutation_graph: bool = False,
        permutation_output_dir: str = ".",
    ) -> None:
        """Makes `permute_model` always describe its work. As in Apex, that call's path says where."""
        cls.__saves_graph = save_permutation_graph

    @classmethod
    def set_permutation_params_from_asp(
        cls,
        model: nn.Module,
        sparse_parameters: Sequence[SparseParameter],
        all_parameters: Sequence[tuple[str, nn.Module, str, torch.Tensor]],
        verbosity: int,
    ) -> None:
        """Names the weights to search for. All other tensors are found in the model that is permuted."""
        cls.__sparse_parameters = sparse_parameters
        cls.__optimizer = None
        cls.__verbosity = verbosity
        cls.__permuted_in_C, cls.__permuted_in_K = [], []

    @classmethod
    def set_optimizer(cls, optimizer: torch.optim.Optimizer | None) -> None:
        """Names the optimizer whose state is permuted along with the parameters. Apex lacks this method."""
        cls.__optimizer = optimizer

    @classmethod
    @torch.no_grad()
    def permute_model(
        cls,
        model: nn.Module,
        dump_fx_graph: bool = False,
        save_dumped_fx_graph: str = "./model_permutation_graph.json",
    ) -> bool:
        """Permutes the model in place. If it cannot be traced, warns and returns False."""
        if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
            model = model.module
        pinned = [
            parameter
            for parameter in model.parameters()
            if not all(_can_follow(state, parameter) for state in cls.__state_of(parameter))
        ]
        try:
            sets = find_permutable_sets(model, pinned)
        except TracingError as error:
            warnings.warn(f"ASP leaves the channels unpermuted, because {error}", stacklevel=3)
            return False

        found = [(it, order) for it in sets if (order := cls.__search(it)) is not None]
        for channels, order in found:
            cls.__apply(channels, order)

        if dump_fx_graph or cls.__saves_graph:
            groups = [
                {
                    "permutation": order,
                    "tensors": [{"name": it.name, "dim": it.dim} for it in channels.members],
                }
                for channels, order in found
            ]
            Path(save_dumped_fx_graph).write_text(json.dumps({"groups": groups}), encoding="utf-8")
        return True

    @classmethod
    def get_permutation_stats(cls) -> tuple[list[str], list[str], list[str]]:
        """Names the tensors permuted along C, those along K, and those missed, of which there are none."""
        return cls.__permuted_in_C, cls.__permuted_in_K, []

    @classmethod
    def __search(cls, channels: PermutableSet) -> list[int] | None:
        """Returns an order for one block of the channels, or None if none could help."""
        sparse = {id(entry[3]) for entry in cls.__sparse_parameters}
        pruned = [it for it in channels.members if it.dim == 1 and id(it.tensor) in sparse]
        if not pruned or channels.block % STRIPE != 0 or channels.block == STRIPE:
            return None

        parts = [weight_on_gpu(it.tensor.movedim(1, -1).reshape(-1, channels.block)) for it in pruned]
        matrix = torch.cat([part.to(parts[0].device) for part in parts])
        total, kept = float(matrix.abs().sum(dtype=torch.float64)), kept_magnitude(matrix)
        if total - kept <= _NEGLIGIBLE_LOSS * total:
            return None

        order: list[int] = []
        for run in matrix.split(_SEARCHED_COLUMNS, dim=1):
            order += [len(order) + column for column in search_order(run, seed=cls.__seed)]
        if cls.__verbosity > 0:
            names, after = ", ".join(it.name for it in pruned), kept_magnitude(matrix[:, order])
            print(f"[ASP] Permuted, {names} can keep {after / total:.2%} in place of {kept / total:.2%}.")
        return order

    @classmethod
    def __apply(cls, channels: PermutableSet, order: list[int]) -> None:
        for member in channels.members:
            blocks = torch.arange(member.tensor.shape[member.dim]).view(-1, channels.block)
            index = blocks[:, order].flatten()
            for tensor in {id(it): it for it in cls.__laid_out_like(member.tensor)}.values():
                tensor.copy_(tensor.index_select(member.dim, index.to(tensor.device)))
            (cls.__permuted_in_C if member.is_input else cls.__permuted_in_K).append(member.name)

    @classmethod
    def __laid_out_like(cls, tensor: torch.Tensor) -> Iterator[torch.Tensor]:
        """Yields the tensor, and every other that has one element for each of its elements."""
        others = [tensor, tensor.grad, *cls.__state_of(tensor)]
        for *_, weight, mask, pruned in cls.__sparse_parameters:
            if weight is tensor:
                others += [mask, pruned]
        return (it for it in others if isinstance(it, torch.Tensor) and it.shape == tensor.shape)

    @classmethod
    def __state_of(cls, parameter: torch.Tensor) -> list[object]:
        return list(getattr(cls.__optimizer, "state", {}).get(parameter, {}).values())
