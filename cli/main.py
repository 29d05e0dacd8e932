"""The entry point, and the one place where errors become messages and exit codes."""

import atexit
import gc
import os
import sys
from typing import Any, NoReturn

from linfit.cli.signals import stop_on_signals

_INTERRUPTED = 130


def main() -> None:
    # Start-up makes many objects that last, and no garbage, so looking for it then and at exit only costs time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Text is UTF-8 whatever the locale, which under cron is often plain ASCII.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # A daemon may start its jobs with these closed.
        stream: Any = getattr(sys, name) or open(os.devnull, mode)  # noqa: SIM115
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        setattr(sys, name, stream)
    stop_on_signals()
    try:
        from linfit.cli.app import app

        app(prog_name="linfit")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except OSError as error:
        fail(error)


def fail(error: BaseException) -> NoReturn:
    """Say what went wrong, without a traceback unless LINFIT_TRACEBACK is set, and exit."""
    from linfit.cli.terminal import drop_stdout, say
    from linfit.files import STDOUT
    from linfit.models.errors import LinfitError

    if isinstance(error, BrokenPipeError):
        drop_stdout()
        sys.exit(0)
    if os.environ.get("LINFIT_TRACEBACK"):
        raise error
    if isinstance(error, KeyboardInterrupt):
        say("Interrupted.")
        sys.exit(_INTERRUPTED)
    if isinstance(error, LinfitError):
        message = str(error)
    elif isinstance(error, OSError):
        if error.filename in (None, STDOUT):
            drop_stdout()
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    elif isinstance(error, MemoryError):
        message = "Out of memory. Use fewer rows or columns, or train a linear model from Parquet."
    else:
        message = f"A fault in linfit ({type(error).__name__}: {error}). Set LINFIT_TRACEBACK=1 to see where."
    say(f"Error: {message}")
    sys.exit(error.exit_code if isinstance(error, LinfitError) else 1)
