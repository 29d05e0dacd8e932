"""Threads for one fit.

BLAS splits its sums differently for each thread count, so results would change with it. A fit therefore
keeps BLAS on one thread and runs fixed pieces of work on threads of its own, combining them in order.
"""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


class _BlasLimit:
    """The limit is process-wide, so overlapping fits share it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[tuple[Any, int]] = []  # each library, with its own number of threads

    @contextmanager
    def held(self) -> Iterator[int]:
        """Yields the number of threads that BLAS was allowed before."""
        with self._lock:
            if not self._holders:
                self._before = [(blas, blas.num_threads) for blas in _blas_libraries("scipy.linalg" in sys.modules)]
                for blas, _ in self._before:
                    blas.set_num_threads(1)
            self._holders += 1
        try:
            yield min([count for _, count in self._before], default=0) or os.cpu_count() or 1
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    for blas, count in self._before:
                        blas.set_num_threads(count)


_blas_limit = _BlasLimit()


@functools.cache
def _blas_libraries(scipy_is_loaded: bool) -> list[Any]:
    """The scan takes milliseconds, so it is repeated only once SciPy has brought its own BLAS."""
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    # One of cvxpy's solvers brings a BLAS built without threads, which says nothing of how many are allowed.
    return [blas for blas in found if getattr(blas, "threading_layer", None) != "disabled"]


@contextmanager
def own_threads(count: int | None = None) -> Iterator[None]:
    """Let `thread_map` use `count` threads: by default the enclosing count, or as many as BLAS was allowed."""
    with _blas_limit.held() as allowed:
        token = _threads.set(count or _threads.get() or allowed)
        try:
            yield
        finally:
            _threads.reset(token)


def on_one_thread(function: Callable[..., R], *arguments: Any) -> R:
    """For a worker process, whose siblings have the other cores."""
    with own_threads(1):
        return function(*arguments)


def thread_count() -> int:
    return _threads.get() or 1


@functools.cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process too, because a pool's threads do not survive a fork."""
    # Its threads must not hand work back to it: all of them could end up waiting for each other.
    return ThreadPoolExecutor(count, thread_name_prefix="linfit", initializer=_threads.set, initargs=(1,))


def thread_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`function` of each item, in order."""
    if thread_count() == 1 or len(items) < 2:
        return map(function, items)
    return _pool(thread_count(), os.getpid()).map(function, items)


def ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `thread_map`, for items or results too large to hold all at once."""
    if thread_count() == 1:
        return map(function, items)
    pool = _pool(thread_count(), os.getpid())
    return in_order((pool.submit(function, item) for item in items), waiting=thread_count())


def in_order(futures: Iterator[Any], waiting: int) -> Iterator[Any]:
    """The results of futures that are made on demand, with only `waiting` of them under way at a time."""
    under_way = deque(islice(futures, waiting))
    while under_way:
        result = under_way.popleft().result()
        under_way.extend(islice(futures, 1))
        yield result
