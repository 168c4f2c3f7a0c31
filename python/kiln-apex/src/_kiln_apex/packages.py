"""Submodules as attributes of their package."""

import importlib
from types import ModuleType


def submodule_of(package: str, name: str) -> ModuleType:
    """Imports a module that Apex's package imports by itself. One that is left out says what replaces it."""
    try:
        return importlib.import_module(f"{package}.{name}")
    except ImportError as error:
        raise AttributeError(str(error)) from error
