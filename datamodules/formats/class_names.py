"""Class names: from list files, or as people typed them into labels."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from lightning_plants.core.errors import comma_list
from lightning_plants.datamodules.folder import Fault, suffix
from lightning_plants.datamodules.formats.source import MAX_CLASSES, Source

CLASS_LISTS = {"classes.txt", "class_names.txt", "labels.txt", "_classes.txt", "_darknet.labels"}
BACKGROUND_NAMES = {"background", "_background_", "__background__"}
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")


def tidy(name: object) -> str:
    """Normalise a class name: stray spaces, invisible characters and macOS's form of accents."""
    visible = _INVISIBLE.sub("", "" if name is None else str(name))
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def is_class_list(name: str) -> bool:
    return posixpath.basename(name).lower() in CLASS_LISTS or suffix(name) == ".names"


def listed_classes(source: Source) -> tuple[str, list[str]] | None:
    """`classes.txt` or its like, and its names, one a line. Several such files must agree."""
    files = list(filter(is_class_list, source.named(".txt", ".names", ".labels")))
    lists = [list(map(tidy, source.text(file).rstrip().splitlines())) for file in files]
    if not any(lists):
        return None
    names = max(lists, key=len)
    if any(other != names[: len(other)] for other in lists):
        raise Fault(f"{comma_list(files)} list different classes. Make them agree.")
    file = files[lists.index(names)]
    return file, checked_names(file, names)


def listed_objects(source: Source) -> list[str]:
    """The names in the folder's list of classes, without the background's."""
    names = (listed_classes(source) or ("", []))[1]
    return [name for name in names if name.lower() not in (*BACKGROUND_NAMES, "__ignore__")]


def sole_class(source: Source) -> str:
    """The class of labels that name none: the one in `classes.txt`, or else `object`."""
    names = listed_objects(source)
    if len(names) > 1:
        raise Fault(f"The labels name no class, so it is unclear which is {comma_list(names)}.")
    return names[0] if names else "object"


def checked_names(file: str, names: Any) -> list[str]:
    """Tidy a declared list of class names, and refuse blank or repeated ones."""
    if len(names) > MAX_CLASSES or not all(isinstance(name, str) for name in names):
        raise Fault(f"{file}: expected at most {MAX_CLASSES:,} class names, as [apple, pear].")
    names = list(map(tidy, names))
    while names and not names[-1]:
        names.pop()
    if not names or "" in names:
        raise Fault(f"{file}: class {[*names, ''].index('')} has no name. Give it one.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise Fault(f"{file}: the classes {comma_list(twice)} stand twice. Give each its own name.")
    return names


def order_classes(
    source: Source, used: Mapping[str, str], declared: list[str] | None = None
) -> list[str]:
    """The class names in order: as declared, else as in a list file that has all, else sorted.

    Args:
        source: The folder.
        used: Each name that occurs, with a file where it does.
        declared: The order that the label files state themselves.
    """
    if declared is None:
        with source.collecting():
            listed = listed_classes(source)
            if listed and used.keys() <= set(listed[1]):
                unused = BACKGROUND_NAMES.union({"__ignore__"}) - used.keys()
                declared = [name for name in listed[1] if name not in unused]
    if declared is not None:
        return [*declared, *sorted(used.keys() - set(declared))]
    spellings = defaultdict(list)
    for name in sorted(used):
        spellings[name.casefold()].append(f"'{name}' ({used[name]})")
    for alike in spellings.values():
        if len(alike) > 1:  # a typo, or genotypes such as Aa and AA
            source.faults.append(
                f"The classes {comma_list(alike)} differ only in case. Give them one spelling or, "
                "if they do differ, list every class in a classes.txt."
            )
    return sorted(used)
