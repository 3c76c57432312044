"""Images with no label file, in formats with a file for each: background, or not yet labelled."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from lightning_plants.datamodules.folder import parent
from lightning_plants.datamodules.formats.layout import in_number_order
from lightning_plants.datamodules.formats.progress import PROGRESS_FILE, Progress
from lightning_plants.datamodules.formats.source import Source

UNFINISHED = (
    "Images were left out, as their folder's labelling looks unfinished; empty label files would "
    "make them background"
)
_OF_NO_OBJECTS = re.compile(
    r"(^|/)(backgrounds?|negatives?|neg|bg|empty)(_images)?(/|[_ -]*\d*\.\w+$)", re.IGNORECASE
)
_FEW = 10  # images with no file, that are background wherever they lie
_CHANCE = 1e-3  # below which a run of them is where the labelling stopped


def recorded_progress(source: Source) -> tuple[set[str], set[str], dict[str, int]]:
    """What the app has recorded anywhere in the folder, by the images' full names.

    Returns those that are to do unless they have a label file, those that are empty, and the counts
    of model-assisted labels.
    """
    to_do, empty, assisted = set[str](), set[str](), dict[str, int]()
    for file in source.named(".json"):
        if file.rpartition("/")[2] == PROGRESS_FILE:
            own, home = Progress.parse(source.bytes(file), file), file.removesuffix(PROGRESS_FILE)
            empty.update(home + name for name in own.empty)
            assisted |= {home + name: count for name, count in own.assisted.items()}
            if own.to_do is not None:
                to_do.update(name for name in source.photos if name.startswith(home))
    return to_do - empty, empty, assisted


def unfinished(images: Iterable[str], settled: set[str]) -> set[str]:
    """The images that lack a label file because nobody has come to them yet.

    They are most of their folder, or all of it after some name. Those that are `settled`, or that
    are named as background, are not.
    """
    folders, found = defaultdict(list), set()
    for name in images:
        if name in settled or not _OF_NO_OBJECTS.search(name):
            folders[parent(name)].append(name)
    for names in folders.values():
        missing = set(names) - settled
        if len(missing) == len(names) or len(missing) > max(_FEW, len(names) / 2):
            found |= missing
        elif len(missing) > _FEW:
            backwards = sorted(names, key=in_number_order, reverse=True)
            run = list(takewhile(missing.__contains__, backwards))
            if len(run) > _FEW and (len(missing) / len(names)) ** len(run) < _CHANCE:
                found.update(run)
    return found
