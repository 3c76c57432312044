"""The app's record of which images with no label file are still to do, and which are empty."""

import json
from typing import NamedTuple

from lightning_plants.core.errors import newer_file
from lightning_plants.datamodules.folder import Fault

PROGRESS_FILE = "labelling_progress.json"
_FORMAT_VERSION = 1


class Progress(NamedTuple):
    """The images with no label file: those still to label, and those known to be empty."""

    to_do: set[str]
    empty: set[str]

    @classmethod
    def parse(cls, content: bytes, file: str = PROGRESS_FILE) -> Progress:
        try:
            saved = json.loads(content)
            if saved["format_version"] > _FORMAT_VERSION:
                raise newer_file(file)
            return cls(set(saved["to_do"]), set(saved["empty"]))
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise Fault(
                f"{file} is damaged ({error}). Restore it; or remove it, and every image with no "
                "label file counts as having no objects."
            ) from error

    def content(self) -> bytes:
        """The bytes of the progress file."""
        lists = {name: sorted(images) for name, images in self._asdict().items()}
        return json.dumps({"format_version": _FORMAT_VERSION, **lists}, indent=1).encode()
