"""The only way in which the app reads or writes a user's folder."""

from pathlib import Path

from lightning_plants.core.errors import require
from lightning_plants.core.system.files import atomic, write_bytes
from lightning_plants.datamodules.folder import MAX_ANNOTATION_BYTES

BACKUPS = ".label_backups"  # hidden, so that no reader takes them for labels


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

    def read(self, name: str) -> bytes | None:
        if (stamp := self.stamp(name)) is None:
            return None
        require(stamp[0] <= MAX_ANNOTATION_BYTES, f"{name} is larger than the limit of 1 GiB.")
        return self.path(name).read_bytes()

    def write(self, name: str, content: bytes, backs_up: bool = True) -> None:
        """Write a file atomically, and back up its previous version and its very first."""
        path, before = self.path(name), self.read(name)
        if content == before:
            return
        if before is not None and backs_up:
            if not (first := self.path(f"{BACKUPS}/{name}.first")).exists():
                write_bytes(first, before)
            write_bytes(self.path(f"{BACKUPS}/{name}.previous"), before)
        with atomic(path, keeps_mode=True) as partial:
            partial.write_bytes(content)
