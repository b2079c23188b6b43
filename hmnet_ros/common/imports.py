"""Names that are imported on first use, so that torch is loaded only by what needs it."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's ``__getattr__``, given the module within it that holds each name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find
