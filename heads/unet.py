"""A class for every pixel. Shape letters: B images, K classes with the background, H x W pixels."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.errors import require, unknown_name
from lightning_plants.core.losses import LossTerms, Ratio
from lightning_plants.core.ops.layers import ConvNormAct
from lightning_plants.core.registry import register_head
from lightning_plants.core.samples import IGNORE
from lightning_plants.core.structures import (
    BatchHead,
    Features,
    FeatureSpec,
    Needs,
    Outputs,
    Targets,
)
from lightning_plants.heads.swin_decoder import SwinDecoder

_DECODERS = ("conv", "swin")


class ConvDecoder(nn.Module):
    """One 3x3 convolution a level, from the top down. Each finest cell gives its pixels."""

    def __init__(
        self, specs: Sequence[FeatureSpec], outputs: int, width: int, out_stride: int = 1
    ) -> None:
        super().__init__()
        self.skips = nn.ModuleList(ConvNormAct(c, width, activation=nn.Identity) for c, _ in specs)
        self.mixers = nn.ModuleList(ConvNormAct(width, width, 3, activation=nn.ReLU) for _ in specs)
        stride = specs[0].stride // out_stride
        self.finish = nn.Sequential(
            nn.Conv2d(width, outputs * stride**2, 1), nn.PixelShuffle(stride)
        )
        # A cell's pixels start alike, or an early mask would show the grid of the cells.
        for parameter in self.finish.parameters():
            parameter.data = parameter.data[:: stride**2].repeat_interleave(stride**2, 0)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        above = None
        for level in reversed(range(len(maps))):
            merged = self.skips[level](maps[level])
            if above is not None:
                merged = merged + F.interpolate(above, merged.shape[2:], mode="bilinear")
            above = self.mixers[level](merged)
        return self.finish(above)


@register_head("unet")
class UnetHead(BatchHead):
    """A decoder with a skip from each level. Two classes share one logit.

    Args:
        feature_specs: The maps that come in.
        num_classes: How many classes there are, with the background.
        window: Of the backbone, if it is a Swin.
        strides: The levels to ask of the backbone.
        decoder: swin for the cascade's, or conv for a light one; by default swin on a Swin.
        width: Of the light decoder.
        dice_weight: Weight of a Dice loss beside the cross-entropy, for rare or thin classes.
    """

    task = "semantic"
    strides: Sequence[int] = (4, 8, 16, 32)
    static = True

    @classmethod
    def needs(cls, options: Mapping[str, Any]) -> Needs:
        return Needs(tuple(options.get("strides", cls.strides)), None, pyramid_width=128)

    def __init__(
        self,
        feature_specs: Sequence[FeatureSpec],
        num_classes: int,
        window: int | None = None,
        strides: Sequence[int] = strides,
        decoder: str | None = None,
        width: int = 64,
        dice_weight: float = 0.0,
    ) -> None:
        super().__init__()
        decoder = decoder or ("swin" if window else "conv")
        self.is_local = decoder == "conv"
        if decoder not in _DECODERS:
            raise unknown_name("decoder", decoder, _DECODERS)
        require(num_classes > 1, "The masks hold nothing but background. Label at least one class.")
        self.dice_weight, outputs = float(dice_weight), 1 if num_classes == 2 else num_classes
        self.decoder: nn.Module = (
            SwinDecoder(feature_specs, outputs, window or 8)
            if decoder == "swin"
            else ConvDecoder(feature_specs, outputs, width)
        )

    def forward(self, features: Features) -> Tensor:
        """(B, K, H, W) log probabilities, in float32."""
        logits = self.decoder(features.maps).float().contiguous()
        if logits.shape[1] == 1:  # a softmax against zero is a sigmoid, and its loss is BCE
            logits = F.pad(logits, (0, 0, 0, 0, 1, 0))
        return logits.log_softmax(1)

    def loss(self, features: Features, targets: Targets) -> LossTerms:
        """Cross-entropy, and optionally Dice. Ignored pixels, such as the padding, do not count."""
        assert targets.semantic is not None
        log_probs, gt_labels = self(features), targets.semantic[:, None]
        valid = gt_labels != IGNORE
        pixel_loss = -log_probs.gather(1, (gt_labels * valid).long()) * valid
        losses: dict[str, Any] = {"pixels": Ratio(pixel_loss.sum(), valid.sum())}
        if self.dice_weight:
            classes = torch.arange(log_probs.shape[1], device=gt_labels.device)
            is_class = gt_labels == classes[:, None, None]
            probs, gt_areas = log_probs.exp() * valid, is_class.sum((2, 3))
            dice = 2 * (probs * is_class).sum((2, 3)) / (probs.sum((2, 3)) + gt_areas + 1e-6)
            # Dice is per image and class, so that the mean over ranks equals the joined batch's.
            losses["dice"] = Ratio(
                self.dice_weight * ((1 - dice) * (gt_areas > 0)).sum(), (gt_areas > 0).sum()
            )
        return losses

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        return {"chances": self(features).exp()}
