#!/usr/bin/env python3
"""Prints python/kiln/ops.pyi from the declarations that a built package knows.

Usage: PYTHONPATH=build/python scripts/operation_stubs.py > python/kiln/ops.pyi
"""

import inspect
import textwrap

from kiln._declarations import Argument, Kind, Operation, operations
from kiln._functions import signature_of

HEADING = """\
# scripts/operation_stubs.py writes this file from the operations' declarations.

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, SupportsIndex

from kiln._lists import Counters as Counters
from kiln._lists import TensorList as TensorList

class _Array(Protocol):
    def __dlpack_device__(self) -> Any: ..."""

TYPES = {
    Kind.TENSOR: "_Array",
    Kind.WORD: "_Array",
    Kind.WORKSPACE: "_Array",
    Kind.LIST: "Sequence[_Array | None] | _Array",
    Kind.FLAG: "bool",
    Kind.INTEGER: "int",
    Kind.REAL: "float",
    Kind.SCALAR: "float | Sequence[float] | _Array",
    Kind.STEP: "int | _Array | Counters",
    Kind.TEXT: "str",
    Kind.HANDLE: "SupportsIndex",
    Kind.RECORDS: "Sequence[Mapping[str, object]]",
}


def quoted(value: object) -> str:
    return repr(value).replace("'", '"')


def declaration_of(argument: Argument, default: object) -> str:
    types = [TYPES.get(argument.kind) or f"Literal{quoted(argument.choices)}"]
    if argument.is_named_values:
        types = [f"Mapping[str, {TYPES[argument.members[1].kind]}]"]
    types += ["bool"] if argument.kind == Kind.TENSOR and argument.is_written else []
    types += ["None"] if default is None else []
    ending = "" if default is inspect.Parameter.empty else f" = {quoted(default)}"
    return f"{argument.name}: {' | '.join(types)}{ending}"


def stub_of(operation: Operation) -> str:
    parameters = signature_of(operation).parameters
    lines = [declaration_of(it, parameters[it.name].default) for it in operation.arguments]
    lines.insert(len(operation.positional), "*")
    body = "".join(f"{it},\n" for it in [*lines, "stream: object = None"])
    documentation = textwrap.indent(f'"""{operation.documentation}\n"""', "    ")
    return f"def {operation.name}(\n{textwrap.indent(body, '    ')}) -> Any:\n{documentation}"


def main() -> None:
    names = "".join(f'    "{it}",\n' for it in sorted(["Counters", "TensorList", *operations()]))
    print("\n\n".join([HEADING, f"__all__ = [\n{names}]", *map(stub_of, operations().values())]))


if __name__ == "__main__":
    main()
