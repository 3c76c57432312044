"""One linear layer on the pooled features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_plants.core.registry import register_head
from lightning_plants.core.structures import BatchHead, Features, FeatureSpec, Outputs, Targets
from lightning_plants.core.system.hardware import without_autocast


@register_head("linear")
class LinearHead(BatchHead):
    """Names the class of a whole image.

    Args:
        feature_specs: One entry, with the width of the pooled features.
        num_classes: How many classes there are.
    """

    task = "classify"
    strides: Sequence[int] = ()
    static = True
    mean: Tensor
    deviation: Tensor

    def __init__(self, feature_specs: Sequence[FeatureSpec], num_classes: int) -> None:
        super().__init__()
        width = feature_specs[-1].channels
        self.linear = nn.Linear(width, num_classes)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    @torch.no_grad()
    def fit_to_features(self, pooled: Tensor) -> None:
        """Standardise by a frozen backbone's (N, C) features, so one learning rate suits any."""
        deviation, mean = torch.std_mean(pooled.float(), 0, correction=0)
        self.mean.copy_(mean)
        # A channel that is dead on these images must not blow up on others.
        self.deviation.copy_(deviation.clamp(min=deviation.mean() / 10 + 1e-12))
        self.linear.weight.zero_()
        self.linear.bias.zero_()

    def forward(self, features: Features) -> Tensor:
        """(B, K) logits, in float32."""
        with without_autocast(features.pooled.device):
            return self.linear((features.pooled.float() - self.mean) / self.deviation)

    def loss(self, features: Features, targets: Targets) -> dict[str, Tensor]:
        assert targets.classes is not None
        return {"class": F.cross_entropy(self(features), targets.classes)}

    def outputs(self, features: Features, threshold: float | Tensor) -> Outputs:
        return {"chances": self(features).softmax(1)}
