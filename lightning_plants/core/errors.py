"""Errors that a user can cause and mend."""

from collections.abc import Iterable
from difflib import get_close_matches

from lightning_plants import __version__


class UserError(Exception):
    """Names the cause and the way out. The command line prints it alone and exits with 2."""


def comma_list(names: Iterable[str], most: int | None = 20) -> str:
    """A list for a message, cut short if it is long."""
    listed = list(names)
    hidden = len(listed) - len(listed[:most])
    return ", ".join(listed[:most]) + f" and {hidden} more" * bool(hidden)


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


def require(condition: bool, message: str) -> None:
    """Refuse with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)
