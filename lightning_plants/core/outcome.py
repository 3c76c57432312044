"""What the functions return: the JSON that a command prints, with the text that it prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_plants.core.messages import spelled


class Outcome(dict[str, Any]):
    """A dict, which a notebook and `print` show as the command's text.

    Attributes:
        path: The folder that was written, if any.
        is_complete: False if some photos or runs failed, for which a command exits with 3.
    """

    def __init__(
        self,
        content: Mapping[str, Any],
        lines: list[str],
        path: Path | None = None,
        is_complete: bool = True,
    ) -> None:
        super().__init__(content)
        self.text, self.path, self.is_complete = spelled("\n".join(lines)), path, is_complete

    def __str__(self) -> str:
        return self.text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.text)
