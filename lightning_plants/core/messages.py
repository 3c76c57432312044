"""Telling the user things, with each setting named as the caller spelt it.

Messages are written with the command line's flags. For a caller in Python, `spelled` turns
`--model.lr` into `lr` or, within `lp.fit`, into `model["lr"]`, and `lightning audit` into
`lp.audit`.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Style = Literal["flags", "dicts", "arguments"]

_COMMAND_OPTIONS = (
    "batch_size|blurry|class|classes|detector|device|edge|every|folds|format|frames|gate|grid|hours"
    "|group_by|min_area|plots|scale|side|within"
    "|images|include_trained|int8|interval|least_greenery|max_loss|out|port|resume|retries|rounds|save_every"
    "|seed_everything|seeds|segmenter|threads|threshold|tile|value_range|wait"
)
_FLAG = re.compile(
    rf"(?<![^\s(])'?--((?:model|data|trainer)(?:\.\w+)+|(?:{_COMMAND_OPTIONS}|model(?!\.\w))\b)"
    r"'?(?: (true|false|null)\b)?"
)
_CONSTANTS = {"true": "=True", "false": "=False", "null": "=None", None: ""}
_ARGUMENTS = {"seed_everything": "seed", "data.root": "root", "class": "class_name"}

_style: Style = "arguments"  # not a ContextVar, which the decoding threads would not see


@contextmanager
def spelling(style: Style) -> Iterator[None]:
    """Spell settings in this style within the block. The command line's style always wins."""
    global _style
    before = _style
    _style = before if is_command_line() else style
    try:
        yield
    finally:
        _style = before


def is_command_line() -> bool:
    """Whether the caller is the `lightning` command."""
    return _style == "flags"


def by_caller(command_line: str, python: str) -> str:
    """Choose between two wordings, where advice differs by more than a setting's name."""
    return command_line if is_command_line() else python


def spelled(text: str) -> str:
    """Rewrite the flags and commands in a message for the present caller."""
    if is_command_line():
        return text
    return re.sub(r"`lightning (\w+)`", r"`lp.\1`", _FLAG.sub(_python_name, text))


def _python_name(flag: re.Match[str]) -> str:
    name, *keys = _ARGUMENTS.get(flag[1], flag[1]).split(".")
    if keys and _style == "arguments":
        name, *keys = keys
    lookups = "".join(f'["{key}"]' for key in keys)
    return f"`{name}{lookups}{_CONSTANTS[flag[2]]}`"


def say(text: str) -> None:
    """Print a line of progress."""
    print(spelled(text), flush=True)


def warn(text: str) -> None:
    """Print a note or a problem, on standard error."""
    print(spelled(text), file=sys.stderr)
