"""The report and `audit` say what was done, briefly."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping

import lightning_plants as lp
from helpers import class_folders, noise, write, yolo_folder
from lightning_plants.evaluation.intervals import class_intervals
from lightning_plants.evaluation.scores import OF_PIXELS, score_counts
from lightning_plants.evaluation.stats import PerImageStats
from lightning_plants.tasks.classify.metric import ClassMetric, Ranking

MODEL = {"backbone": "resnet_light", "backbone_options": {"width": 4}, "pretrained": False}


def page(run):
    return re.sub(r"<[^>]*>", " ", (run.path / "report.html").read_text("utf-8"))


@pytest.mark.reports
def test_methods_describe_the_kept_model_in_full_and_hold_no_path(tmp_path):
    data = {"image_size": 32, "split_shares": [8, 2, 0]}
    trainer = {"max_epochs": 9, "callbacks": [EarlyStopping("val/loss", 9, 1)], "precision": "32"}
    root = class_folders(tmp_path / "set", 9)
    first = lp.fit("classify", root, out="first", model=MODEL, data=data, trainer=trainer)
    text = page(first)
    for words in ("of a planned 9", "label smoothing of 0.1", "warm-up over 10%", "in float32"):
        assert words in text
    assert "arXiv:1711.05101" in text and "no test split" in text
    assert not re.search(rf"32-true|top-[35]|could not be drawn|{re.escape(str(tmp_path))}", text)

    model = {"weights": first, "probe_first": 1.0, "freeze": 0, "lr": 0, "monitor": "loss"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lp.Classifier, "score", property(lambda self: -self.trainer.global_step))
        probe = lp.fit("classify", root, model=model, data=data, trainer={"max_epochs": 1})
    text = page(probe)
    assert "logistic regression" in text and "of first." in text
    assert not re.search(rf"learning rate|as augmented|{re.escape(str(tmp_path))}", text)
    printed = str(lp.compare(first, probe))
    assert "The settings that differ" in printed and re.search(r"model\.lr +0\.001 +0", printed)


def test_foreground_dice_leaves_out_the_background():
    counts = np.array([[90, 3, 1], [90, 6, 4], [96, 3, 1]])
    scores = score_counts(counts, OF_PIXELS, ["soil", "leaf", "spot"]).overall
    assert scores["foreground_dice"] == pytest.approx((6 / 9 + 2 / 5) / 2)
    assert scores["dice"] == pytest.approx((180 / 186 + 6 / 9 + 2 / 5) / 3)


def test_each_class_gets_an_interval_if_it_is_in_enough_groups(tmp_path):
    samples = lp.read_dataset(class_folders(tmp_path, 30)).samples[:63]  # with three of the last
    ranked = [Ranking([s.label if torch.rand(()) < 0.7 else 2], [1.0]) for s in samples]
    fields = ClassMetric(list("abc"), None).stats(samples, ranked)
    stats = PerImageStats.of(samples, list("abc"), **fields)
    first, _, rare = class_intervals(stats, "recall")
    recall = np.mean([r.labels == [0] for r in ranked[:30]])
    assert first[0] < recall < first[1] and 0.25 < first[1] - first[0] < 0.42 and rare is None


def test_audit_shows_a_few_of_each_kind_and_ends_with_its_summary(cli, refusal, tmp_path):
    yolo_folder(tmp_path / "a")
    for seed in range(100, 140):
        write(tmp_path / f"a/images/train/x{seed}.jpg", noise(seed))
    lines = cli("audit", "a").splitlines()
    assert len(lines) < 30 and "  and 35 more" in lines and lines[-1].startswith("Leaks")

    for photo in list(class_folders(tmp_path / "b", 15).glob("*/*.jpg")):
        write(photo.with_suffix(".txt"), f"taken by {photo.stem} at noon")
    lines = refusal("audit", "b").splitlines()
    assert len(lines) < 15 and "--task classify" in lines[-1]
    assert cli("audit", "b", "--task", "classify")


def test_an_empty_root_is_refused_and_odd_paths_are_taken_as_they_are(cli, refusal, tmp_path):
    write(Path("mine.yaml"), "data:\n  init_args:\n    root:\n")
    assert "`root` is empty" in refusal("fit", "-c", "classify", "-c", "mine.yaml")
    root = class_folders(tmp_path / "trial: ${x} #2", 6)
    settings = {"data": {"image_size": 32}, "trainer": {"max_epochs": 1}}
    run = lp.fit("classify", root, model=MODEL, **settings)
    assert lp.validate(run) == pytest.approx(run.metrics["val"])
    assert "Finished" in cli("fit", "-c", run.path / "config.yaml")
    assert "Finished" in cli("fit", "-c", run.path / "config.yaml", "--data.root", root.name)
