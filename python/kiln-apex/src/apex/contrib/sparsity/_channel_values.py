"""What is known about a value in a traced graph, in which no shapes are given."""

from dataclasses import dataclass, field
from typing import Any

import torch

from ._channel_groups import Group, Ledger
from ._tracing import leaves_of


class Scalar:
    """A value that is no tensor, such as a size. Two are known to be equal only if they are one object."""


@dataclass(frozen=True, eq=False)
class Unknown:
    """A value that no permutation changes, and which may be anything."""

    batch: Scalar = field(default_factory=Scalar)


@dataclass(frozen=True, eq=False)
class Channels:
    """An activation that is permuted along one axis with `group`.

    Attributes:
        axis: It is negative, because a linear layer's output has no known rank.
        batch: The length of the first dimension.
        is_exact: If not, a flatten has merged further dimensions into the axis, which may so be longer than
            `size`. A layer that takes exactly `size` channels proves that it is not.
    """

    group: Group
    size: int
    axis: int
    rank: int | None
    batch: Scalar
    is_exact: bool = True

    def from_end(self, dim: Any) -> int | None:
        """Returns `dim` as a negative index, or None if that cannot be told."""
        if not isinstance(dim, int):
            return None
        if dim < 0:
            return dim
        return None if self.rank is None else dim - self.rank


@dataclass(frozen=True, eq=False)
class Stored:
    """A tensor of the model, perhaps expanded to `rank` dimensions, or changed element by element."""

    tensor: torch.Tensor
    rank: int


@dataclass(frozen=True, eq=False)
class Shape:
    of: Channels | Stored | Unknown

    def length(self, dim: Any) -> int | Scalar:
        value = self.of
        if isinstance(value, Channels) and value.is_exact and value.from_end(dim) == value.axis:
            return value.size
        return value.batch if dim == 0 and not isinstance(value, Stored) else Scalar()


def hold_in_place(values: Any, ledger: Ledger) -> None:
    """Forbids every permutation that would change any of these values."""
    for value in leaves_of(values):
        if isinstance(value, Channels):
            value.group.fix()
        elif isinstance(value, Stored):
            ledger.pin([value.tensor])
