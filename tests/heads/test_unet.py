import pytest
import torch
from torch.nn import functional as F

import lightning_plants as lp
from helpers import full_targets
from lightning_plants.core.losses import divided
from lightning_plants.heads.unet import UnetHead


@pytest.mark.parametrize("classes", [2, 3])
def test_the_losses_equal_their_definitions_on_the_labelled_pixels(classes):
    specs = [lp.FeatureSpec(8, stride) for stride in (4, 8, 16, 32)]
    head, targets = UnetHead(specs, classes, width=8, dice_weight=0.5), full_targets(2, 8, 64, 96)
    features = lp.Features([torch.randn(2, 8, 64 // s, 96 // s) for _, s in specs], None, (64, 96))
    truth = targets.semantic
    truth[truth == classes] = 255
    truth[0][truth[0] == 1] = 0  # a class that one image lacks
    logits, known = head.decoder(features.maps), truth != 255
    if classes == 2:
        pixels = F.binary_cross_entropy_with_logits(logits[:, 0][known], truth[known].float())
        probs = torch.cat([1 - logits.sigmoid(), logits.sigmoid()], 1)
    else:
        pixels, probs = F.cross_entropy(logits, truth.long(), ignore_index=255), logits.softmax(1)
    dices = []
    for image in range(2):
        for label in truth[image][known[image]].unique().tolist():
            said, true = probs[image, label][known[image]], truth[image][known[image]] == label
            dices.append(1 - 2 * said[true].sum() / (said.sum() + true.sum()))
    expected = {"pixels": pixels, "dice": 0.5 * torch.stack(dices).mean()}
    torch.testing.assert_close(divided(head.loss(features, targets)), expected)
    truth[:] = 255
    assert sum(divided(head.loss(features, targets)).values()) == 0
