"""What names and folders say: which image a label belongs to, and which split a file is in."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import unquote

from lightning_plants.core.errors import comma_list
from lightning_plants.datamodules.folder import Folder, is_image, parent, stem

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_MASK_ROLE = re.compile(
    r"masks?|labels?|annotations?|annots?|anns?|gt|ground_?truth|"
    r"segmentation(?:class|object)?(?:png)?"
)
_ROLE = re.compile(rf"(jpeg)?images?|imgs?|photos?|xmls?|jsons?|txts?|{_MASK_ROLE.pattern}")
_ENDING = re.compile(rf"[_ .-](?:rgb|({_MASK_ROLE.pattern})|image|img)$", re.IGNORECASE)
_FILLER = re.compile(rf"{_ROLE.pattern}|obj|data|set|dataset|split|seg|\d*")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text.lower())


def split_named(part: str, strict: bool = True) -> str | None:
    """The split that one name stands for: `valid`, `train2017`, `obj_train_data`.

    A strict reading wants no other word, so that `yield_test_2024` is no test split.
    """
    words = _words(part)
    if strict and not all(word in _SPLIT_WORDS or _FILLER.fullmatch(word) for word in words):
        return None
    splits = {_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


@lru_cache(4096)
def split_of_folder(folder: str) -> str | None:
    """The split of a folder, from the innermost part of its path that names one."""
    return next(filter(None, map(split_named, reversed(folder.split("/")))), None)


@lru_cache(4096)
def _without_roles(folder: str) -> tuple[str, ...]:
    """A folder's words without roles: `images/train`, `labels/train` and `train_labels` agree."""
    return tuple(_SPLIT_WORDS.get(w, w) for w in _words(folder) if not _ROLE.fullmatch(w))


def place_without_split(folder: str) -> str:
    """A folder's path without splits and roles: `leaf/` for `train/leaf` and `val/images/leaf`."""
    return "".join(f"{word}/" for word in _without_roles(folder) if word not in _SPLIT_WORDS)


def is_role(part: str) -> bool:
    """Whether a folder's name only says what kind of file it holds."""
    return bool(_ROLE.fullmatch(part.lower()))


@lru_cache(4096)
def _holds_masks(folder: str) -> bool:
    """Whether the innermost folder that names a kind of file names masks."""
    for part in reversed(folder.split("/")):
        if roles := list(filter(_ROLE.fullmatch, _words(part))):
            return any(map(_MASK_ROLE.fullmatch, roles))
    return False


def is_mask(name: str) -> bool:
    """Whether an image's folder or ending calls it a mask."""
    ending = _ENDING.search(stem(name))
    return _holds_masks(parent(name)) or bool(ending and ending[1])


def stem_without_role(name: str) -> str:
    """A file's stem without its role: `009` for `009_image.jpg` and for `009_mask.png`."""
    return _ENDING.sub("", stem(name))


def in_number_order(name: str) -> list[object]:
    """A key that sorts `frame9` before `frame10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d{1,18})", name))]


def fold(name: str) -> str:
    """A name as Windows and macOS compare it, also where a web tool has percent-encoded it."""
    return unicodedata.normalize("NFC", unquote(name)).casefold()


def pair(
    folder: Folder,
    labels: Iterable[str],
    images: Iterable[str],
    bare_key: Callable[[str], str] = stem,
) -> dict[str, str]:
    """The label file of each image that has one.

    A label goes to the image of its key beside it, else in the matching folder, else anywhere
    in its split. The last only holds for a folder of labels that matched in neither other way.
    """
    labels, images = list(labels), list(images)
    # Where a.jpg and a.png lie side by side, a label file may be called a.png.txt.
    whole_names = {stem(label) for label in labels if is_image(stem(label))}

    def key(name: str) -> str:
        whole = name.rpartition("/")[2]
        return whole if whole in whole_names else bare_key(name)

    places: list[Callable[[str], object]] = [
        lambda name: (parent(name), key(name)),
        lambda name: (_without_roles(parent(name)), key(name)),
        lambda name: (_without_roles(parent(name)), fold(key(name))),
        lambda name: fold(key(name)),
    ]
    label_of: dict[str, str] = {}
    for place in places:
        anywhere = place is places[-1]
        settled = {parent(label) for label in label_of.values()} if anywhere else set()
        matches: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for label in labels:
            if parent(label) not in settled:
                matches[place(label)][0].append(label)
        for image in images if matches else ():
            if (where := place(image)) in matches:
                matches[where][1].append(image)
        for label_files, image_files in matches.values():
            splits = {split_of_folder(parent(name)) for name in label_files + image_files} - {None}
            if not image_files or len(splits) > 1:
                continue
            if len(label_files) + len(image_files) > 2:
                folder.faults.append(
                    f"{comma_list(label_files)} and {comma_list(image_files)} share a name, "
                    "so it is unclear which labels belong to which image. "
                    "Rename or remove the extra files."
                )
            for i in range(max(len(label_files), len(image_files))):
                label_of[image_files[i % len(image_files)]] = label_files[i % len(label_files)]
        taken = set(label_of.values())
        labels = [label for label in labels if label not in taken]
        images = [image for image in images if image not in label_of]
    return label_of


class PathIndex:
    """Finds files by paths that were written on another computer, or before a move."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_stem[fold(stem(name))].append(name)

    def find(self, written: str, near: str = "") -> list[str]:
        """The best matches of a path or a bare stem, as given in the file `near`."""
        written = written.strip().replace("\\", "/")
        parts = fold(written).split("/")
        # A bare stem may hold dots, so the whole of it is tried first.
        candidates = self._by_stem.get(parts[-1], [])
        if not candidates and is_image(parts[-1]):
            candidates = list(self._by_stem.get(stem(parts[-1]), []))
        if len(candidates) < 2:
            return candidates
        split = split_of_folder(parent(near)) or split_named(stem(near), strict=False)

        def likeness(name: str) -> tuple[int, ...]:
            name_parts = fold(name).split("/")
            return (
                name_parts[-1] == parts[-1],
                _shared(name_parts[-2::-1], parts[-2::-1]),
                _shared(name.split("/")[:-1], near.split("/")[:-1]),
                split is not None and split_of_folder(parent(name)) == split,
                parent(name) == parent(near),
                name.rpartition("/")[2] == written.rpartition("/")[2],
            )

        scores = list(map(likeness, candidates))
        return [
            name for name, score in zip(candidates, scores, strict=True) if score == max(scores)
        ]


def _shared(a: list[str], b: list[str]) -> int:
    """How many leading items are equal."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))
