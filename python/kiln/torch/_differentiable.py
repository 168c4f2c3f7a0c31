"""Makes a function with a gradient from its two passes, for eager calls and as an operator for tracing."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from kiln._errors import ArgumentError, ArgumentTypeError, Error, NoMemoryOfItsOwn
from kiln.torch._operators import LIBRARY, NATIVE, SKIPPED, is_watched, respell

Context = Any
Kernels = Any
Outputs = tuple[Tensor | None, ...]

_SCHEMA_TYPES: Mapping[object, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    bool: "bool",
    int: "SymInt",
    int | None: "SymInt?",
    float: "float",
    float | None: "float?",
    str: "str",
    torch.dtype | None: "ScalarType?",
}


class Passes:
    """A subclass defines three static methods.

    - `forward(kernels, saves, *inputs)` allocates outputs, and fills them by calling operations of `kernels`.
      It returns the results, and then all else that the backward pass needs, which is None unless `saves`.
      It is also the operator's fake implementation, with `kernels` that do nothing.
    - `save(ctx, inputs, outputs)` keeps what the backward pass needs.
    - `backward(ctx, *gradients)` is that of an autograd function.
    """

    name: ClassVar[str]
    results: ClassVar[int] = 1
    spellings: ClassVar[Mapping[str, str]] = {}
    """The caller's own words for some of the operations' arguments, which an error then uses."""

    has_second_derivative: ClassVar[bool] = False
    forward: Callable[..., Outputs]
    save: Callable[..., None]
    backward: Callable[..., Outputs]

    @staticmethod
    def updated(inputs: tuple[Any, ...]) -> list[int]:
        """Returns the places of the inputs that the forward pass changes."""
        return []


def refuse_second_derivative(name: str) -> NoReturn:
    """Autograd would otherwise take the gradients for constants."""
    raise Error(f"{name} has no second derivative, so create_graph=True needs PyTorch's own")


def _backward_of(passes: type[Passes]) -> Callable[..., Outputs]:
    def backward(ctx: Context, *gradients: Tensor | None) -> Outputs:
        if torch.is_grad_enabled() and not passes.has_second_derivative:
            refuse_second_derivative(passes.name)
        return passes.backward(ctx, *gradients)

    return backward


def eager_function(
    name: str, forward: Callable[..., Any], backward: Callable[..., Outputs]
) -> Callable[..., Any]:
    """Returns an autograd function for calls that nothing watches."""
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)

    # The class's own `apply` only adds the handling of transforms, which takes as long as a launch.
    return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]


def _optional(tensors: list[Any]) -> Outputs:
    """An operator cannot return None, and gives an empty tensor of bools instead."""
    return tuple([None if it is None or it.dtype == torch.bool else it for it in tensors])


def _operator_of(passes: type[Passes]) -> Callable[..., list[Tensor]]:
    """Registers an operator that changes no input, and so can be exported, saved and recomputed.

    Its outputs are those of the forward pass, and then the new values of the inputs that this changes.
    """

    run_backward = _backward_of(passes)

    def run_on(kernels: Kernels) -> Callable[..., list[Tensor]]:
        def run(*arguments: Any) -> list[Tensor]:
            *inputs, saves = arguments
            updated = passes.updated(arguments)
            for place in updated:
                inputs[place] = inputs[place].clone()
            outputs = [*passes.forward(kernels, saves, *inputs), *(inputs[it] for it in updated)]
            return [inputs[0].new_empty(0, dtype=torch.bool) if it is None else it for it in outputs]

        return run

    def save(ctx: Context, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        ctx.has_saved = inputs[-1]
        ctx.mark_non_differentiable(*output[passes.results :])
        if ctx.has_saved:
            passes.save(ctx, inputs[:-1], _optional(output))

    def backward(ctx: Context, gradients: list[Tensor]) -> Outputs:
        if not ctx.has_saved:
            raise Error(f"{passes.name} was traced without gradients, and so cannot give any")
        return *run_backward(ctx, *_optional(gradients[: passes.results])), None

    parameters = list(inspect.signature(passes.forward).parameters.values())[2:]
    declarations = [f"{_SCHEMA_TYPES[it.annotation]} {it.name}" for it in parameters]
    LIBRARY.define(f"{passes.name}({', '.join(declarations)}, bool saves) -> Tensor[]")
    LIBRARY.impl(passes.name, run_on(NATIVE), "CompositeExplicitAutograd")
    torch.library.register_fake(f"kiln::{passes.name}", run_on(SKIPPED), lib=LIBRARY)
    torch.library.register_autograd(f"kiln::{passes.name}", backward, setup_context=save, lib=LIBRARY)
    return getattr(torch.ops.kiln, passes.name).default  # type: ignore[no-any-return]


def _needs_gradient(inputs: tuple[object, ...]) -> bool:
    if torch.is_grad_enabled():
        for it in inputs:
            if isinstance(it, Tensor) and it.requires_grad:
                return True
    return False


def differentiable(passes: type[Passes]) -> Callable[..., Any]:
    """Returns a function from the inputs of the forward pass to its result, or to a tuple of its results."""
    forward, save, results, updated = passes.forward, passes.save, passes.results, passes.updated

    def forward_and_save(ctx: Context, *inputs: Any) -> Any:
        outputs = forward(NATIVE, True, *inputs)
        save(ctx, inputs, outputs)
        return outputs[0] if results == 1 else outputs[:results]

    apply = eager_function(passes.__name__, forward_and_save, _backward_of(passes))
    operator = _operator_of(passes)

    def dispatch(inputs: tuple[Any, ...]) -> Any:
        outputs = operator(*inputs, torch.is_grad_enabled())
        places = updated(inputs)
        for place, value in zip(places, outputs[len(outputs) - len(places) :]):  # noqa: B905
            inputs[place].copy_(value)
        return outputs[0] if results == 1 else _optional(outputs[:results])

    def call(*inputs: Any) -> Any:
        if is_compiling():
            return dispatch(inputs)
        try:
            if is_watched(inputs):
                return dispatch(inputs)
            try:
                if _needs_gradient(inputs) or forward_ad._current_level >= 0:
                    return apply(*inputs)
                outputs = forward(NATIVE, False, *inputs)
                return outputs[0] if results == 1 else outputs[:results]
            except NoMemoryOfItsOwn:
                return dispatch(inputs)
        except (ArgumentError, ArgumentTypeError) as error:
            respell(error, passes.spellings)
            raise

    return call
