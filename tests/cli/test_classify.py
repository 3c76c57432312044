import csv
import json
from pathlib import Path

import pytest
import torch

import lightning_plants as lp
from helpers import class_folders, noise, write
from lightning_plants.backbones.vit import VisionTransformer
from lightning_plants.cli.main import main
from lightning_plants.core.labels import IMAGE_CLASS
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.models.file import ModelFile

TINY = "--data.sample_scenes=48", "--trainer.max_epochs=2"


def table(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def backbone_of(run):
    tensors = ModelFile.read(run).tensors()
    return {name: tensor for name, tensor in tensors.items() if "backbone" in name}


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "mae"
    depth = "--model.backbone_options.depth=2"
    assert main(["fit", "-c", "mae_pretrain", *TINY, depth, f"--out={run}"]) == 0
    return run


@pytest.mark.slow
def test_a_classifier_learns_and_every_way_of_asking_agrees(cli):
    options = "--data.sample_scenes=384", "--data.image_size=48", "--trainer.max_epochs=6"
    cli("fit", "-c", "classify", *options, "--data.resize=crop", "--out=run", "--predictions")
    scores = metrics("run")["test"]
    assert scores["acc1"] > 0.6 and scores["acc3"] == 1
    assert json.loads(cli("test", "run", "--json")) == pytest.approx(scores, abs=1e-5)
    assert "recall" in cli("validate", "run").splitlines()[-1]

    samples = lp.read_dataset(sample_folder(384, IMAGE_CLASS)).subset("test")
    found = lp.load("run").predict([sample.path for sample in samples])
    written = [row for row in table("run/predictions.csv") if row[0] == "test"]
    assert [(s.name, one.name) for s, one in zip(samples, found, strict=True)] == [
        (row[1], row[3]) for row in written
    ]
    assert found[0].score == pytest.approx(float(written[0][4]), abs=1e-4)
    (_, *names), *rows = table("run/confusion_test.csv")
    for truth, *counts in rows:
        said = [row[3] for row in written if row[2] == truth]
        assert list(map(int, counts)) == [said.count(name) for name in names]
        assert scores[f"recall/{truth}"] == pytest.approx(said.count(truth) / len(said))


@pytest.mark.reports
def test_class_names_stay_text_and_are_matched_by_name(cli, tmp_path):
    class_folders(tmp_path / "data", 7, names=("=1+1", "<i>fern", "苔"))
    small = "--data.image_size=40", "--trainer.max_epochs=1", "--model.label_smoothing=0.1"
    mixing = "--data.augment=[mixup,cutmix]", "--data.balance=true"
    cli("fit", "-c", "shufflenet", "--data.root=data", *small, *mixing, "--out=run")
    assert "'=1+1" in table("run/confusion_val.csv")[0]
    page = Path("run/report.html").read_text()
    assert "&lt;i&gt;fern" in page and "<i>" not in page and "苔" in page
    class_folders(tmp_path / "new", 2, names=("苔", "=1+1"), first_seed=50)
    assert "recall/苔" in json.loads(cli("test", "run", "--data.root=new", "--json"))


def test_a_class_missing_from_training_is_named(refusal, tmp_path):
    class_folders(tmp_path / "data/train", 4, names=("fern", "moss"))
    class_folders(tmp_path / "data/val", 2, names=("fern", "mosss"), first_seed=50)
    assert "none to train on: mosss" in refusal("fit", "-c", "shufflenet", "--data.root=data")
    assert not Path("runs").exists()


def test_pretraining_leaves_a_panel_and_scores_under_fixed_masks(cli, pretrained):
    assert (pretrained / "reconstructions.png").stat().st_size > 1000
    scores = [
        json.loads(cli("validate", pretrained, "--json", f"--data.batch_size={n}")) for n in (7, 64)
    ]
    assert scores == [pytest.approx(metrics(pretrained)["val"], abs=1e-6)] * 2
    with pytest.raises(lp.UserError, match=r'lp.fit\("mae_probe".*"weights"'):
        lp.load(pretrained).predict(noise(0))


@pytest.mark.parametrize(
    ("augment", "passes"), [("[]", 1), ("[flip,grayscale]", 4), ("[hue]", None)]
)
def test_a_probe_keeps_the_encoder_and_computes_features_once_where_it_can(
    cli, pretrained, monkeypatch, tmp_path, augment, passes
):
    monkeypatch.setenv("LIGHTNING_PLANTS_CACHE", str(tmp_path / "cache"))
    class_folders(tmp_path / "data/train", 4)
    class_folders(tmp_path / "data/val", 1, first_seed=50)
    seen, forward = [], VisionTransformer.forward
    monkeypatch.setattr(
        VisionTransformer, "forward", lambda own, x: seen.append(len(x)) or forward(own, x)
    )
    fit = "fit", "-c", "mae_probe", "--data.root=data", "--data.image_size=32", "--model.lr=0.01"
    fit += ("--trainer.precision=32-true",)
    options = f"--model.weights={pretrained}", f"--data.augment={augment}", "--trainer.max_epochs=9"
    cli(*fit, *options, "--out=run")
    # Besides: three single pictures that size up the backbone, and the saved model's scoring.
    assert sum(seen) == (12 * passes + 3 if passes else (1 + 9) * (12 + 3)) + 3 + 3
    torch.testing.assert_close(backbone_of("run"), backbone_of(pretrained), atol=0, rtol=0)
    header, *epochs = table("run/metrics.csv")
    losses = [float(row[header.index("val/loss")]) for row in epochs]
    assert min(abs(loss - metrics("run")["val"]["loss"]) for loss in losses) < 1e-4
    if passes:
        seen.clear()
        cli(*fit, *options, "--out=again")
        assert sum(seen) == 3 + 3 and metrics("again")["val"] == metrics("run")["val"]


@pytest.mark.parametrize(("enough", "is_tuned"), [(0, False), (1, True)])
def test_fine_tuning_follows_only_a_probe_that_falls_short(cli, pretrained, enough, is_tuned):
    options = f"--model.weights={pretrained}", f"--model.probe_first={enough}", "--model.freeze=0.5"
    options += ("--trainer.precision=bf16-mixed",) * is_tuned
    printed = cli("fit", "-c", "classify", *TINY, "--data.image_size=32", *options, "--out=run")
    probe = float(printed.partition("validation top-1 ")[2][:5])
    assert ("fine-tuned" in printed) == is_tuned and metrics("run")["val"]["acc1"] >= probe - 0.02
    live = torch.load("run/checkpoints/last.ckpt")["state_dict"]
    moved = [
        not torch.equal(live[f"model.{k}"], v)
        for k, v in backbone_of(pretrained).items()
        if ".qkv.w" in k
    ]
    assert moved == [False, is_tuned]


def test_weights_bring_their_backbone_into_a_detector(cli, pretrained):
    cli(
        "fit",
        "-c",
        "mae_yolo",
        *TINY,
        "--data.image_size=32",
        f"--model.weights={pretrained}",
        "--model.lr=0",
        "--out=run",
    )
    torch.testing.assert_close(backbone_of("run"), backbone_of(pretrained))
    assert "backbone and pyramid and neck and head from" in cli(
        "fit", "-c", "run/config.yaml", "--model.weights=run"
    )


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (
            "--model.backbone=shufflenet_v2",
            "those of 'vit_tiny_mae', and do not fit 'shufflenet_v2'",
        ),
        ("--model.backbone_options.num_heads=4", "differ in num_heads"),
        ("--model.weights=nowhere", "nowhere does not exist"),
        ("--model.head=yolo", "--model.head yolo"),
        ("--model.neck=yolo", "takes no neck"),
        ("--model.log_photos=true", "not a setting of this config's task"),
        ("--model.monitor=map", "Choices: acc1"),
    ],
)
def test_what_does_not_fit_is_named(refusal, pretrained, option, words):
    assert words in refusal(
        "fit", "-c", "mae_probe", *TINY, f"--model.weights={pretrained}", option
    )


def test_images_that_trained_the_weights_are_scored_apart(cli, tmp_path):
    root = class_folders(tmp_path / "data", 7)
    tiny = (
        "--model.backbone=vit_tiny_mae",
        "--model.backbone_options={depth: 1}",
        "--model.pretrained=false",
    )
    both = "--data.root=data", "--data.image_size=32", "--trainer.max_epochs=1"
    mae = "fit", "-c", "mae_pretrain", *tiny, *both, "--model.head_options={depth: 1, width: 32}"
    cli(*mae, "--out=apart")
    cli("fit", "-c", "mae_probe", *both, "--model.weights=apart", "--out=clean")
    assert "untouched_images" not in metrics("clean")["test"]
    cli(*mae, "--data.format=unlabelled", "--out=all")
    for index in range(9):
        write(root / f"fern/later{index}.jpg", noise(500 + index))
    cli("fit", "-c", "mae_probe", *both, "--model.weights=all", "--out=seen")
    tested = json.loads(Path("seen/split.json").read_text())["test"]
    trained = json.loads(Path("all/split.json").read_text())["train"]
    assert metrics("seen")["test"]["untouched_images"] == len(set(tested) - set(trained))
    assert json.loads(cli("test", "seen", "--json")) == pytest.approx(metrics("seen")["test"])
