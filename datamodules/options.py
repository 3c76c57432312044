"""What a user can say about a folder. Each is `--data.<name>` on the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.labels import LabelKind
from lightning_plants.core.task import task_named


@dataclass(frozen=True)
class Options:
    task: str | None = None
    format: str | None = field(
        default=None, metadata={"about": "the label format, where the folder holds several"}
    )
    group_by: str | None = field(
        default=None, metadata={"about": "a regex whose match in an image's path names its group"}
    )
    split_file: str | None = field(
        default=None, metadata={"about": "a YAML or JSON file that lists each split's images"}
    )
    split_shares: list[float] | None = field(
        default=None, metadata={"about": "train, val and test shares of a made split"}
    )
    split_seed: int = field(default=0, metadata={"about": "the seed of a made split"})
    class_column: str | None = field(
        default=None, metadata={"about": "the table's column that holds the class or the number"}
    )
    masks: str | None = field(
        default=None, metadata={"about": "the folder of mask images, where there are several"}
    )
    mask_classes: dict[str, str | int] | None = field(
        default=None, metadata={"about": "each class's mask colour or value"}
    )
    mask_foreground: str = field(
        default="white", metadata={"about": "white or black, in black-and-white masks"}
    )
    black_outside: str | None = field(
        default=None,
        metadata={"about": "a format whose outlines are kept; the rest is painted black"},
    )

    def __post_init__(self) -> None:
        if self.task:
            task_named(self.task)
        if self.mask_foreground not in ("white", "black"):
            raise unknown_name("--data.mask_foreground", self.mask_foreground, ("white", "black"))
        seed, shares = self.split_seed, self.split_shares
        require(type(seed) is int and seed >= 0, f"--data.split_seed is {seed}. Give 0 or more.")
        require(
            shares is None
            or (
                isinstance(shares, list | tuple)
                and len(shares) == 3
                and all(isinstance(share, int | float) and share >= 0 for share in shares)
                and min(shares[:2]) > 0
            ),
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


DATA_OPTIONS = {option.name: option for option in fields(Options) if option.metadata}


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The data options among a caller's keyword arguments that are set. Others are refused."""
    for name in options.keys() - DATA_OPTIONS.keys():
        raise unknown_name("option", name, DATA_OPTIONS)
    return {name: value for name, value in options.items() if value is not None}


def checked_area_limits(limits: Any) -> list[float] | None:
    is_pair = (
        isinstance(limits, list | tuple) and [type(x) in (int, float) for x in limits] == [True] * 2
    )
    require(
        limits is None or (is_pair and 0 < limits[0] < limits[1]),
        f"--data.area_limits is {limits}. Give two rising areas, as [1024, 9216].",
    )
    return limits
