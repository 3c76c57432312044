"""The only way in which the app reads or writes a user's folder."""

import codecs
from pathlib import Path

from lightning_plants.core.errors import require
from lightning_plants.core.system.files import atomic, encoding_of, write_bytes
from lightning_plants.datamodules.folder import MAX_ANNOTATION_BYTES

BACKUPS = ".label_backups"  # hidden, so that no reader takes them for labels


def _foreign(content: bytes) -> str | None:
    """A text's encoding, unless UTF-8 reads it."""
    encoding = encoding_of(content)
    return None if encoding.lower() in ("ascii", "utf-8", "utf-8-sig") else encoding


class Disk:
    """Reads and writes files under one root, with backups."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def path(self, name: str) -> Path:
        """The resolved path of a name, which must lie inside the root."""
        path = (self.root / name).resolve()
        require(
            path.is_relative_to(self.root),
            f"{name} leads out of {self.root}, and the app stays inside it. Put the file itself "
            "there, or open a folder that holds both.",
        )
        return path

    def stamp(self, name: str) -> tuple[int, int] | None:
        """A file's size and modification time, or None if it does not exist."""
        path = self.path(name)
        return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None

    def _raw(self, name: str) -> bytes | None:
        if (stamp := self.stamp(name)) is None:
            return None
        require(stamp[0] <= MAX_ANNOTATION_BYTES, f"{name} is larger than the limit of 1 GiB.")
        return self.path(name).read_bytes()

    def read(self, name: str) -> bytes | None:
        """A file's text in UTF-8, whatever it is saved in; None if it does not exist."""
        raw = self._raw(name)
        return raw.decode(encoding).encode() if raw and (encoding := _foreign(raw)) else raw

    def write(self, name: str, content: bytes, backs_up: bool = True) -> None:
        """Write a file atomically in its own encoding, and back up its last and first versions."""
        path, before = self.path(name), self._raw(name)
        if before and (encoding := _foreign(before)):
            errors = "xmlcharrefreplace" if path.suffix.lower() == ".xml" else "strict"
            try:
                content = content.decode().encode(encoding, errors)
            except UnicodeEncodeError:  # the mark tells Windows that it is UTF-8 now
                content = codecs.BOM_UTF8 + content
        if content == before:
            return
        if before is not None and backs_up:
            self._back_up(name, before)
        with atomic(path, keeps_mode=True) as partial:
            partial.write_bytes(content)

    def remove(self, name: str) -> None:
        """Remove a file, if it is there, and keep it among the backups."""
        if (before := self._raw(name)) is not None:
            self._back_up(name, before)
            self.path(name).unlink()

    def _back_up(self, name: str, content: bytes) -> None:
        if not (first := self.path(f"{BACKUPS}/{name}.first")).exists():
            write_bytes(first, content)
        write_bytes(self.path(f"{BACKUPS}/{name}.previous"), content)
