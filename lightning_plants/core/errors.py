"""Errors that a user can cause and mend."""

import math
import os
from collections.abc import Iterable
from difflib import get_close_matches

from lightning_plants.core.messages import spelled
from lightning_plants.core.version import __version__

DEBUG = "LIGHTNING_PLANTS_DEBUG"  # the variable that asks for our own errors' tracebacks
USER_MODULES: set[str] = set()  # those that define a user's own parts


class UserError(Exception):
    """Names the cause and the way out. The command line prints it alone and exits with 2."""

    def __init__(self, message: object) -> None:
        super().__init__(spelled(str(message)))


def raised_in_user_code(error: BaseException) -> bool:
    """Whether an error arose inside a user's own part, and so must keep its traceback."""
    import traceback

    frames = traceback.walk_tb(error.__traceback__)
    in_part = any(frame.f_globals.get("__name__") in USER_MODULES for frame, _ in frames)
    return in_part and not isinstance(error, UserError)


def print_traceback_if_debugging(error: BaseException) -> None:
    if os.environ.get(DEBUG, "0") not in ("", "0"):
        import traceback

        traceback.print_exception(error)


def comma_list(names: Iterable[str], most: int | None = 20) -> str:
    """A list for a message, cut short if it is long."""
    listed = list(names)
    hidden = len(listed) - len(listed[:most])
    return ", ".join(listed[:most]) + (f" and {hidden} more" if hidden else "")


def plural(count: int, noun: str) -> str:
    """A count with its noun, as `1 image` or `2 images`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def first_line(error: BaseException) -> str:
    """A library's error, short enough for a message of ours."""
    return str(error).strip().partition("\n")[0]


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest choice; empty if none is close."""
    close = get_close_matches(name, list(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def unknown_name(kind: str, name: str, choices: Iterable[str], more: str = "") -> UserError:
    """The error for a name that is not among `choices`; `more` adds other ways out."""
    names = sorted(choices)
    listed = ", ".join(names) or "none"
    return UserError(
        f"Unknown {kind} '{name}'.{did_you_mean(name, names)} Choices: {listed}. {more}".strip()
    )


def newer_file(path: object, written_by: object = None) -> UserError:
    release = f"lightning_plants {written_by}" if written_by else "a later lightning_plants"
    return UserError(
        f"{path} was written by {release}, in a newer format than {__version__} reads. "
        "Upgrade lightning_plants."
    )


def check_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    """Refuse a setting that is set, and lies outside these bounds."""
    bounds = f"{low:g} or more" if high == math.inf else f"{low:g} to {high:g}"
    is_within = value is None or (low <= value <= high and math.isfinite(value))
    require(is_within, f"{name} is {value}. Give {bounds}.")


def require(condition: bool, message: str) -> None:
    """Refuse with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)
