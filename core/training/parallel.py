"""Running folds, grid points, groups and resamples side by side, through joblib."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from linfit.cluster import current_client
from linfit.models.base.threads import on_one_thread, thread_count
from linfit.progress import listening, report_progress

T = TypeVar("T")

# Starting worker processes takes about a second, so less work than this is quicker done here.
WORTHWHILE_SECONDS = 2.5


def run_all(stage: str, tasks: Iterable[Callable[[], T]], count: int) -> Iterator[T]:
    """The result of each of the `count` tasks, in order. Where they run does not change what they give."""
    report_progress(stage, 0, count if count > 1 else None)
    for done, result in enumerate(_results(iter(tasks), count), start=1):
        report_progress(stage, done, count)
        yield result


def _results(tasks: Iterator[Callable[[], T]], count: int) -> Iterator[T]:
    if current_client() is not None:
        yield from _through_joblib(tasks, backend="dask", n_jobs=-1)
        return
    wall, cpu = time.perf_counter(), time.process_time()
    for done, task in enumerate(tasks, start=1):
        with listening(None):
            result = task()
        yield result
        elapsed = time.perf_counter() - wall
        # A large fit keeps the cores busy with its own threads, and processes would only multiply its memory.
        has_idle_cores = time.process_time() - cpu < 0.75 * thread_count() * elapsed
        is_long = count - done > 1 and elapsed / done * (count - done) > WORTHWHILE_SECONDS
        if thread_count() > 1 and has_idle_cores and is_long:
            options = {"initializer": _end_with_parent, "initargs": (os.getpid(),)}
            yield from _through_joblib(tasks, backend="loky", n_jobs=min(thread_count(), count - done), **options)
            return


def _through_joblib(tasks: Iterable[Callable[[], T]], **options: Any) -> Iterator[T]:
    from joblib import Parallel, delayed, parallel_config

    # A task travels inside its function. Dask would scatter arguments, and lose them with a worker that dies.
    calls = (delayed(partial(on_one_thread, task))() for task in tasks)
    with parallel_config(**options):
        with _children_ignoring_interrupts():
            results = Parallel(return_as="generator")(calls)
        yield from results


@contextmanager
def _children_ignoring_interrupts() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal's job. Workers that start now inherit that it is ignored."""
    if threading.current_thread() is not threading.main_thread() or current_client() is not None:
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _end_with_parent(parent: int) -> None:
    """An orphaned worker would hold the job's output open for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
