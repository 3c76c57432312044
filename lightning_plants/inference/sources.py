"""From what a user names to photos, videos and cameras. It needs no torch."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.images import SUFFIXES, UnreadableImage
from lightning_plants.core.samples import describe_notes
from lightning_plants.datamodules.folder import Folder, suffix
from lightning_plants.datamodules.formats.source import Source
from lightning_plants.datamodules.options import Options
from lightning_plants.inference.frames import Frame

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")
_CAMERA = re.compile(r"\d{1,3}|/dev/video\d+|(rtsps?|https?)://.+")


@dataclass(frozen=True)
class Video:
    name: str
    path: Path
    home: Path | None = None  # as a `Frame` has it


@dataclass(frozen=True)
class Camera:
    address: int | str  # which may hold a password, and so is never shown
    name: str = "camera"
    home: None = None


Item = Frame | Video | Camera


def expand(sources: Any) -> Iterator[Item]:
    """Yield each photo, video and camera, lazily. Files are named by their paths as given."""
    is_stack = isinstance(sources, np.ndarray) and sources.ndim == 4
    is_one = not isinstance(sources, Iterable) or isinstance(sources, str | bytes | np.ndarray)
    for place, source in enumerate([sources] if is_one and not is_stack else sources):
        if isinstance(source, Frame):
            yield source
        elif isinstance(source, Image.Image | np.ndarray | bytes):
            yield Frame(str(place), source)
        elif isinstance(source, str | os.PathLike):
            path = _absolute(os.fspath(source))  # a pattern's home is above its first wildcard
            home = next(folder for folder in (path, *path.parents) if os.path.isdir(folder))  # noqa: PTH112
            for item in _named(os.fspath(source)):
                yield item if isinstance(item, Camera) else replace(item, home=home)
        elif type(source) is int:
            yield Camera(source)
        else:
            raise UserError(
                f"A {type(source).__name__} is no image. Give files, folders, patterns, PIL "
                "images, (height, width, 3) RGB arrays, or a camera's number."
            )


def listed(sources: Any) -> list[Item]:
    """A job's sources, checked. Each file comes once, named by its path below their one folder."""
    items = list(expand(sources))
    for item in items:
        if isinstance(item, Frame) and isinstance(item.image, Path):
            require(
                os.path.lexists(item.image),
                f"{item.name} does not exist. Give photos, a folder or a video.",
            )
    require(
        len(items) == 1 or not any(isinstance(item, Camera) for item in items),
        "A camera has no end, so it must be the only source.",
    )
    return list({item.name: item for item in with_relative_names(items)}.values())


def with_relative_names[T: Item](items: Sequence[T]) -> list[T]:
    """The items, with each file named by its path below the folder that holds all the sources."""
    if not (homes := {item.home for item in items if item.home}):
        return list(items)
    root = Path(os.path.commonpath(homes))
    return [
        replace(item, name=_absolute(item.name).relative_to(root).as_posix()) if item.home else item
        for item in items
    ]


def _absolute(text: str) -> Path:
    return Path(os.path.normpath(Path(text).expanduser().absolute()))


def _file(path: Path) -> Frame | Video:
    kind = Video if path.suffix.lower() in VIDEO_SUFFIXES else Frame
    return kind(str(path), path)


def _named(text: str) -> Iterator[Item]:
    require(text != "", "A source is empty. Give photos, a folder or a video.")
    path = Path(text).expanduser()
    if path.is_dir():
        yield from _in_folder(path)
    elif _CAMERA.fullmatch(text) and not path.is_file():
        yield Camera(int(text) if text.isdecimal() else text)
    elif os.path.lexists(path) or not re.search(r"[*?[]", text):
        yield _file(path)
    else:
        matches = _matches(path)
        files = [match for match in matches if suffix(match.name) in {*SUFFIXES, *VIDEO_SUFFIXES}]
        folders = [] if files else [match for match in matches if match.is_dir()]
        require(bool(files or folders), f"No photo or video matches {text}.")
        yield from map(_file, files)
        for folder in folders:
            yield from _in_folder(folder)


def _matches(pattern: Path) -> list[Path]:
    """What a pattern matches. `**` goes through folders as when one is named, and never loops."""
    if "**" not in pattern.parts[:-1] or glob.has_magic(home := str(pattern).partition("**")[0]):
        return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    files = (Path(home, name) for name in Folder(Path(home)).files) if Path(home).is_dir() else ()
    return [file for file in files if file.full_match(pattern)]


def _in_folder(root: Path) -> Iterator[Item]:
    """Yield a folder's photos, or else its videos: a phone keeps a short clip beside each photo."""
    folder = Source(root, Options())
    for name in sorted(set(folder.images) - set(folder.photos)):
        folder.warn("Masks of other images were passed over", name)
    videos, lost = folder.named(*VIDEO_SUFFIXES), folder.out_of_reach
    lost = {
        name: why for name, why in lost.items() if suffix(name) not in (".txt", ".xml", ".json")
    }
    require(
        bool(folder.images or videos or lost),
        f"{root} holds no photos ({', '.join(sorted(SUFFIXES))}) or videos.",
    )
    folder.note_other_pictures()
    for name in videos if folder.images else ():
        folder.warn("Videos among photos were passed over; name them to have them read", name)
    for line in describe_notes(folder.notes, 3):
        log.warning("Note: %s", line)
    yield from (_file(root / name) for name in folder.photos or videos)
    yield from (Frame(str(root / name), UnreadableImage(why)) for name, why in lost.items())
