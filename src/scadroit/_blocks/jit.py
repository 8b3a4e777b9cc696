"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Serial and without the GIL, to be run from a thread pool: numba's own parallel loops abort the
# process after a fork or when two threads call them. The float flags let sums use SIMD and keep NaN.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and keep the result on disk where any cache folder is writable."""
    try:
        return cast("F", numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast("F", numba.njit(**_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile into each calling kernel, for helpers of hot loops where a call would cost more than the work."""
    return cast("F", numba.njit(forceinline=True, **_OPTIONS)(function))
