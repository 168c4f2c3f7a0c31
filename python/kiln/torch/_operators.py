"""Registers each operation as `torch.ops.kiln.NAME_out`, and goes round the dispatcher if nothing needs it.

Such an operator has the arguments of its declaration, writes to outputs that its caller has made, and returns
nothing. So one fake implementation serves them all. Backward passes and optimizers call these.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

from kiln import _native
from kiln._declarations import Argument, Kind, Operation, operations
from kiln._errors import NoMemoryOfItsOwn
from kiln._lists import Counters
from kiln._runtime import RUNTIME
from kiln.torch._tensors import mark_written

_PLAIN_TYPES = {
    Kind.FLAG: "bool",
    Kind.CHOICE: "str",
    Kind.TEXT: "str",
    Kind.INTEGER: "SymInt",
    Kind.REAL: "float",
    Kind.SCALAR: "float",
    Kind.STEP: "SymInt",
    Kind.HANDLE: "int",
}

LIBRARY = torch.library.Library("kiln", "DEF")

NATIVE = SimpleNamespace(**{it: _native.bind_operation(runtime=RUNTIME, name=it)[0] for it in operations()})
"""Has each operation as a function that takes its arguments by name, and launches its kernels."""

SKIPPED = SimpleNamespace(**dict.fromkeys(operations(), lambda **_: None))
"""Has the same functions for fake tensors, and launches nothing."""

_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_jit_tracing = torch._C._is_tracing
_is_transformed = torch._C._are_functorch_transforms_active


def _parameters_of(argument: Argument) -> Iterator[tuple[str, str]]:
    """Yields the name and the declaration of each parameter that an argument becomes.

    A schema has no unions, so a setting that may be on the GPU has a second parameter for that.
    """
    name = argument.name
    tensor = f"Tensor({name}!)" if argument.is_written else "Tensor"
    if argument.kind == Kind.LIST:
        yield name, f"{tensor}[] {name}" if argument.is_written else f"Tensor?[] {name}"
    elif argument.kind in _PLAIN_TYPES:
        yield name, f"{_PLAIN_TYPES[argument.kind]}? {name}=None"
    elif argument.kind != Kind.WORKSPACE:
        yield name, f"{tensor} {name}" if argument.is_required else f"{tensor}? {name}=None"

    if argument.kind in (Kind.SCALAR, Kind.STEP):
        yield f"{name}_tensor", f"Tensor? {name}_tensor=None"
    if argument.kind == Kind.STEP:
        yield f"{name}_counters", f"Tensor({name}!)? {name}_counters=None"


def _register(operation: Operation) -> None:
    parameters = [it for argument in operation.arguments for it in _parameters_of(argument)]
    parameters.sort(key=lambda it: it[1].endswith("=None"))
    names = [name for name, _ in parameters]
    written = [name for name, declaration in parameters if "!" in declaration]
    declared = {it.name: it for it in operation.arguments}
    run = getattr(NATIVE, operation.name)

    def implementation(*values: Any) -> None:
        given = {name: it for name, it in zip(names, values, strict=False) if it is not None}
        arguments = {}
        for parameter, value in given.items():
            name, _, form = (parameter, "", "") if parameter in declared else parameter.rpartition("_")
            if not isinstance(value, list) or value or declared[name].is_required:
                arguments[name] = Counters(value) if form == "counters" else value
        run(**arguments)

        for value in (given[name] for name in written if name in given):
            mark_written(value if isinstance(value, list) else [value])

    name = f"{operation.name}_out"
    LIBRARY.define(f"{name}({', '.join(it for _, it in parameters)}) -> ()")
    LIBRARY.impl(name, implementation, "CompositeExplicitAutograd")
    torch.library.register_fake(f"kiln::{name}", lambda *_: None, lib=LIBRARY)


# A schema cannot hold records, which `map` and the operations that chain others take.
_TRACEABLE = [name for name, it in operations().items() if all(a.kind != Kind.RECORDS for a in it.arguments)]
for _name in _TRACEABLE:
    _register(operations()[_name])


def is_watched(arguments: tuple[object, ...]) -> bool:
    """Says whether a mode, a tracer, a transform or a subclass has to see a call with these arguments."""
    return (
        _count_dispatch_modes() > 0 or _is_jit_tracing() or _is_transformed() or has_torch_function(arguments)
    )


def respell(error: Exception, spellings: Mapping[str, str]) -> None:
    """Puts the caller's own words for an operation's arguments into an error."""
    error.args = (re.sub(r"\w+", lambda word: spellings.get(word[0], word[0]), str(error)),)


def _traceable(name: str) -> Callable[..., None]:
    """Returns a function that runs an operation, given its arguments by name, and that can be traced."""
    run, overload = getattr(NATIVE, name), getattr(torch.ops.kiln, f"{name}_out").default
    lists = tuple(it.name for it in operations()[name].arguments if it.kind == Kind.LIST)
    settings = tuple(it.name for it in operations()[name].arguments if it.kind in (Kind.SCALAR, Kind.STEP))

    def dispatch(arguments: dict[str, Any]) -> None:
        for key in lists:
            arguments[key] = list(arguments.get(key) or ())
        for key, value in list(arguments.items()):
            if type(value) is tuple:  # The pair (matrix, i) stands for a row.
                arguments[key] = value[0][value[1]]
        for key in settings:
            if isinstance(arguments.get(key), Counters):
                arguments[f"{key}_counters"] = arguments.pop(key).counters
            elif isinstance(arguments.get(key), torch.Tensor):
                arguments[f"{key}_tensor"] = arguments.pop(key)
        overload(**arguments)

    def call(**arguments: Any) -> None:
        # A subclass within a list is found when it is read.
        if is_compiling() or is_watched((None,) if lists else (*arguments.values(),)):
            return dispatch(arguments)
        try:
            run(**arguments)
        except NoMemoryOfItsOwn:
            dispatch(arguments)

    return call


KERNELS = SimpleNamespace(**{it: _traceable(it) for it in _TRACEABLE})
"""Has the same functions as `NATIVE`, but they go through the dispatcher if anything has to see them."""
