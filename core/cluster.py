"""Running on a Dask cluster. Dask does all the scheduling; this module connects and hands over work."""

import logging
import platform
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from linfit import __version__
from linfit.models.base.errors import ConfigError, LinfitError
from linfit.models.base.threads import ahead, in_order, on_one_thread

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 5
_WORKER_WAIT_SECONDS = 20

_client: ContextVar[Any] = ContextVar("client", default=None)


def current_client() -> Any:
    """The Dask client of the enclosing `connected` block, or None."""
    return _client.get()


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Send the work inside the block to the scheduler at `address`; with None, do it here."""
    if address is None:
        yield
        return
    client = _connect(address)
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError
    from distributed.comm import CommClosedError

    token = _client.set(client)
    try:
        _check_workers(client, address)
        yield
    except (KilledWorker, FutureCancelledError, CommClosedError) as error:
        raise LinfitError(f"The cluster at {address} failed: {error}") from None
    finally:
        _client.reset(token)
        client.close(timeout=CONNECT_SECONDS)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ConfigError("--scheduler needs Dask. Install linfit with its extra: pip install '.[cluster]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        # `_check_workers` makes an error of the differences in version that matter.
        with warnings.catch_warnings(action="ignore"):
            return Client(address, timeout=CONNECT_SECONDS)
    except ValueError as error:
        raise ConfigError(f"--scheduler {address} is not an address such as tcp://host:8786 ({error}).") from None
    except (OSError, RuntimeError):
        raise LinfitError(
            f"No Dask scheduler answered at {address} within {CONNECT_SECONDS} seconds. "
            "Check the address, and that `dask scheduler` is running."
        ) from None


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
    except TimeoutError:
        raise LinfitError(f"The scheduler at {address} has no workers. Start one with `dask worker`.") from None
    # Dask's own report needs no code of ours to be sent, which another version of Python could not run.
    versions = client.get_versions(packages=["linfit"])
    workers = {f"worker {name}": found for name, found in versions["workers"].items()}
    for name, found in {"scheduler": versions["scheduler"], **workers}.items():
        python, own = found["host"]["python"].split("."), platform.python_version()
        if python[:2] != own.split(".")[:2]:
            raise LinfitError(
                f"The {name} runs Python {'.'.join(python[:3])}, and this command runs Python {own}. "
                "Use one version of Python everywhere."
            )
        if (version := found["packages"].get("linfit")) != __version__:
            has = f"linfit {version}" if version else "no linfit"
            raise LinfitError(f"The {name} has {has}. Install linfit {__version__} on the scheduler and every worker.")


def map_in_order(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`function` of each item: on the cluster's workers if there is one, else on threads."""
    client = current_client()
    if client is None:
        return ahead(function, items)
    futures = (client.submit(on_one_thread, function, item, pure=False) for item in items)
    return in_order(futures, waiting=2 * max(sum(client.nthreads().values()), 1))
