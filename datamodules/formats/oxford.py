"""The Oxford flower sets as their authors publish them: numbered images and MATLAB files."""

import io
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import Fault, stem
from lightning_plants.datamodules.formats.source import Source


def _file(source: Source, name: str) -> str | None:
    return next((file for file in source.named(".mat") if posixpath.basename(file) == name), None)


def has_102(source: Source) -> bool:
    """Whether the folder is Oxford Flowers 102."""
    return bool(_file(source, "imagelabels.mat"))


def has_17(source: Source) -> bool:
    """Whether the folder is Oxford Flowers 17."""
    return bool(_file(source, "datasplits.mat"))


def read_102(source: Source) -> tuple[list[str], list[Sample]]:
    """Read Flowers 102, with the authors' splits."""
    (labels,) = _arrays(source, "imagelabels.mat", ["labels"])
    return _read(source, labels - 1, _arrays(source, "setid.mat", ["trnid", "valid", "tstid"]))


def read_17(source: Source) -> tuple[list[str], list[Sample]]:
    """Read Flowers 17: 80 images a class, in order, and the first of the authors' three splits."""
    splits = _arrays(source, "datasplits.mat", ["trn1", "val1", "tst1"])
    return _read(source, np.arange(17 * 80) // 80, splits)


def _arrays(source: Source, name: str, keys: Sequence[str]) -> list[np.ndarray]:
    from scipy.io import loadmat

    file = _file(source, name)
    if file is None:
        raise Fault(f"{name} is missing. Put it beside the jpg folder.")
    content = source.bytes(file)
    try:
        arrays: Mapping[str, Any] = loadmat(io.BytesIO(content))
        return [arrays[key].ravel().astype(np.int64) for key in keys]
    except Exception as error:  # scipy's reader raises errors of many kinds
        raise Fault(f"{file}: not the authors' file ({error}). Download it again.") from error


def _read(
    source: Source, labels: np.ndarray, splits: list[np.ndarray]
) -> tuple[list[str], list[Sample]]:
    samples, name_of = source.samples(source.photos), {}
    for sample in samples:
        numbered = re.fullmatch(r"image_(\d+)", stem(sample.name))
        if numbered and 0 < (number := int(numbered[1])) <= len(labels):
            sample.label, name_of[number] = int(labels[number - 1]), sample.name
        else:
            source.exclude(sample, "they are not among the set's numbered images")
    for split, numbers in zip(("train", "val", "test"), splits, strict=True):
        source.declared[split] = [name_of[n] for n in numbers.tolist() if n in name_of]
    if absent := len(labels) - len(name_of):
        source.warn("Images of the published set are not here", f"{absent} of {len(labels)}")
    return [str(label + 1) for label in range(labels.max() + 1)], samples
