"""Objects are painted in their own colours, so the pixels say where each label must be."""

import numpy as np
import pytest
import torch

from lightning_plants.core.images import PAD
from lightning_plants.core.samples import IGNORE
from lightning_plants.core.structures import Batch, Targets
from lightning_plants.datamodules.augment import colour, degrade, geometry
from lightning_plants.datamodules.augment.pipeline import NAMES, Augment
from lightning_plants.datamodules.shapes import extent

SIDE, COUNT = 96, 5


def painted(seed):
    """Photos of three shapes, black, with up to three boxes: object i is full in channel i."""
    rng = np.random.default_rng(seed)
    images = torch.full((COUNT, 3, SIDE, SIDE), PAD, dtype=torch.uint8)
    boxes, valid = torch.zeros(COUNT, 4, 4), torch.zeros(COUNT, 4, dtype=torch.bool)
    instances = torch.zeros(COUNT, SIDE, SIDE, dtype=torch.long)
    semantic = torch.full((COUNT, SIDE, SIDE), IGNORE, dtype=torch.uint8)
    sizes = [[(96, 96), (96, 64), (72, 96)][i % 3] for i in range(COUNT)]
    for i, (width, height) in enumerate(sizes):
        images[i, :, :height, :width] = semantic[i, :height, :width] = 0
        for slot in range(3 if i else 0):
            x1, y1 = slot * width // 3 + rng.integers(1, 5), rng.integers(1, height - 30)
            x2, y2 = x1 + rng.integers(10, 18), y1 + rng.integers(10, 28)
            images[i, slot, y1:y2, x1:x2] = 255
            instances[i, y1:y2, x1:x2] = semantic[i, y1:y2, x1:x2] = slot + 1
            boxes[i, slot], valid[i, slot] = torch.tensor([x1, y1, x2, y2]), True
    labels = torch.arange(1, 5).expand(COUNT, 4)
    return Batch(
        images, Targets(boxes, labels, valid, instances, semantic), torch.tensor(sizes).float()
    )


def augmented(names, seed, chance=0.8):
    before = painted(seed)
    augment = Augment(names, dict.fromkeys(names, chance))
    return before, augment(before, torch.Generator().manual_seed(seed))


def test_there_are_the_papers_fourteen():
    assert len(set(NAMES) - {"resized_crop", "quarter_turn"}) == 14


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "names",
    [[name] for name in (*geometry.NAMES, "cutmix")] + [[*geometry.NAMES, "cutmix"]],
    ids=str,
)
def test_boxes_and_masks_follow_the_pixels(names, seed):
    before, (images, (boxes, labels, valid, instances, semantic, *_), *_) = augmented(names, seed)
    assert not torch.equal(images, before.images.float())
    for label in (1, 2, 3):
        channel = images[:, label - 1]
        assert (semantic[channel > 250] == label).all() and (channel[semantic == label] > 60).all()
    assert (images.amin(1)[semantic == IGNORE] > PAD / 4 - 1).all()
    # A slanted object that the edge cuts is smaller than its enclosing box, cut.
    is_upright = not {"shear", "rotation"} & set(names)
    for image, slot in valid.nonzero().tolist():
        mask, box = instances[image] == slot + 1, boxes[image, slot]
        if not mask.any():
            assert len(names) > 1
            continue
        assert (semantic[image][mask] == labels[image, slot]).all()
        slack = (torch.tensor(extent(mask.numpy())) - box) * torch.tensor([1, 1, -1, -1])
        assert slack.min() > -0.6
        is_whole = len(names) == 1 and box.min() > 0 and box.max() < SIDE
        assert slack.max() < (0.6 if is_upright else 2.5 if is_whole else SIDE)
    owners = torch.nn.functional.pad(valid, (1, 0), value=True).gather(1, instances.flatten(1))
    assert owners.all()
    # Only small remains of objects may go without a label.
    plants = (semantic != 0) & (semantic != IGNORE)
    assert (instances[plants] > 0).float().mean() > 0.85


@pytest.mark.parametrize("seed", range(8))
def test_mixup_shows_and_labels_both_images(seed):
    before, (images, (boxes, labels, valid, instances, semantic, *_), *_) = augmented(
        ["mixup"], seed, 1
    )
    assert valid.sum() == 2 * before.targets.valid.sum()
    for image, slot in valid.nonzero().tolist():
        x1, y1, x2, y2 = boxes[image, slot].int()
        assert images[image, labels[image, slot] - 1, y1:y2, x1:x2].min() > 25
        mask = instances[image] == slot + 1
        assert (instances[image, y1:y2, x1:x2] > 0).all() and mask[y1:y2, x1:x2].sum() == mask.sum()
        assert (semantic[image][mask] == labels[image, slot]).all()


@pytest.mark.parametrize("name", [*colour.NAMES, *degrade.NAMES])
def test_photometric_changes_move_nothing(name):
    before, after = augmented([name], 0, 1)
    torch.testing.assert_close(after.targets, before.targets)
    assert after.images.min() >= 0 and after.images.max() <= 255.01
    assert not torch.allclose(after.images, before.images.float(), atol=1)
    lit, instances = after.images.sum(1), after.targets.instances
    assert lit[instances > 0].mean() > lit[after.targets.semantic == 0].mean() + 100


@pytest.mark.parametrize("name", NAMES)
def test_at_chance_zero_nothing_changes(name):
    before, after = augmented([name], 0, 0)
    torch.testing.assert_close(after.images, before.images.float(), atol=0.05, rtol=0)
    kept = [batch.targets.boxes[batch.targets.valid] for batch in (before, after)]
    torch.testing.assert_close(*kept)


def test_flip_and_greyscale_equal_their_definitions():
    before, flipped = augmented(["flip"], 0, 1)
    for image, (width, _) in enumerate(before.sizes.int()):
        expected = before.images[image, :, :, :width].flip(-1).float()
        torch.testing.assert_close(flipped.images[image, :, :, :width], expected, atol=0.05, rtol=0)
    luma = torch.einsum("bchw,c->bhw", before.images.float(), torch.tensor([0.299, 0.587, 0.114]))
    torch.testing.assert_close(
        augmented(["grayscale"], 0, 1)[1].images, luma[:, None].expand(-1, 3, -1, -1)
    )
