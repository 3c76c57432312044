"""The contracts of backbones, necks and heads, and a protocol for each optional ability.

A part need not inherit from any of them. docs/extending.md describes each.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from torch import Tensor, nn

from lightning_plants.core.losses import LossTerms
from lightning_plants.core.structures import Features, FeatureSpec, Needs, Outputs, Targets


@runtime_checkable
class Backbone(Protocol):
    """Turns normalised (B, 3, H, W) images into feature maps and pooled features."""

    @property
    def feature_specs(self) -> Sequence[FeatureSpec]:
        """Its maps, fine to coarse."""

    @property
    def size_multiple(self) -> int:
        """What the images' height and width must be a multiple of."""

    def forward(self, images: Tensor) -> Features: ...


@runtime_checkable
class Neck(Protocol):
    """Turns a backbone's maps into those that a head reads."""

    @property
    def feature_specs(self) -> Sequence[FeatureSpec]:
        """The maps that it gives."""

    def forward(self, maps: Sequence[Tensor]) -> Sequence[Tensor]: ...


@runtime_checkable
class Head(Protocol):
    """Turns features into losses and predictions."""

    def loss(self, features: Features, targets: Targets) -> LossTerms: ...

    def predict(self, features: Features, threshold: float) -> list[Any]: ...


# Optional abilities of a backbone.


@runtime_checkable
class HasLayers(Protocol):
    """Gives its parameters by depth, for layer-wise learning rates."""

    def layers(self) -> list[list[nn.Parameter]]: ...


@runtime_checkable
class HasPooledWidth(Protocol):
    """Has pooled features that are not as wide as its last map."""

    pooled_width: int


@runtime_checkable
class StatesNormalisation(Protocol):
    """Gives the channels' means and deviations that its published weights were trained with."""

    normalisation: tuple[Sequence[float], Sequence[float]]


@runtime_checkable
class HasFixedSize(Protocol):
    """If true, takes only the image size that it was built for."""

    fixed_size: bool


@runtime_checkable
class HasAttentionWindow(Protocol):
    """Attends within windows of this many cells, which a U-Net's decoder then does too."""

    window: int


@runtime_checkable
class EncodesVisible(Protocol):
    """Encodes the class token and some patches alone, for MAE pretraining."""

    def encode_visible(self, images: Tensor, visible: Tensor) -> Tensor: ...


@runtime_checkable
class HasWeightsFolder(Protocol):
    """Names the folder of its published MAE weights, which holds the decoder's too."""

    weights_folder: Path | None


@runtime_checkable
class SplitsLastStage(Protocol):
    """Stops before its last stage, and hands that stage and its width to a C4 head."""

    def split_last_stage(self) -> tuple[nn.Module, int]: ...


@runtime_checkable
class DropsUnusedStages(Protocol):
    """Removes the stages after its last map, which would run for nothing and get no gradients."""

    def drop_unused_stages(self) -> None: ...


@runtime_checkable
class AdaptsWeights(Protocol):
    """Fits weights from a run at another image size, such as position tables, to its own."""

    def adapt_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]: ...


@runtime_checkable
class MayBeRandom(Protocol):
    """A backbone's layer that, if true, published weights left random. Freezing stops there."""

    is_random: bool


# An optional ability of a neck.


@runtime_checkable
class FitsToCells(Protocol):
    """Takes (N, C) cells of each map that it reads, before training."""

    def fit_to_cells(self, cells: Sequence[Tensor]) -> None: ...


# Optional abilities of a head.


@runtime_checkable
class StatesNeeds(Protocol):
    """A head's class whose needs depend on its options."""

    def needs(self, options: Mapping[str, Any]) -> Needs: ...


@runtime_checkable
class Exports(Protocol):
    """Predicts for the whole batch at once, in tensors, and so can be exported."""

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs: ...


@runtime_checkable
class MayMirror(Protocol):
    """If true, predicts from the features of the images and of their mirror images together."""

    mirrors: bool

    def outputs_with_mirror(
        self, features: Features, mirrored: Features, threshold: float | Tensor
    ) -> Outputs: ...


@runtime_checkable
class MayBeLocal(Protocol):
    """If true, predicts each place from the cells near it, with no cap on an image's objects."""

    is_local: bool


@runtime_checkable
class MayBeStatic(Protocol):
    """If true, has a loss with fixed shapes that reads nothing on the host, for CUDA graphs."""

    static: bool


@runtime_checkable
class FitsToBoxes(Protocol):
    """Takes the (N, 2) widths and heights of the training boxes, before training."""

    def fit_to_boxes(self, sizes: np.ndarray) -> None: ...


@runtime_checkable
class FitsToValues(Protocol):
    """Takes the (N,) numbers of the training photos, before training."""

    def fit_to_values(self, values: np.ndarray) -> None: ...


@runtime_checkable
class FitsToFeatures(Protocol):
    """Takes a frozen backbone's (N, C) pooled features, before a probe is trained."""

    def fit_to_features(self, pooled: Tensor) -> None: ...


def has_fixed_size(backbone: object) -> bool:
    """Whether a backbone takes only the image size that it was built for."""
    return isinstance(backbone, HasFixedSize) and bool(backbone.fixed_size)
