"""The operations as the library declares them. Functions, stubs and PyTorch's schemas derive from these."""

import enum
import functools
import keyword
from typing import Any, NamedTuple

from kiln import _native
from kiln._dtypes import name_of


class Kind(enum.IntEnum):
    """The values of `kiln_argument_type`."""

    TENSOR = 0
    WORD = 1
    WORKSPACE = 2
    LIST = 3
    FLAG = 4
    CHOICE = 5
    INTEGER = 6
    REAL = 7
    SCALAR = 8
    STEP = 9
    HANDLE = 10
    RECORDS = 11
    TEXT = 12


_MEANINGS = {
    Kind.WORD: "One int32 on the GPU",
    Kind.WORKSPACE: "Scratch memory. By default the arrays' library allocates it",
    Kind.FLAG: "A bool",
    Kind.INTEGER: "An int",
    Kind.REAL: "A float",
    Kind.SCALAR: "A float, a float for each tensor, or float32 on the GPU",
    Kind.STEP: "The step from 1: an int, int32 on the GPU, or `Counters`",
    Kind.TEXT: "A str",
    Kind.HANDLE: "`kiln.Neighbours`, or the address of another library's object",
}


class Argument(NamedTuple):
    name: str
    kind: Kind
    is_optional: bool
    is_read: bool
    is_written: bool
    default: bool | int | float | str | None
    shape: str
    choices: list[str]
    dtypes: list[str]
    members: list["Argument"]

    @property
    def is_result(self) -> bool:
        """Says whether it is a tensor that kiln can allocate, because the operation only writes it."""
        return self.kind == Kind.TENSOR and not self.is_read

    @property
    def is_required(self) -> bool:
        return self.kind in (Kind.TENSOR, Kind.WORD, Kind.LIST, Kind.RECORDS) and not self.is_optional

    @property
    def is_named_values(self) -> bool:
        """Says whether it is records of a name and a value, which Python passes as one dict."""
        return len(self.members) == 2 and self.members[0].kind == Kind.TEXT

    @property
    def meaning(self) -> str:
        use = (
            "Is updated"
            if self.is_read and self.is_written
            else "Is written"
            if self.is_written
            else "Is read"
        )
        if self.kind == Kind.TENSOR:
            return f"[{self.shape}] of {'/'.join(self.dtypes)}. {use}"
        if self.kind == Kind.LIST:
            return f"Arrays of {'/'.join(self.dtypes)}. {use}"
        if self.is_named_values:
            return f"A dict by name. {self.members[1].meaning}"
        if self.kind == Kind.RECORDS:
            return f"A dict for each, with the keys {', '.join(it.name for it in self.members)}"
        return _MEANINGS.get(self.kind) or f"One of {', '.join(self.choices)}"


class Operation(NamedTuple):
    name: str
    summary: str
    arguments: list[Argument]
    """These are in the order of the C++ struct."""

    @property
    def positional(self) -> list[Argument]:
        """Returns the input arrays and texts that come first, which may be given without their names."""
        is_input = [it.kind in (Kind.TENSOR, Kind.LIST, Kind.TEXT) and it.is_read for it in self.arguments]
        return self.arguments[: [*is_input, False].index(False)]

    @property
    def documentation(self) -> str:
        lines = [f"    {it.name}: {it.meaning}." for it in self.arguments]
        return "\n".join([f"{self.summary[0].upper()}{self.summary[1:]}.", "", "Args:", *lines])


def _shortest(value: float) -> float:
    """Returns the number that a float32 was written as."""
    return float(f"{value:.7g}")


def _argument_from(members: tuple[Any, ...]) -> Argument:
    name, number, _, is_optional, is_read, is_written, default, shape, choice_text, dtypes, inner = members
    kind, choices = Kind(number), choice_text.split()
    if kind == Kind.CHOICE:
        default = choices[default]
    elif kind == Kind.FLAG:
        default = bool(default)
    elif isinstance(default, float):
        default = _shortest(default)
    return Argument(
        name=f"{name}_" if keyword.iskeyword(name) else name,
        kind=kind,
        is_optional=bool(is_optional),
        is_read=bool(is_read),
        is_written=bool(is_written),
        default=default,
        shape=shape,
        choices=choices,
        dtypes=[name_of(it) for it in dtypes],
        members=_arguments_from(inner),
    )


def _arguments_from(described: list[tuple[Any, ...]]) -> list[Argument]:
    return [_argument_from(it) for it in sorted(described, key=lambda members: members[2])]


@functools.cache
def operations() -> dict[str, Operation]:
    return {
        name: Operation(name, summary, _arguments_from(arguments))
        for name, summary, arguments in _native.list_operations()
    }
