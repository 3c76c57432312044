"""The design for large objects: its parts, its cached maps, and when `detect` takes it."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from sklearn.decomposition import PCA
from torch.nn import functional as F

import lightning_plants as lp
from helpers import QUICK, write, yolo_folder
from lightning_plants.backbones.vit import VisionTransformer
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import Sample
from lightning_plants.core.task import task_named
from lightning_plants.datamodules.augment.pipeline import Augment
from lightning_plants.datamodules.loading.loader import BatchLoader
from lightning_plants.datamodules.loading.map_bank import MapBank
from lightning_plants.datamodules.loading.pixels import Pixels
from lightning_plants.datamodules.shapes import box_outline
from lightning_plants.heads.agnostic import box_means
from lightning_plants.heads.pca import PcaNeck
from lightning_plants.runs.training.design import size_for_large_objects

FROZEN = [*QUICK[:2], "--model.pretrained=false", "--model.neck=pca", "--model.head=agnostic"]
FROZEN += ["--model.freeze=true", "--data.image_size=64", "--data.window=null"]


def test_box_means_equal_those_of_an_enlarged_map():
    maps, corners = torch.randn(2, 3, 5, 7), torch.randint(0, 10, (2, 6, 2))
    boxes = torch.cat([corners, corners + torch.randint(1, 15, (2, 6, 2))], -1)
    fine = F.interpolate(maps, scale_factor=4)
    expected = [
        [image[:, y1:y2, x1:x2].mean((1, 2)).tolist() for x1, y1, x2, y2 in own]
        for image, own in zip(fine, boxes, strict=True)
    ]
    torch.testing.assert_close(
        box_means(maps, boxes / 4), torch.tensor(expected), atol=1e-4, rtol=0
    )


def test_the_neck_gives_scikit_learns_components():
    cells = torch.randn(3000, 20) * torch.logspace(0, -2, 20) @ torch.randn(20, 20) + 5
    neck = PcaNeck([lp.FeatureSpec(20, 16)], width=8)
    neck.fit_to_cells([cells])
    (ours,) = neck([cells[..., None, None]])
    theirs = PCA(8).fit_transform(((cells - cells.mean(0)) / cells.std(0)).numpy())
    correlations = np.corrcoef(ours[..., 0, 0].T, theirs.T)[:8, 8:].diagonal()
    assert abs(correlations).min() > 0.999 and ours.var(0).mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("limit", [0, 10**9])
def test_every_views_boxes_and_masks_lie_on_its_objects(tmp_path, limit):
    samples, preprocessing = [], Preprocessing(64)
    for number in range(5):
        photo = np.zeros((64, 64, 3), np.uint8)
        photo[16:40, 4 + number : 24 + number] = 255
        write(tmp_path / f"{number}.png", Image.fromarray(photo))
        box = np.array([[4 + number, 16, 24 + number, 40]], np.float32)
        shapes = [[box_outline(box[0])]]
        samples.append(Sample(tmp_path, f"{number}.png", (64, 64), box, np.array([number]), shapes))
    augment = Augment(["flip", "crop", "mosaic"], side=64)
    loader = BatchLoader(
        samples, Pixels(samples, preprocessing), 4, task_named("segment"), augment=augment
    )
    bank = MapBank(loader, lambda x: (x > 1.5).float(), lp.FeatureSpec(3, 1), limit, flips=0.5)
    for seed in range(6):
        maps, (boxes, _, valid, instances) = bank.draw(np.arange(10), seed)
        for image, slot in np.argwhere(valid):
            x1, y1, x2, y2 = boxes[image, slot].round().astype(int)
            assert maps[image, y1:y2, x1:x2].mean() > 0.75
            assert (instances[image, y1:y2, x1:x2] == slot + 1).mean() > 0.75
    plain = MapBank(
        BatchLoader(samples, loader.pixels, 4), lambda x: x, lp.FeatureSpec(3, 1), limit
    )
    assert plain.draw(np.array([3, 0, 9]), 0)[1][1][:, 0].tolist() == [3, 0, 4]


def test_the_backbone_sees_each_view_once_and_scores_as_it_does_live(cli, tmp_path, monkeypatch):
    yolo_folder(tmp_path / "data")
    seen, forward = [], VisionTransformer.forward
    monkeypatch.setattr(
        VisionTransformer, "forward", lambda own, x: seen.append(len(x)) or forward(own, x)
    )
    fit = "fit", "-c", "detect", *FROZEN, "--data.root=data", "--trainer.precision=32-true"
    cli(*fit, "--trainer.max_epochs=5", "--data.repeats=8", "--out=run")
    assert 6 * 12 < sum(seen) < 6 * 12 + 25  # where live training would take 5 * 8 * 6
    run = lp.Run("run")
    saved = run.history.loc[run.history["val/map"].idxmax()]
    assert saved["val/map50"] == pytest.approx(run.metrics["val"]["map50"], abs=0.02)
    assert run.metrics["val"]["map50"] > 0.3


@pytest.mark.parametrize(
    ("side", "classes", "size"), [(200, 1, 256), (50, 1, None), (50, 4, 320), (30, 4, None)]
)
def test_the_design_follows_the_objects(side, classes, size):
    samples = [Sample(Path(), "", (640, 640), np.array([[0.0, 0, side, side]]), np.zeros(1))]
    chosen, (reason,) = size_for_large_objects(samples, classes, None)
    assert chosen == size and f"{side / 640:.1%}" in reason


@pytest.mark.parametrize(
    ("options", "head"),
    [
        ([], "agnostic"),
        (["--model.lr=0.01", "--trainer.max_epochs=3"], "agnostic"),
        (["--model.pretrained=false"], "gfl"),
        (["--model.backbone", "swin_t"], "gfl"),
        (["-c", "mine.yaml"], "yolo"),
    ],
)
def test_detect_chooses_unless_a_part_is_named(cli, tmp_path, options, head):
    write(tmp_path / "mine.yaml", "model: {init_args: {head: yolo}}")
    root = yolo_folder(tmp_path / "data")
    printed = cli("fit", "-c", "detect", "--data.root", root, *options, "--print_config")
    model = yaml.safe_load(printed)["model"]["init_args"]
    assert model["head"] == head and bool(model["head_options"]) == (head == "gfl")
    assert ("dinov2" in model["backbone"]) == (head == "agnostic")


@pytest.mark.parametrize(
    ("config", "names", "head"),
    [
        ("segment", "[weed, crop]", "agnostic_masks"),
        ("segment", "[weed]", "mask_rcnn"),
        ("detect_fast", "[weed, crop]", "agnostic"),
    ],
)
def test_the_other_configs_choose_too(cli, tmp_path, config, names, head):
    root = yolo_folder(tmp_path / "data", names=names)
    for label in root.glob("labels/*/*"):
        write(label, "0 0.2 0.2 0.8 0.2 0.5 0.9\n")
    printed = cli("fit", "-c", config, "--data.root", root, "--print_config")
    model = yaml.safe_load(printed)["model"]["init_args"]
    assert model["head"] == head and ("dinov2" in model["backbone"]) == (head == "agnostic_masks")


@pytest.mark.parametrize("config", ["detect", "count", "segment"])
def test_without_flips_a_design_loses_its_mirrored_look_and_nothing_else(cli, tmp_path, config):
    root = yolo_folder(tmp_path / "data")
    for label in root.glob("labels/*/*"):
        write(label, "0 0.5 0.5 0.55 0.5 0.55 0.55\n")
    fit = "fit", "-c", config, "--data.root", root, "--print_config", "--data.augment"
    flipped, plain, bare = (
        yaml.safe_load(cli(*fit, augment))["model"]["init_args"]
        for augment in ("[flip]", "[hue]", "null")
    )
    assert bare == plain
    assert flipped["head_options"].pop("mirrors", False) == (config != "segment")
    assert not plain["head_options"].pop("mirrors", False)
    assert plain == flipped


@pytest.mark.parametrize(
    ("megapixels", "steps", "epochs"),
    [(0, 0, 8), (0.3, 0, 12), (500, 0, 24), (0.3, 45, 15), (0.3, 3, 12)],
)
def test_a_small_set_trains_until_it_has_had_enough(tmp_path, megapixels, steps, epochs):
    data = lp.PlantData(root=str(yolo_folder(tmp_path / "data")), image_size=64, batch_size=2)
    module = lp.Detector("vit_tiny_mae", length=4, megapixels=megapixels, least_steps=steps)
    data.prepare_for(module.task)
    assert module.chosen_epochs(data) == epochs  # each of six images of 4,096 pixels


@pytest.mark.slow
def test_training_on_from_a_model_keeps_its_design(cli, tmp_path):
    fit = "fit", "-c", "detect", "--data.root", yolo_folder(tmp_path / "data")
    dinov2 = "--model.backbone=timm/vit_small_patch14_dinov2.lvd142m"
    cli(*fit, *FROZEN[2:], dinov2, "--trainer.max_epochs=1", "--out=first")
    cli(*fit, "--model.weights=first", "--trainer.max_epochs=1", "--out=second")
    first, second = (lp.load(run).model for run in ("first", "second"))
    assert second.architecture == first.architecture and second.preprocessing.image_size == 64
    torch.testing.assert_close(second.encoder.state_dict(), first.encoder.state_dict())


def test_a_run_of_an_earlier_recipe_goes_on_by_the_same_command(cli, tmp_path):
    options = "--data.root", yolo_folder(tmp_path / "data"), "--trainer.max_epochs=1", "--out=run"
    earlier = "--model.pretrained=false", "--model.head_options.shares_prior=false"
    cli("fit", "-c", "detect_fast", *options, *earlier, "--data.image_size=64")
    config = Path("run/config.yaml")
    write(config, config.read_text().replace("      shares_prior: false\n", ""))
    Path("run/metrics.json").unlink()
    assert "Resuming" in cli("fit", "-c", "detect", *options, "--resume")
    assert lp.load("run").model.architecture.head == "gfl"


def test_so_does_one_of_a_config_with_one_design(cli, tmp_path):
    root = yolo_folder(tmp_path / "data")
    for label in root.glob("labels/*/*"):
        write(label, "0 0.2 0.2 0.8 0.2 0.5 0.9\n")
    fit = "fit", "-c", "semantic", "--data.root", root, "--trainer.max_epochs=1", "--out=run"
    cli(*fit, "--model.pretrained=false", "--data.image_size=64", "--data.resize=letterbox")
    Path("run/metrics.json").unlink()
    assert "Resuming" in cli(*fit, "--resume") and not lp.load("run").model.preprocessing.stretch


def test_a_run_that_learnt_little_says_why(cli, tmp_path):
    root = yolo_folder(tmp_path / "data")
    for label in root.glob("labels/*/*"):
        write(label, "0 0.5 0.5 0.05 0.05\n")
    printed = cli("fit", "-c", "mae_yolo", *QUICK, "--data.root", root)
    causes = "weed (6), crop (0)", "still improving", "3 px across", "random weights"
    assert "learnt little" in printed and all(cause in printed for cause in causes)
