"""Explains the absence of the inner steps of Apex's searches."""

from collections.abc import Callable
from typing import NoReturn


def left_out(module: str, names: str, replacement: str) -> Callable[[str], NoReturn]:
    """Returns a module's `__getattr__`, which names the replacement for each word of `names`."""

    def refuse(name: str) -> NoReturn:
        # A `from` import would drop the message of an AttributeError.
        if name in names.split():
            raise ImportError(f"kiln-apex leaves out {module}.{name}. Use {replacement}.")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return refuse
