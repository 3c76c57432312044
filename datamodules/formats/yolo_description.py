"""The files that describe a YOLO folder: `data.yaml` and lists of class names."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_plants.core.errors import comma_list
from lightning_plants.core.system.files import encoding_of
from lightning_plants.datamodules.folder import MAX_YAML_BYTES, Fault, parent, parse_yaml
from lightning_plants.datamodules.formats.class_names import checked_names, listed_classes
from lightning_plants.datamodules.formats.given_splits import listed_images
from lightning_plants.datamodules.formats.layout import fold, split_named
from lightning_plants.datamodules.formats.source import Source


@dataclass
class Description:
    """What a folder declares. `file` is the one that lists the class names."""

    file: str | None = None
    names: list[str] | None = None
    has_keypoints: bool = False


def folder_of(path: Path) -> tuple[Path, str | None]:
    """The folder to read, and the `data.yaml` if that is what was given.

    A YAML file that is kept apart from its images, as Ultralytics allows, says where they are.
    """
    if path.suffix not in (".yaml", ".yml") or not path.is_file():
        return path, None
    raw = path.read_bytes()[:MAX_YAML_BYTES]
    content = parse_yaml(path.name, raw.decode(encoding_of(raw), "replace"))
    keys = content if isinstance(content, dict) else {}
    stated, train = keys.get("path"), keys.get("train")
    # A copied data set still names the original's path, so its own images come first.
    has_images = isinstance(train, str) and (path.parent / train).exists()
    if isinstance(stated, str) and not has_images and (path.parent / stated).is_dir():
        return (path.parent / stated).resolve(), str(path)
    return path.parent, path.name


def describe(source: Source) -> Description:
    """The folder's `data.yaml`, by whatever name, or else its list of classes."""
    file, content = _yaml_of(source) or ("", {})
    if "names" in content:
        names = checked_names(file, _names(source, file, content["names"]))
        description = Description(file, names)
        if str(content.get("nc", len(names))) != str(len(names)):
            source.warn("`nc` is not the number of names, and was passed over", file)
    else:
        description = Description(*listed_classes(source) or ())
    description.has_keypoints = "kpt_shape" in content
    for key, value in content.items():
        split = split_named(key)
        if split and value not in ("", "null", "~", "None"):
            images = source.declared.setdefault(split, [])
            for entry in value if isinstance(value, list) else [value]:
                images += _images_at(source, file, content.get("path", ""), split, entry)
    return description


def _yaml_of(source: Source) -> tuple[str, dict[str, Any]] | None:
    chosen = source.description
    files = [chosen] if chosen else source.named(".yaml", ".yml")
    usual = [file for file in files if posixpath.basename(file).startswith(("data.", "dataset."))]
    depth = min((file.count("/") for file in usual or files), default=0)
    files = [file for file in usual or files if file.count("/") == depth]
    contents = {file: source.yaml(file) for file in files}
    described = [
        (file, content)
        for file, content in contents.items()
        if isinstance(content, dict) and ("names" in content or "nc" in content or usual or chosen)
    ]
    if len(described) > 1:
        listed = comma_list(file for file, _ in described)
        raise Fault(f"{listed} each describe a data set. Give one of them as --data.root.")
    if not described and (usual or chosen):
        raise Fault(f"{files[0]}: expected lines such as `names: [apple, pear]`.")
    return described[0] if described else None


def _names(source: Source, file: str, names: Any) -> Any:
    if isinstance(names, str):
        listed = posixpath.normpath(posixpath.join(parent(file), names))
        return source.text(listed).split("\n") if listed in source.files else names.split(",")
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise Fault(f"{file}: the numbers under `names` must count from 0, with no gaps.")
        return [names[str(index)] for index in range(len(names))]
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
                return listed_images(source, tail, source.index)
            prefix = fold(f"{tail}/".lstrip("/"))
            if images := [name for name in source.photos if fold(name).startswith(prefix)]:
                return images
    source.warn("Splits that hold no images were passed over", f"`{split}: {entry}` in {file}")
    return []
