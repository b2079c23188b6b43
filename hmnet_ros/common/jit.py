"""Decorators that compile loops with Numba, so that all loops share the same options."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numba.extending
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}  # NaN and infinity stay valid


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. The result runs without the interpreter's lock."""
    return _compiled(function, _FAST_MATH)


def exact_kernel(function: Function) -> Function:
    """A :func:`kernel` that rounds exactly as it is written."""
    return _compiled(function, set())


def parallel_kernel(function: Function) -> Function:
    """A :func:`kernel` whose ``prange`` runs on the OpenMP threads that torch uses."""
    return _compiled(function, _FAST_MATH, parallel=True)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call, which emits its own instructions."""
    return numba.extending.intrinsic(function)


def share_threads(count: int) -> None:
    """Start Numba's thread pool, and set torch's number of threads for the whole process."""
    import torch

    numba.get_num_threads()  # starting them overwrites torch's count
    torch.set_num_threads(count)


class _Cache(FunctionCache):
    """Numba's own imports its whole compiler to load a function, which costs time and 7 MB."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _compiled(function: Function, fastmath: set[str], parallel: bool = False) -> Function:
    compiler = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy", parallel=parallel)
    compiled = compiler(function)
    with suppress(RuntimeError):  # no folder is writable, so each start compiles
        compiled._cache = _Cache(function)
    return cast(Function, compiled)
