"""The app's record of a folder: what is still to do, what is empty, and where a model helped."""

import json
from typing import NamedTuple

from lightning_plants.core.errors import newer_file
from lightning_plants.datamodules.folder import Fault

PROGRESS_FILE = "labelling_progress.json"
_FORMAT_VERSION = 2


class Progress(NamedTuple):
    """What the label files cannot tell.

    Attributes:
        to_do: The images that had no label file when this was written, and were not `empty`. Any
            such image that comes later is to do as well. None where the user has not settled that.
        empty: The images with no label file that are known to have no objects.
        assisted: For each image, how many of its labels were a model's proposals or outlines.
    """

    to_do: set[str] | None
    empty: set[str]
    assisted: dict[str, int]

    @classmethod
    def parse(cls, content: bytes, file: str = PROGRESS_FILE) -> Progress:
        try:
            saved = json.loads(content)
            if saved["format_version"] > _FORMAT_VERSION:
                raise newer_file(file)
            to_do = None if saved["to_do"] is None else set(saved["to_do"])
            assisted = {name: int(n) for name, n in dict(saved.get("model_assisted", {})).items()}
            return cls(to_do, set(saved["empty"]), assisted)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise Fault(
                f"{file} is damaged ({error}). Restore it; or remove it, and every image with no "
                "label file counts as having no objects."
            ) from error

    def content(self) -> bytes:
        """The bytes of the progress file."""
        saved = {
            "format_version": _FORMAT_VERSION,
            "to_do": None if self.to_do is None else sorted(self.to_do),
            "empty": sorted(self.empty),
            "model_assisted": dict(sorted(self.assisted.items())),
        }
        return json.dumps(saved, indent=1).encode()
