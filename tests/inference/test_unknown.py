"""A classifier's "none of these"."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import lightning_plants as lp
from helpers import plain_trainer, table, write
from lightning_plants.models.novelty import Novelty

BLACK = Image.new("RGB", (40, 40))


def leaf(seed, label):
    colour = np.array([(60, 170, 60), (170, 170, 60)][label])
    noise = np.random.default_rng(seed).normal(0, 25, (40, 40, 3))
    return Image.fromarray((colour + noise).clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    home = tmp_path_factory.mktemp("unknown")
    for seed in range(160):
        write(home / f"set/{('green', 'yellow')[seed % 2]}/{seed}x.png", leaf(seed, seed % 2))
    model = {"backbone": "resnet_light", "backbone_options": {"width": 8}, "pretrained": False}
    settings = {"data": {"image_size": 32, "augment": ["flip"]}, "trainer": {"max_epochs": 8}}
    return lp.fit("classify", home / "set", out=home / "run", model=model, **settings)


def test_the_limit_passes_96_in_100_like_validation_and_stops_others():
    known, others = torch.randn(4000, 16) + 3, torch.randn(500, 16) - torch.arange(16.0) / 2
    rule = Novelty.fitted(known[:300], known[300:800])
    assert 0.02 < rule(known[800:]).float().mean() < 0.06 and rule(others).all()
    of_frames = Novelty.fitted(known[:20].repeat(100, 1), known[300:800])
    assert 0.02 < of_frames(known[800:]).float().mean() < 0.06


def test_a_black_frame_is_unknown_in_results_tables_and_totals(classifier, cli):
    photos = [*(leaf(seed, seed % 2) for seed in range(200, 220)), BLACK]
    *known, black = results = classifier.model.predict(photos)
    assert black.unknown and sum(result.unknown for result in known) <= 3
    assert results.to_pandas()["unknown"].tolist() == [result.unknown for result in results]
    write(photo := classifier.path.parent / "new/a.png", BLACK)
    assert "1 unknown" in cli("predict", classifier.path, photo, "--out=out")
    assert table("out/classes.csv")[0]["unknown"] == "true"


def test_a_threshold_marks_unsure_photos_unknown_too(classifier):
    photos = [leaf(seed, 0) for seed in range(200, 210)]
    assert all(result.unknown for result in classifier.model.predict(photos, threshold=1))


def test_a_trainer_predicts_unknown_as_the_loaded_model_does(classifier):
    photos = [BLACK, *(leaf(seed, 1) for seed in range(200, 205))]
    batch = torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2)
    module = lp.Classifier(weights=str(classifier))
    module.average.threshold = 1.0  # a detector's setting, which names no photo unknown
    (results,) = plain_trainer().predict(module, DataLoader(list(batch), batch_size=6))
    assert [r.unknown for r in results] == [r.unknown for r in classifier.model.predict(photos)]


@pytest.mark.slow
def test_the_export_holds_the_rule(classifier):
    photos = [BLACK, *(leaf(seed, 1) for seed in range(200, 205))]
    exported = lp.load(lp.export(classifier, "model.onnx"))
    unknown = [[r.unknown for r in model.predict(photos)] for model in (classifier.model, exported)]
    assert unknown[0] == unknown[1] and unknown[0][0] and not all(unknown[0])
