"""What the app remembers of a folder, outside it: drafts, the history of edits, and settings."""

import getpass
import json
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning_plants.core.errors import UserError
from lightning_plants.core.samples import evenly
from lightning_plants.core.system.files import cache_folder, naming_failure
from lightning_plants.datamodules.disk_cache import digest

MOST_STEPS = 2000
_REMEMBERED = 1000  # photos, by which the folder is known again
_TABLES = """
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, content);
    CREATE TABLE IF NOT EXISTS bases (version PRIMARY KEY, content);
    CREATE TABLE IF NOT EXISTS sheets (photo PRIMARY KEY, is_draft, content);
    CREATE TABLE IF NOT EXISTS steps (place INTEGER PRIMARY KEY, is_undone, content);
    CREATE TABLE IF NOT EXISTS received (id PRIMARY KEY);
    CREATE INDEX IF NOT EXISTS drafts ON sheets (is_draft);
    DELETE FROM bases WHERE version NOT IN (
        SELECT json_extract(content, '$.labels.base') FROM sheets
        UNION SELECT value FROM steps, json_tree(steps.content) WHERE key = 'base'
    );
"""


class JournalFault(UserError):
    """The journal cannot be written. The page keeps its edits, and sends them again."""


class Journal:
    """One user's database for one folder. It lies in the cache folder, where no limit evicts it."""

    def __init__(self, root: Path) -> None:
        self.folder = cache_folder() / "app" / digest((getpass.getuser(), str(root)))
        with naming_failure(self.folder):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lock, self._file = threading.RLock(), self.folder / "journal.sqlite"
        with self._naming():
            self._base = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
            self._base.executescript(_TABLES)

    def __del__(self) -> None:
        if base := vars(self).get("_base"):
            base.close()

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            raise JournalFault(
                f"{self._file} cannot be used ({error}). Make room; or remove it, which loses the "
                "unsaved work and the history, and no saved label."
            ) from error

    def _run(self, query: str, *values: Any) -> list[Any]:
        with self._naming():
            return self._base.execute(query, values).fetchall()

    def _one(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self._run(query, *values)), None)

    @contextmanager
    def together(self) -> Iterator[None]:
        """A block whose changes are kept all or none."""
        with self._naming(), self._base:
            self._run("BEGIN")
            yield

    def setting(self, name: str, default: Any = None) -> Any:
        content = self._one("SELECT content FROM settings WHERE name = ?", name)
        return default if content is None else json.loads(content)

    def set(self, name: str, value: Any) -> None:
        self._run("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def start_anew_unless_of(self, sizes: Mapping[str, int]) -> None:
        """Forget all if the folder now holds other photos. `sizes` are their files', by name."""
        known = self.setting("photos", [])
        with self.together():
            if known and not any(sizes.get(name) == size for name, size in known):
                for table in ("settings", "sheets", "steps"):
                    self._run(f"DELETE FROM {table}")
            self.set("photos", evenly(list(sizes.items()), _REMEMBERED))

    def keep_base(self, version: str, part: bytes) -> None:
        """Keep a photo's labels as they were stored, for the edits that start from them."""
        if not self._one("SELECT 1 FROM bases WHERE version = ?", version):
            self._run("REPLACE INTO bases VALUES (?, ?)", version, zlib.compress(part, 1))

    def base(self, version: str) -> bytes | None:
        content = self._one("SELECT content FROM bases WHERE version = ?", version)
        return None if content is None else zlib.decompress(content)

    def sheet(self, photo: str) -> str | None:
        return self._one("SELECT content FROM sheets WHERE photo = ?", photo)

    def keep_sheet(self, photo: str, is_draft: bool, content: str) -> None:
        self._run("REPLACE INTO sheets VALUES (?, ?, ?)", photo, is_draft, content)

    def drafts(self) -> list[str]:
        """The photos with edits that are not in their files."""
        return [photo for (photo,) in self._run("SELECT photo FROM sheets WHERE is_draft = 1")]

    def has_received(self, edit: str) -> bool:
        """Whether this edit came before. A page sends one again if it got no answer."""
        return bool(self._one("SELECT 1 FROM received WHERE id = ?", edit))

    def add_step(self, edit: str, content: str) -> None:
        """Add a step to the history, in place of those that are undone."""
        self._run("REPLACE INTO received VALUES (?)", edit)
        self._run("DELETE FROM steps WHERE is_undone")
        self._run("INSERT INTO steps VALUES (NULL, 0, ?)", content)
        self._run("DELETE FROM steps WHERE place <= last_insert_rowid() - ?", MOST_STEPS)

    def next_place(self, backwards: bool) -> int | None:
        """That of the step to undo, or else of the one to redo."""
        order = "DESC" if backwards else "ASC"
        query = f"SELECT place FROM steps WHERE is_undone != ? ORDER BY place {order} LIMIT 1"
        return self._one(query, backwards)

    def step(self, place: int) -> str:
        return self._one("SELECT content FROM steps WHERE place = ?", place)

    def mark_step(self, place: int, is_undone: bool, content: str) -> None:
        self._run("REPLACE INTO steps VALUES (?, ?, ?)", place, is_undone, content)

    def drop_steps(self, place: int | None = None) -> None:
        """Forget one step, or all."""
        self._run("DELETE FROM steps WHERE place = coalesce(?, place)", place)
