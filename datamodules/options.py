"""What a user can say about a folder. Each is `--data.<name>` on the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.labels import LabelKind
from lightning_plants.core.task import task_named
from lightning_plants.core.value_range import checked_range

BOX_LAYOUTS = ("xyxy", "xywh", "cxcywh")


@dataclass(frozen=True)
class Options:
    """How a folder is read. The lines below are the options' help on the command line too.

    Attributes:
        format: the label format, where the folder holds several
        group_by: a regex whose match in an image's path names its group
        split_file: a YAML or JSON file that lists each split's images
        split_shares: train, val and test shares of a made split
        split_seed: the seed of a made split
        class_column: the column or field that holds the class or the number
        layer: the vector file of the labels, where there are several
        labelled_area: a vector file with polygons of the ground that is labelled
        box_layout: xyxy, xywh or cxcywh, for a table that holds each box in one cell
        masks: the folder or the ending of the mask images, where there are several
        mask_classes: each class's mask colour or value
        mask_foreground: white or black, in black-and-white masks
        black_outside: a format whose outlines are kept; the rest is painted black
        value_range: white, or [black, white], in images of more than 8 bits
    """

    task: str | None = None
    format: str | None = None
    group_by: str | None = None
    split_file: str | None = None
    split_shares: list[float] | None = None
    split_seed: int = 0
    class_column: str | None = None
    box_layout: str | None = None
    masks: str | None = None
    mask_classes: dict[str, str | int] | None = None
    mask_foreground: str = "white"
    black_outside: str | None = None
    value_range: float | list[float] | None = None
    layer: str | None = None
    labelled_area: str | None = None

    def __post_init__(self) -> None:
        if self.task:
            task_named(self.task)
        if self.mask_foreground not in ("white", "black"):
            raise unknown_name("--data.mask_foreground", self.mask_foreground, ("white", "black"))
        if self.box_layout not in (None, *BOX_LAYOUTS):
            raise unknown_name("--data.box_layout", str(self.box_layout), BOX_LAYOUTS)
        checked_range(self.value_range, "--data.value_range")
        seed, shares = self.split_seed, self.split_shares
        require(type(seed) is int and seed >= 0, f"--data.split_seed is {seed}. Give 0 or more.")
        require(
            shares is None or (_are_numbers(shares, 3) and min(shares[:2]) > 0 and shares[2] >= 0),
            f"--data.split_shares is {shares}. Give train, val and test, as [70, 15, 15].",
        )
        require(
            isinstance(self.mask_classes, dict | None),
            "--data.mask_classes must map names to values, as '{soil: 0, leaf: \"#00ff00\"}'.",
        )

    @property
    def labels(self) -> LabelKind | None:
        """What the task reads, if one is named."""
        return task_named(self.task).labels if self.task else None


DATA_OPTIONS = [option.name for option in fields(Options) if option.name != "task"]


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The data options among a caller's keyword arguments that are set. Others are refused."""
    for name in options.keys() - DATA_OPTIONS:
        raise unknown_name("option", name, DATA_OPTIONS)
    return {name: value for name, value in options.items() if value is not None}


def _are_numbers(values: Any, count: int) -> bool:
    is_list = isinstance(values, list | tuple) and len(values) == count
    return is_list and all(isinstance(value, int | float) for value in values)


def checked_area_limits(limits: Any) -> list[float] | None:
    require(
        limits is None or (_are_numbers(limits, 2) and 0 < limits[0] < limits[1]),
        f"--data.area_limits is {limits}. Give two rising areas, as [1024, 9216].",
    )
    return limits
