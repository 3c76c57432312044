"""Which class each value in a set of masks stands for."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PIL import ImageColor

from lightning_plants.core.errors import comma_list
from lightning_plants.core.samples import IGNORE
from lightning_plants.datamodules.folder import Fault
from lightning_plants.datamodules.formats.class_names import BACKGROUND_NAMES, listed_classes, tidy
from lightning_plants.datamodules.formats.mask_content import MaskContent, Value
from lightning_plants.datamodules.formats.source import Source

_GREY, _WHITE, _VOC_VOID = 0x010101, 0xFFFFFF, 0xE0E0C0
_SPREAD_OUT = 64
_HOW = """Name each with --data.mask_classes, as '{soil: "#000000", crop: "#00ff00"}'."""


class Legend(NamedTuple):
    """The class names, and the label of each mask value or colour."""

    names: list[str]  # the background first
    labels: dict[int, int]
    by_colour: bool


def legend(source: Source, masks: Sequence[MaskContent]) -> Legend:
    """The masks' legend, from the user's option, the export's table, or the values themselves."""
    table = source.options.mask_classes or _exported_table(source)
    result = _from_table(table, masks) if table else _inferred(source, masks)
    if len(result.names) > IGNORE:
        raise Fault(f"The masks hold {len(result.names)} classes; the limit is {IGNORE}. {_HOW}")
    for mask in masks:
        keys = [value.key(result.by_colour) for value in mask.values]
        if unknown := [_key_text(k, result.by_colour) for k in keys if k not in result.labels]:
            source.faults.append(
                f"{mask.file}: the values {comma_list(unknown)} belong to none of the classes "
                f"{comma_list(result.names)}. {_HOW}"
            )
        if any(result.labels.get(key) == IGNORE for key in keys):
            source.warn("Pixels marked void count for no class", mask.file)
    return result


def stated_colours(source: Source) -> list[int]:
    """The classes' colours, as far as the user's option or the export's table states them."""
    table = source.options.mask_classes or _exported_table(source)
    return [_key(name, str(value), by_colour=True) for name, value in table.items()]


def _key_text(key: int, by_colour: bool) -> str:
    return f"#{key:06x}" if by_colour else str(key)


def _exported_table(source: Source) -> dict[str, str | int]:
    """Roboflow's `_classes.csv`, or CVAT's `labelmap.txt`, with the background first."""
    table: dict[str, str | int] = {}
    for file in source.named(".txt", ".csv"):
        if posixpath.basename(file) == "_classes.csv":
            rows = re.findall(r"^\s*(\d+)\s*,(.+)$", source.text(file), re.MULTILINE)
            table |= {tidy(name): int(value) for value, name in rows}
        elif posixpath.basename(file) == "labelmap.txt":
            rows = re.findall(r"^([^#:\n]+):(\d+,\d+,\d+):", source.text(file), re.MULTILINE)
            table |= {tidy(name): f"rgb({colour})" for name, colour in rows}
    return dict(sorted(table.items(), key=lambda item: item[0] not in BACKGROUND_NAMES))


def _key(name: str, value: str, by_colour: bool) -> int:
    if value.isdigit():
        return int(value) * (_GREY if by_colour else 1)
    try:
        red, green, blue = ImageColor.getrgb(value)[:3]
    except ValueError as error:
        raise Fault(f"The mask class '{name}' is '{value}': no colour or number. {_HOW}") from error
    return red << 16 | green << 8 | blue


def _from_table(table: Mapping[str, str | int], masks: Sequence[MaskContent]) -> Legend:
    by_colour = not all(str(value).isdigit() for value in table.values())
    keys = {tidy(name): _key(name, str(value), by_colour) for name, value in table.items()}
    if len(set(keys.values())) < len(table):
        raise Fault(f"Two mask classes share a value or a name. {_HOW}")
    void = keys.pop("ignore", _VOC_VOID if by_colour else IGNORE)
    has_zero = any(value.key(by_colour) == 0 for mask in masks for value in mask.values)
    if has_zero and 0 not in keys.values() and not BACKGROUND_NAMES & keys.keys():
        keys = {"background": 0, **keys}
    labels = {void: IGNORE} | {key: label for label, key in enumerate(keys.values())}
    return Legend(list(keys), labels, by_colour)


def _inferred(source: Source, masks: Sequence[MaskContent]) -> Legend:
    file, names = listed_classes(source) or ("", [])
    values = [value for mask in masks for value in mask.values]
    colours, numbers = {value.colour for value in values}, {value.number for value in values}
    is_two_tone = colours == {0, _WHITE} or (colours <= {0, _WHITE} and len(numbers) < 2)
    if is_two_tone and len(names) <= 2:
        return _two_tone(source, values, names)

    by_colour = not _numbers_agree(values)
    void = _VOC_VOID if by_colour else IGNORE
    keys = sorted({0, *(value.key(by_colour) for value in values)})
    highest = max(key for key in keys if key != void)
    if not by_colour and names and highest < IGNORE:
        names = _with_background(names, highest + 1)
        return Legend(names, {index: index for index in range(len(names))} | {void: IGNORE}, False)
    # Among grey levels that are spread out to be seen, as 0, 128 and 255, white is a class too.
    if by_colour or highest < _SPREAD_OUT:
        keys = [key for key in keys if key != void]
    key_names = [_key_text(key, by_colour) for key in keys]
    if names and (len(keys) != 2 or len(names) > 2):
        raise Fault(f"{file} does not say which class has which of {comma_list(key_names)}. {_HOW}")
    if not names:
        source.warn(
            "Mask classes are named by value; --data.mask_classes names them", comma_list(key_names)
        )
    labels = {void: IGNORE} | {key: label for label, key in enumerate(keys)}
    return Legend(_with_background(names, 2) or ["background", *key_names[1:]], labels, by_colour)


def _numbers_agree(values: Sequence[Value]) -> bool:
    """Whether palette indices stand for the same colours in all masks.

    Tools that shrink PNGs number each file's palette afresh, and then only colours agree.
    """
    if any(value.number is None for value in values):
        return False
    palette = {(v.number, v.colour) for v in values if v.colour not in (-1, v.key(False) * _GREY)}
    return len({n for n, _ in palette}) == len(palette) == len({c for _, c in palette})


def _two_tone(source: Source, values: Sequence[Value], names: list[str]) -> Legend:
    foreground = _WHITE if source.options.mask_foreground == "white" else 0
    covered = sum(value.pixels for value in values if value.colour == foreground)
    share = covered / max(1, sum(value.pixels for value in values))
    if share > 0.5 and foreground == _WHITE:
        source.warn(
            "White is taken for the foreground; if black is, pass --data.mask_foreground black",
            f"{share:.0%} of the masks is white",
        )
    names = _with_background(names, 2) or ["background", "foreground"]
    return Legend(names, {_WHITE - foreground: 0, foreground: 1}, True)


def _with_background(names: list[str], needed: int) -> list[str]:
    """The names, with "background" put first if the list is one short and has left it out."""
    is_short = names and len(names) == needed - 1 and names[0].lower() not in BACKGROUND_NAMES
    return ["background", *names] if is_short else [n for n in names if n != "__ignore__"]
