"""Run kernels side by side."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any

from joblib import cpu_count
from threadpoolctl import LibController, ThreadpoolController
from tqdm import tqdm


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: `None` and -1 mean every core that this process may use, within a container's quota."""
    if n_jobs is None or n_jobs == -1:
        return cpu_count()
    if not isinstance(n_jobs, Integral) or n_jobs < 1:
        raise ValueError(f"n_jobs={n_jobs!r} is no number of threads. Give a positive integer, or None for all cores.")
    return int(n_jobs)


@cache
def _blas_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread. Our products are small, and its idle threads spin on the cores that ours need.

    A library that is already serial is left alone, so calls that overlap cannot leave it serial afterwards.
    """
    parallel = [(library, count) for library in _blas_libraries() if (count := library.num_threads or 1) > 1]
    try:
        for library, _ in parallel:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in parallel:
            library.set_num_threads(count)


def progress_options(description: str) -> dict[str, Any]:
    """Give the settings of a progress bar that appears only once work has taken a while."""
    return {"desc": description, "unit": "block", "delay": 2, "leave": False}


def thread_map[T, R](
    function: Callable[[T], R], items: Sequence[T], n_threads: int, description: str, *, ahead: int = 2
) -> Iterator[R]:
    """Yield results in order. Only `ahead` items a thread wait, which bounds memory and lets Ctrl-C act quickly."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    # A pool for each call, because one that was inherited through a fork has no threads. joblib.Parallel polls for
    # results, which would add 10 ms to each of a fit's many short passes.
    pool = ThreadPoolExecutor(n_threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in tqdm(items, **progress_options(description)):
            pending.append(pool.submit(function, item))
            if len(pending) > ahead * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
