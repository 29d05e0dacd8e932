"""The entry point: streams, signals, and then the command."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from typing import Any

_GRACE_SECONDS = 1.0
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()


def stop_on_signals() -> None:
    """Unwind, which removes a half-written draft. If that takes long, remove it from another thread and leave.

    Python acts on a signal only between steps of its main thread, which may be waiting for input or deep in
    one long calculation.
    """
    if not _STOPS:
        return
    for number in _STOPS:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    received, announced = os.pipe()
    os.set_blocking(announced, False)
    signal.set_wakeup_fd(announced)
    threading.Thread(target=_leave_after_a_signal, args=(received,), daemon=True).start()


def _leave_after_a_signal(received: int) -> None:
    while (number := os.read(received, 1)[0]) not in _STOPS:
        pass
    time.sleep(_GRACE_SECONDS)
    from linfit.io.files import remove_drafts

    remove_drafts()
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")  # A progress bar hides the cursor.
    os._exit(128 + number)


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

        # Typer builds every command that it has from its signature, and a run needs one.
        named = [each for each in app.registered_commands if [each.name] == sys.argv[1:2]]
        app.registered_commands = named or app.registered_commands
        app(prog_name="linfit")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        from linfit.cli.terminal import fail

        fail(error)
