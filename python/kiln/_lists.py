"""The kinds of argument that only the operations on lists have."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kiln import _native


class TensorList(list[Any]):
    """A list of arrays that stays on the GPU between calls. Use it where the same arrays come many times.

    It is a plain list otherwise. Each call compares the arrays' addresses and layouts with those that it has
    seen, so both the list and its arrays may change at any time.
    """

    def __init__(self, arrays: Iterable[Any] = ()) -> None:
        super().__init__(arrays)
        self._prepared = _native.make_prepared_list()

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorList, (list(self),)


class Column:
    """Is like a `TensorList` of the arrays under one key of some dictionaries, but keeps none alive."""

    def __init__(self, dictionaries: list[dict[str, Any]], key: str) -> None:
        self._dictionaries = dictionaries
        self._key = key
        self._prepared = _native.make_prepared_list()

    def __iter__(self) -> Iterator[Any]:
        return (it[self._key] for it in self._dictionaries)


class Counters(NamedTuple):
    """As a `step`, has an optimizer count its steps in int32 on the GPU: one for all tensors, or one each."""

    counters: Any
