"""A backbone, a neck and a head as one plain module."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.losses import LossTerms, divided
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.registry import BACKBONES, HEADS, NECKS
from lightning_plants.core.structures import Features, FeatureSpec, Targets
from lightning_plants.heads.simple_pyramid import SimplePyramid


@dataclass(frozen=True)
class Architecture:
    """The registry names and options of a model's parts. No neck means the head's default."""

    backbone: str
    head: str
    neck: str | None = None
    backbone_options: dict[str, Any] = field(default_factory=dict)
    neck_options: dict[str, Any] = field(default_factory=dict)
    head_options: dict[str, Any] = field(default_factory=dict)


def create_backbone(
    name: str,
    *,
    image_size: int = 224,
    strides: Sequence[int] | None = None,
    pretrained: bool | str = False,
    **options: Any,
) -> Any:
    """Build a backbone by name.

    Args:
        name: A registered name, `timm/<name>` or `module:factory`.
        image_size: The size that it will mostly see.
        strides: The levels that are needed, so that no others are built; None for all, and an
            empty tuple where only the pooled features are read.
        pretrained: Whether to load its published weights, or a folder that holds weights.
        options: Arguments of its factory.
    """
    backbone = BACKBONES.create(
        name, options, image_size=image_size, strides=strides, pretrained=pretrained
    )
    for attribute in ("feature_specs", "size_multiple"):
        if not hasattr(backbone, attribute):
            raise UserError(
                f"The backbone '{name}' does not state `{attribute}`. See docs/extending.md."
            )
    return backbone


def task_of(head: Any) -> str:
    """What a head or its factory is for: detect, classify, segment, semantic or pretrain."""
    return getattr(head, "task", "detect")


class Encoder(nn.Module):
    """Images to the features that a head reads: backbone, pyramid where needed, and neck."""

    def __init__(
        self, backbone: Any, strides: Sequence[int], neck: str | None, options: dict[str, Any]
    ) -> None:
        super().__init__()
        self.backbone = backbone
        specs = [FeatureSpec(*spec) for spec in backbone.feature_specs]
        level_of = {spec.stride: level for level, spec in enumerate(specs)}
        self.pyramid: SimplePyramid | None = None
        if not strides:  # the head reads the pooled features
            self.levels: list[int] = []
            specs = [specs[-1]._replace(channels=getattr(backbone, "pooled_width", specs[-1][0]))]
        elif level_of.keys() >= set(strides):
            self.levels = [level_of[stride] for stride in strides]
            specs = [specs[level] for level in self.levels]
        else:
            self.pyramid = SimplePyramid(specs[-1], strides, options.get("widths"))
            specs = list(self.pyramid.feature_specs)
        self.neck = NECKS.create(neck, options, feature_specs=specs) if neck else None
        self.feature_specs = tuple(specs if self.neck is None else self.neck.feature_specs)
        self.size_multiple = max([backbone.size_multiple, *strides])

    def forward(self, images: Tensor) -> Features:
        features: Features = self.backbone(images)
        if self.levels or self.pyramid is not None:
            self._check(features, images)
        if self.pyramid is None:
            maps = tuple(features.maps[level] for level in self.levels)
        else:
            # A transformer's map is channels last whatever it was given. Follow the images.
            last = features.maps[-1]
            maps = self.pyramid(last.contiguous() if images.is_contiguous() else last)
        return features._replace(maps=maps if self.neck is None else tuple(self.neck(maps)))

    def _check(self, features: Features, images: Tensor) -> None:
        """A wrong stride in a user's backbone would otherwise train quietly on shifted boxes."""
        height, width = images.shape[2:]
        stated = [(c, height // s, width // s) for c, s in self.backbone.feature_specs]
        given = [tuple(level.shape[1:]) for level in getattr(features, "maps", ())]
        if given != stated:
            raise UserError(
                f"{type(self.backbone).__name__} must return `Features` whose maps match its "
                f"`feature_specs`: {stated} for a {width}x{height} image, not {given}."
            )


class Model(nn.Module):
    """Everything that a model file holds.

    Args:
        architecture: The parts.
        class_names: One name for each label.
        preprocessing: How photos become this model's input.
        pretrained: As for `create_backbone`.
        threshold: The score from which a detection counts, unless the caller gives one.
    """

    heads = HEADS

    def __init__(
        self,
        architecture: Architecture,
        class_names: Sequence[str],
        preprocessing: Preprocessing,
        pretrained: bool | str = False,
        threshold: float = 0.25,
    ) -> None:
        super().__init__()
        head = self.heads.find(architecture.head)
        if not hasattr(head, "strides"):
            raise UserError(
                f"The head '{architecture.head}' does not state the `strides` that it needs. "
                "Add them: see docs/extending.md."
            )
        strides = tuple(architecture.head_options.get("strides", head.strides))
        neck = architecture.neck or getattr(head, "default_neck", None)
        if neck:
            NECKS.find(neck)  # a misspelt name should not wait for a download
            require(
                bool(strides),
                f"The head '{architecture.head}' reads no maps, so it takes no neck. "
                "Leave out --model.neck.",
            )
        size = preprocessing.image_size
        backbone = create_backbone(
            architecture.backbone,
            image_size=size,
            strides=strides,
            pretrained=pretrained,
            **architecture.backbone_options,
        )
        self.encoder = Encoder(backbone, strides, neck, architecture.neck_options)
        if size % (multiple := self.encoder.size_multiple):
            below = max(size // multiple, 1) * multiple
            raise UserError(
                f"'{architecture.backbone}' needs an image size that is a multiple of {multiple}, "
                f"not {size}. Use --data.image_size {below} or {below + multiple}."
            )
        self.head = self.heads.create(
            architecture.head,
            architecture.head_options,
            feature_specs=self.encoder.feature_specs,
            num_classes=len(class_names),
        )
        self.architecture = replace(
            architecture,
            backbone=BACKBONES.portable_name(architecture.backbone),
            neck=NECKS.portable_name(neck) if neck else None,
            head=self.heads.portable_name(architecture.head),
        )
        self.task = task_of(head)
        self.class_names = list(class_names)
        self.preprocessing = preprocessing
        self.threshold = threshold

    def loss_terms(self, images: Tensor, targets: Targets) -> LossTerms:
        """The losses as the head gives them."""
        return self.head.loss(self.encoder(images), targets)

    def loss(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Named, weighted losses of normalised (B, 3, H, W) images."""
        return divided(self.loss_terms(images, targets))

    def predict(self, images: Tensor, threshold: float = 0.001) -> list[Any]:
        """What the head finds in each of the normalised (B, 3, H, W) images, in their pixels."""
        return self.head.predict(self.encoder(images), threshold)
