"""A backbone, a neck and a head as one plain module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn

from lightning_plants.core.errors import UserError, require
from lightning_plants.core.labels import BOXES
from lightning_plants.core.lineage import Lineage
from lightning_plants.core.losses import LossTerms, divided
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.protocols import (
    Backbone,
    DropsUnusedStages,
    HasAttentionWindow,
    HasPooledWidth,
    Head,
    MayMirror,
    Neck,
    SplitsLastStage,
    StatesNeeds,
    StatesNormalisation,
)
from lightning_plants.core.registry import BACKBONES, HEADS, NECKS
from lightning_plants.core.structures import (
    Features,
    FeatureSpec,
    Needs,
    Outputs,
    Targets,
    by_image,
)
from lightning_plants.core.task import Task, task_named, tasks_reading
from lightning_plants.heads.simple_pyramid import SimplePyramid
from lightning_plants.models.bands import widen
from lightning_plants.models.novelty import Novelty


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
    feeds_neck: bool = False,
    **options: Any,
) -> Any:
    """Build a backbone by name.

    Args:
        name: A registered name, `timm/<name>` or `module:factory`.
        image_size: The size that it will mostly see.
        strides: The levels that are needed, so that no others are built; None for all, and an
            empty tuple where only the pooled features are read.
        pretrained: Whether to load its published weights, or a folder that holds weights.
        feeds_neck: Whether a neck reads its maps, for which a Swin normalises each of them.
        options: Arguments of its factory.
    """
    backbone = BACKBONES.create(
        name,
        options,
        image_size=image_size,
        strides=strides,
        pretrained=pretrained,
        feeds_neck=feeds_neck,
    )
    _require_contract(backbone, Backbone, f"The backbone '{name}'")
    return backbone


def _require_contract(part: object, protocol: type, title: str) -> None:
    members = [name for name in vars(protocol) if not name.startswith("_")]
    for name in () if isinstance(part, protocol) else members:
        require(hasattr(part, name), f"{title} does not state `{name}`. See docs/extending.md.")


def task_of(head: Any) -> Task:
    """The task that a head or its factory states; finding boxes if it states none."""
    return task_named(getattr(head, "task", None) or tasks_reading(BOXES)[0])


def needs_of(head: Any, name: str, options: Mapping[str, Any]) -> Needs:
    """What a head's factory asks for, with these options."""
    if isinstance(head, StatesNeeds):
        return head.needs(options)
    require(
        hasattr(head, "strides"),
        f"The head '{name}' does not state the `strides` that it needs. "
        "Add them: see docs/extending.md.",
    )
    return Needs(tuple(options.get("strides", head.strides)), getattr(head, "default_neck", None))


def _backbone_for(
    needs: Needs, parts: Architecture, size: int, pretrained: bool | str, feeds_neck: bool
) -> tuple[Any, tuple[nn.Module, int] | None]:
    """The backbone and, for a C4 head, its last stage with that stage's width."""
    splits, strides = needs.takes_last_stage, needs.strides
    cannot_split = (
        f"The C4 head runs the backbone's last stage on each region, and '{parts.backbone}' "
        "cannot be split. Use --model.backbone resnet50, resnet_light or resnet_light_sam; or "
        "--model.head_options.c4 false for an FPN."
    )
    require(not (splits and "/" in parts.backbone), cannot_split)  # before any download
    backbone = create_backbone(
        parts.backbone,
        image_size=size,
        strides=(*strides, 2 * strides[-1]) if splits else strides,
        pretrained=pretrained,
        feeds_neck=feeds_neck,
        **parts.backbone_options,
    )
    require(not splits or isinstance(backbone, SplitsLastStage), cannot_split)
    if needs.drops_unused_stages and isinstance(backbone, DropsUnusedStages):
        backbone.drop_unused_stages()
    return backbone, backbone.split_last_stage() if splits else None


class Encoder(nn.Module):
    """Images to the features that a head reads: backbone, pyramid where needed, and neck."""

    def __init__(
        self,
        backbone: Any,
        needs: Needs,
        neck: str | None,
        options: dict[str, Any],
        channels: int = 3,
    ) -> None:
        super().__init__()
        self.backbone, self.channels, strides = backbone, channels, needs.strides
        specs = [FeatureSpec(*spec) for spec in backbone.feature_specs]
        level_of = {spec.stride: level for level, spec in enumerate(specs)}
        self.levels: list[int] = []
        self.pyramid: SimplePyramid | None = None
        if not strides:  # the head reads the pooled features
            width = backbone.pooled_width if isinstance(backbone, HasPooledWidth) else specs[-1][0]
            specs = [specs[-1]._replace(channels=width)]
        elif level_of.keys() >= set(strides):
            self.levels = [level_of[stride] for stride in strides]
            specs = [specs[level] for level in self.levels]
        else:
            each = needs.pyramid_width and options.get("width", needs.pyramid_width)
            widths = options.get("widths") or (each and [each] * len(strides))
            self.pyramid = SimplePyramid(specs[-1], strides, widths or None)
            specs = list(self.pyramid.feature_specs)
        self.neck = NECKS.create(neck, options, feature_specs=specs) if neck else None
        if self.neck is not None:
            _require_contract(self.neck, Neck, f"The neck '{neck}'")
        self.feature_specs = tuple(specs if self.neck is None else self.neck.feature_specs)
        # Levels must halve exactly to be mixed. A C4 head's one map may round up.
        alone = needs.takes_last_stage
        self.size_multiple = max([backbone.size_multiple, *(() if alone else strides)])

    def forward(self, images: Tensor) -> Features:
        if images.ndim == 2:  # the pooled features of a frozen backbone, computed once
            return Features((), images, (0, 0))
        if (
            images.shape[1] != self.channels and self.neck is not None
        ):  # likewise, a frozen encoder's map
            (_, stride), (rows, columns) = self.feature_specs[0], images.shape[2:]
            return Features((images,), images.mean((2, 3)), (rows * stride, columns * stride))
        features = self.before_neck(images)
        if self.neck is None:
            return features
        return features._replace(maps=tuple(self.neck(features.maps)))

    def before_neck(self, images: Tensor) -> Features:
        """The features, with the maps that the neck reads."""
        features: Features = self.backbone(images)
        if self.levels or self.pyramid is not None:
            self._check(features, images)
        if self.pyramid is None:
            maps = tuple(features.maps[level] for level in self.levels)
        else:
            # A transformer's map is channels last whatever it was given. Follow the images.
            last = features.maps[-1]
            maps = self.pyramid(last.contiguous() if images.is_contiguous() else last)
        return features._replace(maps=maps, images=images)

    def _check(self, features: Features, images: Tensor) -> None:
        """Refuse maps unlike the stated ones. A wrong stride would train on shifted boxes."""
        height, width = images.shape[2:]
        stated = [(c, -(-height // s), -(-width // s)) for c, s in self.backbone.feature_specs]
        actual = [tuple(level.shape[1:]) for level in getattr(features, "maps", ())]
        if actual != stated:
            raise UserError(
                f"{type(self.backbone).__name__} must return `Features` whose maps match its "
                f"`feature_specs`: {stated} for a {width}x{height} image, not {actual}."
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
        needs = needs_of(head, architecture.head, architecture.head_options)
        strides, neck = needs.strides, architecture.neck or needs.default_neck
        if neck:
            NECKS.find(neck)  # a misspelt name should not wait for a download
            require(
                bool(strides) and not needs.takes_last_stage,
                f"The head '{architecture.head}' reads the backbone itself, so it takes no neck. "
                "Leave out --model.neck.",
            )
        size = preprocessing.image_size
        backbone, last_stage = _backbone_for(needs, architecture, size, pretrained, bool(neck))
        if pretrained and isinstance(backbone, StatesNormalisation):
            mean, std = backbone.normalisation
            preprocessing = replace(preprocessing, mean=tuple(mean), std=tuple(std))
        if (channels := preprocessing.channels) > 3:
            widen(backbone, channels, architecture.backbone)
        self.encoder = Encoder(backbone, needs, neck, architecture.neck_options, channels)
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
            last_stage=last_stage,
            window=backbone.window if isinstance(backbone, HasAttentionWindow) else None,
        )
        if self.heads is HEADS:
            _require_contract(self.head, Head, f"The head '{architecture.head}'")
        self.architecture = replace(
            architecture,
            backbone=BACKBONES.portable_name(architecture.backbone),
            neck=NECKS.portable_name(neck) if neck else None,
            head=self.heads.portable_name(architecture.head),
        )
        self._mirrors = isinstance(self.head, MayMirror) and self.head.mirrors
        self.task = task_of(head)
        self.class_names = list(class_names)
        self.preprocessing = preprocessing
        self.threshold = threshold
        self.calibration: dict[str, Any] = {}  # what else was fitted on held-out images
        self.lineage = Lineage()
        self.sizes: dict[str, int] = {}  # in pixels, of its training `photo`s and `object`s
        self.novelty: Novelty | None = None

    def loss_terms(self, images: Tensor, targets: Targets) -> LossTerms:
        """The losses as the head gives them."""
        return self.head.loss(self.encoder(images), targets)

    def loss(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Named, weighted losses of normalised (B, 3, H, W) images."""
        return divided(self.loss_terms(images, targets))

    def predict(self, images: Tensor, threshold: float = 0.001) -> list[Any]:
        """What the head finds in each of the normalised (B, 3, H, W) images, in their pixels."""
        return self._found(images, self.encoder(images), threshold)

    def outputs(self, images: Tensor, features: Features, threshold: float | Tensor) -> Outputs:
        """The whole batch's predictions as tensors, given the images' features."""
        if self._mirrors:
            return self.head.outputs_with_mirror(features, self.encoder(images.flip(3)), threshold)
        return self.head.outputs(features, threshold)

    def _found(self, images: Tensor, features: Features, threshold: float) -> list[Any]:
        if self._mirrors:
            return by_image(self.outputs(images, features, threshold), len(images))
        return self.head.predict(features, threshold)

    def predict_with_unknown(
        self, images: Tensor, threshold: float
    ) -> tuple[list[Any], list[bool]]:
        """Predictions, and whether each image is unlike all that the model was trained on."""
        if self.novelty is None:
            return self.predict(images, threshold), [False] * len(images)
        features = self.encoder(images)
        return self._found(images, features, threshold), self.novelty(features.pooled).tolist()

    def predict_with_losses(
        self, images: Tensor, targets: Targets, threshold: float
    ) -> tuple[list[Any], dict[str, Tensor]]:
        """Predictions and losses, from one pass through the encoder."""
        features = self.encoder(images)
        return self._found(images, features, threshold), divided(self.head.loss(features, targets))
