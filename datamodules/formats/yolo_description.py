"""The files that describe a YOLO folder: `data.yaml` and lists of class names."""

import posixpath
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from lightning_plants.datamodules.folder import Fault, parent, some, suffix
from lightning_plants.datamodules.formats.layout import PathIndex, fold, split_named
from lightning_plants.datamodules.formats.source import MAX_CLASSES, Source

CLASS_LISTS = {"classes.txt", "class_names.txt", "labels.txt", "_classes.txt", "_darknet.labels"}


@dataclass
class Description:
    """What a folder declares. `file` is where the class names stand."""

    file: str | None = None
    names: list[str] | None = None
    splits: dict[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False


def is_class_list(name: str) -> bool:
    return posixpath.basename(name).lower() in CLASS_LISTS or suffix(name) == ".names"


def listed_classes(source: Source) -> Description:
    """The names in `classes.txt` and its like, one a line. Several such files must agree."""
    files = list(filter(is_class_list, source.named(".txt", ".names", ".labels")))
    lists = [[line.strip() for line in source.text(file).rstrip().splitlines()] for file in files]
    if not any(lists):
        return Description()
    names = max(lists, key=len)
    if any(other != names[: len(other)] for other in lists):
        raise Fault(f"{some(files)} list different classes. Make them agree.")
    file = files[lists.index(names)]
    return Description(file, _checked(file, names))


def describe(source: Source) -> Description:
    """The folder's `data.yaml`, by whatever name, or else its list of classes."""
    found = _yaml_of(source)
    if found is None:
        return listed_classes(source)
    file, content = found
    description = listed_classes(source) if "names" not in content else Description(file)
    if "names" in content:
        description.names = _checked(file, _names(source, file, content["names"]))
        if str(content.get("nc", len(description.names))) != str(len(description.names)):
            source.warn("`nc` is not the number of names, and was passed over", file)
    description.has_keypoints = "kpt_shape" in content
    for key, value in content.items():
        split = split_named(key)
        if split and value not in ("", "null", "~", "None"):
            images = description.splits.setdefault(split, [])
            for entry in value if isinstance(value, list) else [value]:
                images += _images_at(source, file, content.get("path", ""), split, entry)
    return description


def _yaml_of(source: Source) -> tuple[str, dict[str, Any]] | None:
    chosen = source.options.description
    files = [chosen] if chosen else source.named(".yaml", ".yml")
    usual = [file for file in files if posixpath.basename(file).startswith(("data.", "dataset."))]
    depth = min((file.count("/") for file in usual or files), default=0)
    files = [file for file in usual or files if file.count("/") == depth]
    contents = {file: source.yaml(file) for file in files}
    found = [
        (file, content)
        for file, content in contents.items()
        if isinstance(content, dict) and ("names" in content or "nc" in content or usual or chosen)
    ]
    if len(found) > 1:
        listed = some(file for file, _ in found)
        raise Fault(f"{listed} each describe a data set. Give one of them as --data.root.")
    if not found and (usual or chosen):
        raise Fault(f"{files[0]}: expected lines such as `names: [apple, pear]`.")
    return found[0] if found else None


def _names(source: Source, file: str, names: Any) -> Any:
    if isinstance(names, str):
        listed = posixpath.normpath(posixpath.join(parent(file), names))
        return source.text(listed).split("\n") if listed in source.files else names.split(",")
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise Fault(f"{file}: the numbers under `names` must count from 0, with no gaps.")
        return [names[str(index)] for index in range(len(names))]
    return names


def _checked(file: str, names: Any) -> list[str]:
    if len(names) > MAX_CLASSES or not all(isinstance(name, str) for name in names):
        raise Fault(f"{file}: expected at most {MAX_CLASSES:,} class names, as [apple, pear].")
    names = [name.strip() for name in names]
    while names and not names[-1]:
        names.pop()
    if not names or "" in names:
        raise Fault(f"{file}: class {[*names, ''].index('')} has no name. Give it one.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise Fault(f"{file}: the classes {some(twice)} stand twice. Give each its own name.")
    return names


def _images_at(source: Source, file: str, base: Any, split: str, entry: Any) -> list[str]:
    """The images that a split's entry means: those in a folder, or those in a list file.

    Paths are often another computer's, or start one folder too high, as Roboflow's do. So the
    longest tail of the path that exists here counts.
    """
    if not (isinstance(entry, str) and isinstance(base, str)):
        raise Fault(f"{file}: `{split}` must be a folder, a list file, or a list of those.")
    written = posixpath.join(*(part.replace("\\", "/") for part in (base, entry)))
    parts = [part for part in written.split("/") if part not in ("", ".", "..")]
    whole_folder = entry.strip("./\\") == "" or parts[-1:] == [source.root.name]
    for start in range(len(parts) + whole_folder):
        for home in dict.fromkeys((parent(file), "")):
            tail = posixpath.join(home, *parts[start:]).rstrip("/")
            if tail in source.files:
                return listed_images(source, tail)
            prefix = fold(f"{tail}/".lstrip("/"))
            if images := [name for name in source.images if fold(name).startswith(prefix)]:
                return images
    if split == "train" and not source.options.description and not source.images:
        raise Fault(f"{file}: there are no images at `train: {entry}`. Correct the path.")
    source.warn("Splits that hold no images were passed over", f"`{split}: {entry}` in {file}")
    return []


def listed_images(source: Source, file: str) -> list[str]:
    """The images that a list file names, a path or a stem a line."""
    index, images = PathIndex(source.images), []
    for number, line in enumerate(source.text(file).splitlines(), 1):
        if line.strip():
            matches = index.find(line, near=file)
            if len(matches) == 1:
                images += matches
            else:
                cause = f"could be {some(matches)}" if matches else "is not in the folder"
                source.faults.append(
                    f"{file} line {number}: the image '{line.strip()[:200]}' {cause}. "
                    "Correct or remove the line."
                )
    return images
