"""Stand-ins for Apex's autograd functions."""

from collections.abc import Callable
from typing import Any


def function_class(function: Callable[..., Any]) -> Any:
    """Returns a class whose `apply` is this function, which has a gradient of its own."""
    return type(function.__name__, (), {"apply": staticmethod(function), "__doc__": function.__doc__})
