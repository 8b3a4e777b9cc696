"""The ways in which kernels are compiled.

A first result waits for its kernels, so those are `in_place` and call few helpers: each helper, each `min` or `max`,
and each integer literal passed to a helper is compiled on its own first.
"""

from collections.abc import Callable
from typing import Any, cast

import numba

# Serial and without the GIL, to be run from a thread pool: numba's own parallel loops abort the
# process after a fork or when two threads call them. The float flags let sums use SIMD and keep NaN.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}
_NO_ALLOCATION = {"_nrt": False}  # and so no reference counts, which are much of the code to compile


def kernel[F: Callable[..., Any]](function: F, **options: bool) -> F:
    """Compile on first use, and keep the result on disk where any cache folder is writable."""
    try:
        return cast("F", numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:
        return cast("F", numba.njit(**_OPTIONS, **options)(function))


def in_place[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that neither makes nor returns arrays, which takes less time."""
    return kernel(function, **_NO_ALLOCATION)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper that makes no arrays into each calling kernel. Python must not call it."""
    options = _OPTIONS | _NO_ALLOCATION | {"nogil": False}
    return cast("F", numba.njit(forceinline=True, no_cpython_wrapper=True, **options)(function))
