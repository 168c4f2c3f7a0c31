"""Makes the Python function of an operation from its declaration."""

import inspect
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kiln import _native
from kiln._arrays import library_of
from kiln._declarations import Argument, Kind, Operation
from kiln._dtypes import name_of
from kiln._errors import ArgumentTypeError, blamed_on
from kiln._runtime import RUNTIME


def signature_of(operation: Operation) -> inspect.Signature:
    def parameter(name: str, default: object, is_positional: bool = False) -> inspect.Parameter:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if is_positional else inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, default=default)

    parameters: list[inspect.Parameter] = []
    for index, it in enumerate(operation.arguments):
        is_positional = index < len(operation.positional)
        follows_default = is_positional and any(before.default is None for before in parameters)
        is_needed = it.is_required and not it.is_result and not follows_default
        parameters.append(
            parameter(it.name, inspect.Parameter.empty if is_needed else it.default, is_positional)
        )
    return inspect.Signature([*parameters, parameter("stream", None)])


def _items_of(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _mark_written(value: Any) -> None:
    for kind, arrays in itertools.groupby(_items_of(value), type):
        if library := library_of(kind):
            library.mark_written(list(arrays))


def _with_records(operation: Operation, named: Sequence[Argument], given: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments, with each of the `named` dicts as the records that the operation takes."""
    arguments = dict(given)
    for argument in named:
        if (values := given.get(argument.name)) is None:
            continue
        if not isinstance(values, Mapping):
            raise ArgumentTypeError(f"{operation.name}: {argument.name} must be a dict, from names to values")
        members = [it.name for it in argument.members]
        arguments[argument.name] = [dict(zip(members, item, strict=True)) for item in values.items()]
    return arguments


def function_for(operation: Operation) -> Callable[..., Any]:
    run, describe_output = _native.bind_operation(runtime=RUNTIME, name=operation.name)
    positional = [it.name for it in operation.positional]
    needed = [it.name for it in operation.arguments if it.is_required and not it.is_result]
    outputs = {it.name: it for it in operation.arguments if it.kind == Kind.TENSOR and it.is_written}
    written = [it.name for it in operation.arguments if it.is_written]
    named = [it for it in operation.arguments if it.is_named_values]
    listed = [it for it in operation.arguments if not it.is_named_values]
    written_members = [(it.name, member.name) for it in listed for member in it.members if member.is_written]
    required_outputs = [it.name for it in operation.arguments if it.is_result and it.is_required]

    def allocate(name: str, given: dict[str, Any]) -> Any:
        if given.get("stream") is not None:
            raise ArgumentTypeError(
                f"{operation.name}: {name} must be given, because stream is. Memory that is "
                "allocated now belongs to the current stream"
            )
        shape, dtype = describe_output(name, **given)
        like = next((it for value in given.values() for it in _items_of(value) if library_of(type(it))), None)
        library = library_of(type(like))
        if library is None:
            raise ArgumentTypeError(
                f"{operation.name}: {name} must be given, because the call has no other array"
            )
        try:
            return library.make("zeros" if outputs[name].is_read else "empty", like, shape, name_of(dtype))
        except ArgumentTypeError as error:
            raise blamed_on(f"{operation.name}: {name}", error) from None

    def function(*inputs: Any, **given: Any) -> Any:
        if len(inputs) > len(positional) or not given.keys().isdisjoint(positional[: len(inputs)]):
            raise ArgumentTypeError(
                f"{operation.name} takes only {', '.join(positional) or 'none'} by position, each once"
            )
        given = dict(zip(positional, inputs, strict=False), **given)
        for name in needed:
            if given.get(name) is None:
                raise ArgumentTypeError(f"{operation.name}: {name} is missing")

        if isinstance(given.get("path"), os.PathLike):
            given["path"] = os.fspath(given["path"])

        asked = [name for name, value in given.items() if value is True and name in outputs]
        given = {name: it for name, it in given.items() if name not in outputs or not isinstance(it, bool)}
        returned = required_outputs + [name for name in asked if name not in required_outputs]
        for name in returned:
            if given.get(name) is None:
                given[name] = allocate(name, given)

        run(**_with_records(operation, named, given) if named else given)
        for argument in named:
            if argument.members[1].is_written and given.get(argument.name):
                _mark_written(list(given[argument.name].values()))
        for name, member in written_members:
            _mark_written([it.get(member) for it in given.get(name) or ()])
        for name in written:
            _mark_written(given.get(name))
        results = tuple(given[name] for name in returned)
        return results[0] if len(results) == 1 else results or None

    function.__name__ = function.__qualname__ = operation.name
    function.__module__ = "kiln.ops"
    function.__doc__ = operation.documentation
    function.__signature__ = signature_of(operation)  # type: ignore[attr-defined]
    return function
