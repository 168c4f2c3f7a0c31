"""Keeps account of which dimensions of a model's tensors must be permuted together, and which not at all."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import torch
from torch import nn


@dataclass(eq=False)
class Group:
    """Channels that share one permutation. It has `block` places, and repeats over longer dimensions.

    Joined groups form a tree, and only the root's fields count.
    """

    block: int
    is_fixed: bool = False
    parent: "Group | None" = None

    def root(self) -> "Group":
        group = self
        while group.parent is not None:
            group = group.parent
        return group

    def fix(self) -> None:
        self.root().is_fixed = True

    def join(self, *others: "Group") -> None:
        root = self.root()
        for other in map(Group.root, others):
            if other is not root:
                other.parent = root
                root.block = math.gcd(root.block, other.block)
                root.is_fixed |= other.is_fixed


@dataclass(eq=False)
class Member:
    """A dimension of a parameter or buffer. `is_input` tells that a layer sums over it."""

    name: str
    tensor: torch.Tensor
    dim: int
    is_input: bool


@dataclass
class PermutableSet:
    """Dimensions that can be given any one permutation of `block` places, without changing the model."""

    block: int
    members: list[Member] = field(default_factory=list)


def _is_plain(tensor: torch.Tensor) -> bool:
    return type(tensor) in (torch.Tensor, nn.Parameter) and tensor.layout == torch.strided


def _sharing_memory(tensors: Iterable[torch.Tensor]) -> set[int]:
    """Returns the ids of the tensors that may overlap another or themselves."""
    shared = set()
    spans = []
    for tensor in filter(_is_plain, tensors):
        reach = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
        spans.append((tensor.data_ptr(), tensor.data_ptr() + reach * tensor.element_size(), id(tensor)))
        if reach < tensor.numel():
            shared.add(id(tensor))

    furthest = (0, 0)
    for start, end, key in sorted(spans):
        if start < furthest[0]:
            shared |= {key, furthest[1]}
        furthest = max(furthest, (end, key))
    return shared


class Ledger:
    """Collects every use of each tensor. A dimension can move only if all the uses move with it."""

    def __init__(self) -> None:
        self._tensors: dict[int, torch.Tensor] = {}
        self._uses: dict[int, list[dict[int, Group]]] = defaultdict(list)
        self._inputs: set[tuple[int, int]] = set()

    def use(
        self, tensor: torch.Tensor | None, groups: Mapping[int, Group], input_dim: int | None = None
    ) -> None:
        """Notes a use in which each dimension in `groups` follows its group, and the others must stay."""
        if tensor is None:
            return
        self._tensors[id(tensor)] = tensor
        self._uses[id(tensor)].append({dim % tensor.ndim: group for dim, group in groups.items()})
        if input_dim is not None:
            self._inputs.add((id(tensor), input_dim))

    def pin(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            self.use(tensor, {})

    def permutable_sets(self, model: nn.Module) -> list[PermutableSet]:
        # A tensor that checkpoints lack would come back in its old order, and so cannot move.
        saved = model.state_dict(keep_vars=True)
        names = {id(it): name for name, it in reversed(saved.items()) if isinstance(it, torch.Tensor)}
        shared = _sharing_memory(self._tensors.values())

        members = []
        for key, uses in self._uses.items():
            tensor = self._tensors[key]
            can_move = key in names and key not in shared and _is_plain(tensor)
            for dim in sorted(set().union(*uses)):
                group, *others = (use[dim] for use in uses if dim in use)
                group.join(*others)
                if can_move and all(dim in use for use in uses):
                    members.append((group, Member(names[key], tensor, dim, (key, dim) in self._inputs)))
                else:
                    group.fix()

        sets: dict[Group, PermutableSet] = {}
        for group, member in members:
            root = group.root()
            if not root.is_fixed:
                sets.setdefault(root, PermutableSet(root.block)).members.append(member)
        return list(sets.values())
