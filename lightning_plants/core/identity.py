"""The one answer to "is this the same image?": its file has the same content. It needs no torch."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lightning_plants.core.samples import Sample


def content_digest(source: Path | bytes) -> str:
    """A hash of an image file's bytes, which a move, a copy or a new name does not change."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


class ImageId(NamedTuple):
    """What a run records of an image. Runs of release 0.2 and before have no digest."""

    name: str
    size: int  # of the file, in bytes
    digest: str | None = None

    @classmethod
    def of(cls, sample: Sample) -> ImageId:
        """That of a sample whose image has been checked."""
        return cls(sample.name, sample.stamp[0], sample.digest)

    @classmethod
    def of_file(cls, path: Path) -> ImageId:
        return cls(path.name, path.stat().st_size, content_digest(path))


def comparable_keys(*records: Iterable[ImageId]) -> list[list[str]]:
    """For each record of images, keys that are equal for the same image in any of them.

    Where one record has no digests, all are compared by their files' names and sizes.
    """
    lists = [list(record) for record in records]
    if all(image.digest for images in lists for image in images):
        return [[str(image.digest) for image in images] for images in lists]
    return [[f"{PurePosixPath(i.name).name}|{i.size}" for i in images] for images in lists]


def found_among(images: Iterable[ImageId], others: Iterable[ImageId]) -> list[bool]:
    """Whether each image is one of the others."""
    keys, other_keys = comparable_keys(images, others)
    return list(map(set(other_keys).__contains__, keys))
