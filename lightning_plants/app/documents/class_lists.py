"""The files that name a folder's classes: a list with one a line, or a `data.yaml`."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

import yaml

from lightning_plants.app.documents.base import line_end
from lightning_plants.core.errors import UserError
from lightning_plants.datamodules.formats.class_names import tidy
from lightning_plants.datamodules.formats.source import Source


def _is_yaml(file: str) -> bool:
    return file.lower().endswith((".yaml", ".yml"))


def names_file(file: str, source: Source) -> str:
    """The file that lists the names, which a `data.yaml` may leave to another."""
    names = source.yaml(file)["names"] if _is_yaml(file) else None
    other = posixpath.normpath(posixpath.join(posixpath.dirname(file), str(names)))
    return other if other in source.files else file


def names_in(content: bytes | None) -> list[str]:
    """The names in a list with one a line."""
    return list(map(tidy, (content or b"").decode("utf-8-sig").rstrip().splitlines()))


def with_names(file: str, content: bytes | None, names: Sequence[str]) -> bytes:
    """The file with these names. A `data.yaml` can lose only its last, and keeps all else."""
    end = line_end(content)
    if not _is_yaml(file):
        is_same = content is not None and names_in(content) == names
        return content or b"" if is_same else end.join([*names, ""]).encode()
    text = (content or b"").decode("utf-8-sig")
    root: Any = yaml.compose(text, yaml.BaseLoader)
    nodes = {key.value: value for key, value in root.value}
    if isinstance(node := nodes["names"], yaml.ScalarNode):
        raise UserError(
            f"{file}: write `names` as a list, as [apple, pear], to change its classes."
        )
    is_mapping = isinstance(node, yaml.MappingNode)
    written = node.value if is_mapping else [(item, item) for item in node.value]
    items = sorted(written, key=lambda item: int(item[0].value)) if is_mapping else written
    quoted = [json.dumps(name, ensure_ascii=False) for name in names]
    edits = [
        (value.start_mark.index, value.end_mark.index, new)
        for (_, value), name, new in zip(items, names, quoted, strict=False)
        if tidy(value.value) != name
    ]
    edits += [_removal(text, written, item, node.flow_style) for item in items[len(names) :]]
    (first, last), lead = written[-1], ", "
    at = last.end_mark.index
    if not node.flow_style:
        lead = end + text[first.start_mark.index - first.start_mark.column : first.start_mark.index]
        at = _end_of_line(text, at)
    added = (f"{lead}{f'{n}: ' * is_mapping}{quoted[n]}" for n in range(len(items), len(names)))
    edits.append((at, at, "".join(added)))
    if count := nodes.get("nc"):
        edits.append((count.start_mark.index, count.end_mark.index, str(len(names))))
    for low, high, new in sorted(edits, reverse=True):
        text = text[:low] + new + text[high:]
    return text.encode()


def _end_of_line(text: str, at: int) -> int:
    return at + len(re.split(r"[\r\n]", text[at:], maxsplit=1)[0])


def _removal(text: str, written: list[Any], item: Any, is_flow: bool) -> tuple[int, int, str]:
    """The span of one item, with its comma or its line."""
    start, stop = item[0].start_mark, item[1].end_mark.index
    if not is_flow:
        return len(text[: start.index - start.column].rstrip("\r\n")), _end_of_line(text, stop), ""
    if place := written.index(item):
        return written[place - 1][1].end_mark.index, stop, ""
    return start.index, written[1][0].start_mark.index, ""
