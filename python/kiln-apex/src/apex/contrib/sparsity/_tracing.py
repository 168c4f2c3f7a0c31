"""Records every way through a model's `forward` with torch.fx, and leaves the model as it was."""

import contextlib
import copy
import inspect
import itertools
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import torch
from torch import fx, nn
from torch.overrides import TorchFunctionMode

# Each optional argument doubles the number of traces.
_MOST_OPTIONAL_ARGUMENTS = 5


class TracingError(Exception):
    """The message completes the sentence "... because"."""


def leaves_of(value: Any) -> Iterator[Any]:
    """Yields what nested tuples, lists and dictionaries hold."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves_of(item)
    else:
        yield value


def is_customized(module: nn.Module) -> bool:
    """Tells whether calling the module may do something other than its class says."""
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def is_fused(module: nn.Module) -> bool:
    return type(module).__module__.startswith(("apex.", "kiln."))


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return is_customized(m) or is_fused(m) or super().is_leaf_module(m, module_qualified_name)


class _EagerReads(TorchFunctionMode):
    """Notes the tensors that `forward` computes with at once, which no graph shows."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[torch.Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = list(leaves_of((args, kwargs)))
        if not any(isinstance(it, fx.Proxy) for it in operands):
            self.tensors += [it for it in operands if isinstance(it, torch.Tensor)]
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def _attributes_restored(modules: list[nn.Module]) -> Iterator[None]:
    """Undoes what tracing and `forward` store in the modules, or in their lists and dictionaries."""
    containers = [
        it
        for module in modules
        for it in (vars(module), *vars(module).values())
        if isinstance(it, list | dict)
    ]
    contents = [copy.copy(it) for it in containers]
    try:
        yield
    finally:
        for container, content in zip(containers, contents, strict=True):
            if isinstance(container, list):
                container[:] = content
            elif list(map(id, container.values())) != list(map(id, dict(content).values())):
                container.clear()
                container.update(content)


def _trace(model: nn.Module, training: tuple[bool, ...], omitted: tuple[str, ...]) -> fx.Graph:
    modules = list(model.modules())
    with _attributes_restored(modules):
        # An override of train() may change weights, so only the flags are set.
        for module, flag in zip(modules, training, strict=True):
            module.training = flag
        try:
            graph = _Tracer().trace(model, dict.fromkeys(omitted))
        except Exception as error:
            raise TracingError(f"torch.fx cannot trace the model: {type(error).__name__}: {error}") from error

        if any(isinstance(it, fx.Proxy) for it in leaves_of([vars(module) for module in modules])):
            raise TracingError("forward stores an activation in the model, where anything may read it")
        for node in graph.nodes:
            if node.op in ("get_attr", "call_module"):
                node.meta["object"] = attrgetter(node.target)(model)
    return graph


def trace_every_way(model: nn.Module) -> tuple[list[fx.Graph], list[torch.Tensor]]:
    """Traces in training and in evaluation, with and without each argument that defaults to None.

    Returns the graphs, and the tensors that were read outside them. A node that refers to a tensor or a
    module has it as `meta["object"]`.
    """
    if "forward" in vars(model):
        raise TracingError(
            "the model's forward has been replaced, and torch.fx would trace that of its class"
        )
    optional = [
        name for name, it in inspect.signature(model.forward).parameters.items() if it.default is None
    ]
    if len(optional) > _MOST_OPTIONAL_ARGUMENTS:
        raise TracingError(
            f"forward has {len(optional)} optional arguments, too many to try each combination"
        )

    current = tuple(module.training for module in model.modules())
    modes = dict.fromkeys([current, (True,) * len(current), (False,) * len(current)])
    omissions = [it for count in range(len(optional) + 1) for it in itertools.combinations(optional, count)]
    reads = _EagerReads()
    with reads:
        graphs = [_trace(model, training, omitted) for training in modes for omitted in omissions]
    return graphs, reads.tensors
