"""A run in a process of its own."""

import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import current_thread, main_thread
from typing import NoReturn

from lightning_plants.core.messages import is_command_line, warn
from lightning_plants.core.run_folder import RunFolder

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def handling_stops(handler: Callable[[int], None]) -> Iterator[None]:
    """Give Ctrl-C and SIGTERM to a handler within the block, where this thread can get signals."""
    numbers = _STOP_SIGNALS if current_thread() is main_thread() else ()
    before = {n: signal.signal(n, lambda number, _: handler(number)) for n in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def end_by_signal(number: int) -> NoReturn:
    """End as that signal would have, once the work is saved."""
    if number == signal.SIGINT and not is_command_line():
        raise KeyboardInterrupt from None
    raise SystemExit(128 + number) from None


def fit_in_process(run: RunFolder, arguments: Sequence[str]) -> int:
    """Train or resume a run, and return its exit code. A signal lets it save, and ends this too."""
    code = call(["fit", *arguments, f"--out={run}", "--resume"])
    if code - 128 in _STOP_SIGNALS:
        warn(f"{run} has stopped. Starting the same job again goes on from there.")
        end_by_signal(code - 128)
    return code


def call(arguments: list[str]) -> int:
    """Run a command of ours. Ctrl-C reaches it by itself, and SIGTERM is passed on."""
    received: list[int] = []
    with subprocess.Popen([sys.executable, "-m", "lightning_plants", *arguments]) as child:

        def note(number: int) -> None:
            received.append(number)
            if number == signal.SIGTERM:
                child.terminate()

        with handling_stops(note):
            code = child.wait()
    return 128 + received[0] if received else code
