"""Which class each value in a set of masks stands for."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PIL import ImageColor

from lightning_plants.core.errors import some
from lightning_plants.core.images import Size
from lightning_plants.core.samples import IGNORE
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats.class_names import (
    BACKGROUND_NAMES,
    listed_classes,
    tidy,
)
from lightning_plants.datamodules.formats.source import Source

_WHITE, _VOC_VOID = 0xFFFFFF, 0xE0E0C0
_HOW = """Name each with --data.mask_classes, as '{soil: "#000000", crop: "#00ff00"}'."""


class Value(NamedTuple):
    """One value of one mask."""

    number: int | None  # its palette index or grey level
    colour: int  # 0xRRGGBB, or -1 in a mask of more than 8 bits
    pixels: int
    box: list[float]

    def key(self, by_colour: bool) -> int:
        return self.colour if by_colour or self.number is None else self.number


class MaskContent(NamedTuple):
    file: str
    size: Size
    values: list[Value]


class Legend(NamedTuple):
    names: list[str]  # the background first
    labels: dict[int, int]
    by_colour: bool


def legend(source: Source, masks: Sequence[MaskContent]) -> Legend:
    """From the user's option, the export's own table, or the values themselves."""
    given = source.options.mask_classes or _exported_table(source)
    found = _given(given, masks) if given else _inferred(source, masks)
    if len(found.names) > IGNORE:
        raise Fault(f"The masks hold {len(found.names)} classes; the limit is {IGNORE}. {_HOW}")
    for mask in masks:
        keys = [value.key(found.by_colour) for value in mask.values]
        if strange := [_shown(key, found.by_colour) for key in keys if key not in found.labels]:
            source.faults.append(
                f"{mask.file}: the values {some(strange)} belong to none of the classes "
                f"{some(found.names)}. {_HOW}"
            )
        if any(found.labels.get(key) == IGNORE for key in keys):
            source.warn("Pixels marked void count for no class", mask.file)
    return found


def _shown(key: int, by_colour: bool) -> str:
    return f"#{key:06x}" if by_colour else str(key)


def _exported_table(source: Source) -> dict[str, str | int]:
    """CVAT's `labelmap.txt`, or Roboflow's `_classes.csv`."""
    table: dict[str, str | int] = {}
    for file in source.named(".txt", ".csv"):
        kind = posixpath.basename(file)
        for line in (
            source.text(file).splitlines() if kind in ("labelmap.txt", "_classes.csv") else ()
        ):
            first, _, rest = line.partition(":" if kind == "labelmap.txt" else ",")
            if kind == "_classes.csv" and first.strip().isdigit():
                table[rest] = int(first)
            elif kind == "labelmap.txt" and not line.startswith("#") and rest.partition(":")[0]:
                table[first] = f"rgb({rest.partition(':')[0]})"
    return dict(sorted(table.items(), key=lambda item: tidy(item[0]) not in BACKGROUND_NAMES))


def _given(given: Mapping[str, str | int], masks: Sequence[MaskContent]) -> Legend:
    by_colour = not all(str(value).isdigit() for value in given.values())
    keys = {}
    for name, value in given.items():
        try:
            red, green, blue = (
                [int(value)] * 3 if str(value).isdigit() else ImageColor.getrgb(str(value))[:3]
            )
        except ValueError as error:
            raise Fault(
                f"The mask class '{name}' is '{value}': no colour or number. {_HOW}"
            ) from error
        keys[tidy(name)] = red << 16 | green << 8 | blue if by_colour else red
    if len(set(keys.values())) < len(given):
        raise Fault(f"Two mask classes share a value or a name. {_HOW}")
    void = keys.pop("ignore", _VOC_VOID if by_colour else IGNORE)
    has_zero = any(value.key(by_colour) == 0 for mask in masks for value in mask.values)
    if has_zero and 0 not in keys.values() and not BACKGROUND_NAMES & keys.keys():
        keys = {"background": 0, **keys}
    labels = {void: IGNORE} | {key: label for label, key in enumerate(keys.values())}
    return Legend(list(keys), labels, by_colour)


def _inferred(source: Source, masks: Sequence[MaskContent]) -> Legend:
    listed = listed_classes(source)
    names = listed[1] if listed else []
    values = [value for mask in masks for value in mask.values]
    pairs = {(value.number, value.colour) for value in values}
    colours, numbers = {colour for _, colour in pairs}, {number for number, _ in pairs}
    # Tools that shrink PNGs number each file's palette afresh, and then only the colours agree.
    is_indexed = None not in numbers and len(numbers) == len(pairs) >= len(colours)
    is_two_tone = colours == {0, _WHITE} or (colours <= {0, _WHITE} and len(numbers) < 2)
    if is_two_tone and len(names) <= 2:
        return _two_tone(source, values, names)
    if numbers == {0, 65535}:
        return Legend(
            _with_background(names, 2) or ["background", "foreground"], {0: 0, 65535: 1}, False
        )
    indices = sorted({n for n in numbers if n is not None} - {IGNORE} | {0})
    if is_indexed and names:
        names = _with_background(names, indices[-1] + 1)
        return Legend(names, {**{i: i for i in range(len(names))}, IGNORE: IGNORE}, False)
    if is_indexed and indices[-1] < 64:
        labels = {index: label for label, index in enumerate(indices)}
        return Legend(["background", *map(str, indices[1:])], {**labels, IGNORE: IGNORE}, False)
    by_colour = not is_indexed
    keys = sorted({value.key(by_colour) for value in values} - {_VOC_VOID} | {0})
    shown = [_shown(key, by_colour) for key in keys]
    if listed and not len(keys) == 2 >= len(names):
        raise Fault(f"{listed[0]} does not say which class has which of {some(shown)}. {_HOW}")
    if not listed:
        source.warn("Mask classes are named by value; --data.mask_classes names them", some(shown))
    labels = {_VOC_VOID: IGNORE} | {key: label for label, key in enumerate(keys)}
    return Legend(_with_background(names, 2) or ["background", *shown[1:]], labels, by_colour)


def _two_tone(source: Source, values: Sequence[Value], names: list[str]) -> Legend:
    front = _WHITE if source.options.mask_foreground == "white" else 0
    share = sum(v.pixels for v in values if v.colour == front) / max(
        1, sum(v.pixels for v in values)
    )
    if share > 0.5 and front == _WHITE:
        source.warn(
            "White is taken for the foreground; if black is, pass --data.mask_foreground black",
            f"{share:.0%} of the masks is white",
        )
    names = _with_background(names, 2) or ["background", "foreground"]
    return Legend(names, {_WHITE - front: 0, front: 1}, True)


def _with_background(names: list[str], needed: int) -> list[str]:
    """A list that is one short has left the background out."""
    is_short = names and len(names) == needed - 1 and names[0].lower() not in BACKGROUND_NAMES
    return ["background", *names] if is_short else [n for n in names if n != "__ignore__"]
