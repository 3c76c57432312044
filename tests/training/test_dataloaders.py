"""Training from plain DataLoaders in torchvision's conventions."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import lightning_plants as lp
from helpers import noise, plain_trainer, tiny, write

pytestmark = pytest.mark.filterwarnings("ignore")


def squares(count=8):
    """Images of two sizes with one red or green square: the image, its box, mask and label."""
    rng = np.random.default_rng(0)
    for index in range(count):
        image, label = torch.rand(3, 48, 64 - 16 * (index % 4 > 1)) / 4, 1 + index % 2
        (x, y), mask = (
            rng.integers(0, 24, 2).tolist(),
            torch.zeros(image.shape[1:], dtype=torch.bool),
        )
        mask[y : y + 20, x : x + 20] = True
        image[label - 1, mask] = 1
        yield image, torch.tensor([[x, y, x + 20.0, y + 20]]), mask, label


def loader(examples):
    return DataLoader(
        list(examples), batch_size=8, collate_fn=lambda batch: tuple(zip(*batch, strict=True))
    )


def small_cnn(module, head, **options):
    narrow = {"width": 8, "depths": [1, 1, 1, 1]}
    return module("mc_resnet", head, backbone_options=narrow, pretrained=False, lr=0.01, **options)


def fitted(task, batches, epochs):
    trainer = plain_trainer(max_epochs=epochs, check_val_every_n_epoch=epochs)
    trainer.fit(task, batches, batches)
    return trainer


def test_a_detector_learns_from_lists_of_images_and_dicts():
    examples = [(x, {"boxes": box, "labels": torch.tensor([k])}) for x, box, _, k in squares()]
    options = {"head_options": {"depth": 1}, "neck_options": {"width": 24, "norm": True}}
    task = small_cnn(lp.Detector, "gfl", **options)
    trainer = fitted(task, loader(examples), 60)
    assert trainer.callback_metrics["val/map50"] > 0.9 and task.model.class_names == ["1", "2"]
    image, target = examples[3]  # a smaller one, of the second class
    (found,), ((*_, result),) = task([image]), trainer.predict(task, loader(examples[:4]))
    torch.testing.assert_close(found.boxes[:1], target["boxes"], atol=3, rtol=0)
    assert result.names[0] == "2" and result.size == (48, 48) == result.plot().size


def test_a_mask_head_takes_masks():
    examples = [
        (x, {"boxes": box, "labels": torch.tensor([k]), "masks": mask[None]})
        for x, box, mask, k in squares()
    ]
    options = {"width": 16, "rois": 8, "proposals": 8, "mask_depth": 1, "mask_width": 8}
    task = small_cnn(lp.Detector, "mask_rcnn", head_options=options, neck_options={"width": 8})
    assert fitted(task, loader(examples), 1).callback_metrics["train/loss_mask"] > 0
    assert "mask_map" in task.val_metrics


def test_a_segmenter_learns_from_masks_of_indices():
    examples = [(image, mask.long() * label) for image, _, mask, label in squares()]
    task = small_cnn(lp.Segmenter, "unet", head_options={"width": 16, "dice_weight": 1})
    assert fitted(task, loader(examples), 40).callback_metrics["val/miou"] > 0.8
    assert (task([examples[3][0]])[0].argmax(0) == examples[3][1]).float().mean() > 0.95


def test_a_regressor_learns_from_numbers():
    examples = [(image[:, :, :48], 100.0 + 50 * label) for image, _, _, label in squares()]
    task = small_cnn(lp.Regressor, "value")
    assert fitted(task, DataLoader(examples, 8), 60).callback_metrics["val/mae"] < 8


@pytest.mark.parametrize("form", ["bytes", "unit", "normalised"])
def test_an_image_folder_names_the_classes_and_is_matched_by_them(tmp_path, form):
    for seed in range(12):
        name, level = (("dark", 0), ("light", 128))[seed % 2]
        write(
            tmp_path / f"both/{name}/{seed}.png",
            photo := noise(seed, (32, 32)).point(lambda x, level=level: x // 2 + level),
        )
        if name == "light":
            write(tmp_path / f"one/light/{seed}.png", photo)
    steps = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    steps.append(v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    transform = v2.Compose(steps[: 1 + ["bytes", "unit", "normalised"].index(form)])
    both, one = (DataLoader(ImageFolder(name, transform), 12) for name in ("both", "one"))
    trainer = fitted(task := tiny(lp.Classifier, lr=0.01), both, 15)
    assert trainer.test(task, one, verbose=False)[0]["test/acc1"] == 1
    lp.save_model(task.average, "model.safetensors")
    results = lp.load("model.safetensors").predict("both")
    assert all(result.name in result.source for result in results)


def test_a_masked_autoencoder_takes_images_alone():
    task = tiny(lp.MaskedAutoencoder, head_options={"width": 16, "depth": 1, "num_heads": 2})
    assert fitted(task, DataLoader(torch.rand(8, 3, 32, 32), 4), 1).callback_metrics["val/loss"] > 0


def test_labels_from_zero_are_refused():
    examples = [(x, {"boxes": box, "labels": torch.tensor([k - 1])}) for x, box, _, k in squares()]
    with pytest.raises(lp.UserError, match="count from 1"):
        fitted(tiny(lp.Detector), loader(examples), 1)
