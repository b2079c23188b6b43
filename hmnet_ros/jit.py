"""The one way in which loops are compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. The result runs without the interpreter's lock."""
    relaxed = {"reassoc", "contract", "arcp", "nsz", "afn"}  # all but assuming finite numbers
    return _compiled(function, relaxed)


def exact_kernel(function: Function) -> Function:
    """A :func:`kernel` that rounds exactly as it is written."""
    return _compiled(function, set())


def _compiled(function: Function, liberties: set[str]) -> Function:
    compiler = numba.njit(cache=True, nogil=True, fastmath=liberties, error_model="numpy")
    return cast(Function, compiler(function))
