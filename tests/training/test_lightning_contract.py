"""What a Lightning user expects of a module, in a plain Trainer."""

import copy
import json
import shutil
from functools import partial
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import BackboneFinetuning, EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torchmetrics.classification import MulticlassAccuracy
from torchvision.io import decode_image

import lightning_plants as lp
from helpers import class_folders, plain_trainer, table, tiny, write, yolo_folder
from lightning_plants.datamodules.synthetic.sample import sample_folder

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def data(tmp_path):
    root = yolo_folder(tmp_path / "data", [("train", 6), ("val", 3), ("test", 2)])
    return lp.PlantData(root, image_size=64, batch_size=3)


@pytest.fixture
def species(tmp_path):
    return lp.PlantData(class_folders(tmp_path / "species", 15), image_size=32, batch_size=8)


@pytest.fixture
def trained(run):
    """The module of a run that has learnt something."""
    return lp.Detector.load_from_checkpoint(run / "checkpoints/last.ckpt")


def test_validate_and_test_return_the_commands_scores(run):
    task, data = lp.Detector(weights=run), lp.PlantData(sample_folder(256), batch_size=8)
    for stage, split in (("validate", "val"), ("test", "test")):
        (scores,) = getattr(plain_trainer(), stage)(task, data, verbose=False)
        for name in ("map", "map50", "f1", "loss"):
            assert scores[f"{split}/{name}"] == pytest.approx(
                lp.Run(run).metrics[split][name], abs=1e-4
            )


def test_a_logger_gets_losses_and_scores(data):
    task, logger = tiny(lp.Detector), CSVLogger("logs")
    trainer = plain_trainer(max_epochs=2, logger=logger)
    trainer.fit(task, data)
    trainer.validate(task, data, verbose=False)
    rows = table(Path(logger.log_dir, "metrics.csv"))
    losses = [float(row["train/loss"]) for row in rows if row["train/loss"]]
    assert len(losses) == 2 and losses[1] == pytest.approx(task.train_losses.means()["loss"])
    assert sum(bool(row["val/map"]) for row in rows) == 3
    assert "backbone: vit_tiny_mae" in Path(logger.log_dir, "hparams.yaml").read_text()


def test_early_stopping_stops_and_model_checkpoint_keeps_the_best(data):
    losses = []
    noting = lightning.pytorch.callbacks.LambdaCallback(
        on_validation_end=lambda _, task: losses.append(task.val_metrics["loss"])
    )
    best = ModelCheckpoint("best", monitor="val/loss", mode="max")
    callbacks = [noting, best, EarlyStopping("val/loss", min_delta=99, patience=2)]
    trainer = plain_trainer(max_epochs=9, callbacks=callbacks, enable_checkpointing=True)
    trainer.fit(tiny(lp.Detector), data)
    assert trainer.current_epoch == len(losses) == 3
    assert f"epoch={np.argmax(losses)}" in best.best_model_path


def test_predict_and_forward_give_what_a_loaded_model_does(run):
    task, model, root = lp.Detector(weights=run), lp.load(run), sample_folder(256)
    batches = plain_trainer().predict(task, lp.PlantData(root, batch_size=50))
    results = [result for batch in batches for result in batch]
    assert len(results) == 120 and all("test" in result.source for result in results)
    assert len(batches[0].to_pandas()) == sum(map(len, batches[0])) > 0
    for result in [result for result in results if len(result)][:3]:
        (loaded,) = model.predict(result.source)
        np.testing.assert_allclose(result.boxes, loaded.boxes, atol=0.01)
        image = decode_image(result.source)
        (as_bytes,), (as_floats,) = task(image[None]), task([image / 255])
        torch.testing.assert_close(as_bytes.boxes, as_floats.boxes, atol=0.01, rtol=0)
        # Tensors are resized by another filter than files are.
        assert abs(as_bytes.boxes[0].numpy() - loaded.boxes).max(1).min() < 3


def test_a_checkpoint_loads_as_a_module_and_as_a_model_with_nothing_but_itself(data):
    task = tiny(lp.Detector, lr=np.float32(0.01), optimizer=partial(torch.optim.SGD, lr=0.1))
    (trainer := plain_trainer(max_epochs=1)).fit(task, data)
    trainer.save_checkpoint("a.ckpt")
    shutil.rmtree(data.root)
    settings = torch.load("a.ckpt", weights_only=True)["hyper_parameters"]
    assert json.loads(json.dumps(settings)) == settings and settings["optimizer"] == "custom"
    again, model = lp.Detector.load_from_checkpoint("a.ckpt"), lp.load("a.ckpt")
    torch.testing.assert_close(again.state_dict(), task.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(model.model.state_dict(), task.average.state_dict(), atol=0, rtol=0)
    assert again.hparams.lr == pytest.approx(0.01) and model.class_names == ["weed", "crop"]
    assert again.average.threshold == model.threshold == task.average.threshold


@pytest.mark.parametrize("name", ["backbone", "optimizer", "schedule", "_instantiator", "weights"])
def test_a_checkpoint_cannot_name_code_to_import(run, tmp_path, name):
    write(tmp_path / "planted.py", "open('ran', 'w')\n")
    checkpoint = torch.load(run / "checkpoints/last.ckpt")
    checkpoint["hyper_parameters"][name] = "planted:make"
    torch.save(checkpoint, "a.ckpt")
    assert lp.Detector.load_from_checkpoint("a.ckpt").is_built and not Path("ran").exists()


def test_a_fresh_module_takes_its_classes_and_size_from_a_checkpoint(run, trained):
    fresh = lp.Detector(**{**trained.hparams, "pretrained": False})
    data = lp.PlantData(sample_folder(256), image_size=96, batch_size=8)
    (scores,) = plain_trainer().validate(fresh, data, run / "checkpoints/last.ckpt", verbose=False)
    assert [scores] == plain_trainer().validate(trained, data, verbose=False)


def test_the_model_exists_before_a_trainer_if_its_classes_are_known():
    task = tiny(lp.Classifier, classes=["a", "b"], image_size=32)
    assert task.model.class_names == ["a", "b"] and task(torch.rand(5, 3, 40, 30)).shape == (5, 2)
    with pytest.raises(lp.UserError, match="no model yet.*`classes` and `image_size`"):
        _ = tiny(lp.Classifier).model
    assert not hasattr(tiny(lp.Classifier), "model")


@pytest.mark.parametrize(("trainer", "epochs"), [({}, 12), ({"max_epochs": 1}, 1)])
def test_length_and_scratch_factor_set_the_epochs(data, trainer, epochs):
    """Six images get twice the length, which random weights triple."""
    trainer = plain_trainer(limit_val_batches=0, **trainer)
    trainer.fit(tiny(lp.Detector, length=2, scratch_factor=3), data)
    assert trainer.current_epoch == epochs


def test_a_trained_module_matches_other_data_and_keeps_its_threshold(trained, tmp_path):
    root = shutil.copytree(sample_folder(256), tmp_path / "reordered")
    write(root / "data.yaml", "{names: [rosette, grass, clover], train: train, val: val}")
    for file in root.glob("*/*.txt"):
        lines = file.read_text().splitlines()
        write(file, "".join(f"{2 - int(line[0])}{line[1:]}\n" for line in lines))
    trained.average.threshold = 0.123
    same = plain_trainer().validate(trained, lp.PlantData(sample_folder(256), 64), verbose=False)
    assert plain_trainer().validate(trained, lp.PlantData(root), verbose=False) == same
    assert same[0]["val/map50"] > 0.05 and trained.average.threshold == 0.123
    write(root / "data.yaml", "{names: [rosette, grass, thistle], train: train, val: val}")
    with pytest.raises(lp.UserError, match="thistle, but the model knows only"):
        plain_trainer().validate(trained, lp.PlantData(root))


class Unfreeze(lightning.Callback):
    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == 1:
            self.before = copy.deepcopy(task.model.encoder.backbone.state_dict())
            task.model.requires_grad_()


def frozen_resnet(**options):
    return lp.Classifier(
        "resnet_light", backbone_options={"width": 8}, pretrained=False, freeze=True, **options
    )


def learnt(before, module):
    """The share of a module's parameters that differ from a state dict."""
    return np.mean([not torch.equal(p, before[name]) for name, p in module.named_parameters()])


@pytest.mark.parametrize("augment", [None, ["crop"]], ids=["cached features", "folded"])
def test_unfrozen_layers_learn_and_are_averaged_and_resumed(tmp_path, augment):
    data = lp.PlantData(class_folders(tmp_path / "a", 15), 32, 8, augment)
    task, unfreeze = frozen_resnet(), Unfreeze()
    (trainer := plain_trainer(max_epochs=2, callbacks=[unfreeze])).fit(task, data)
    for model in (task.model, task.average):
        assert learnt(unfreeze.before, model.encoder.backbone) > 0.9
    assert not any("forward" in vars(layer) for layer in task.modules())
    trainer.save_checkpoint("a.ckpt")
    plain_trainer(max_epochs=3).fit(resumed := frozen_resnet(), data, ckpt_path="a.ckpt")
    assert learnt(task.model.state_dict(), resumed.model) > 0.9


def test_lightnings_own_finetuning_callback_works(species):
    class Finetuned(lp.Classifier):
        backbone = property(lambda self: self.model.encoder.backbone)

    task = Finetuned("resnet_light", backbone_options={"width": 8}, pretrained=False)
    unfreeze = Unfreeze()
    callbacks = [BackboneFinetuning(1, train_bn=False), unfreeze]
    plain_trainer(max_epochs=2, callbacks=callbacks).fit(task, species)
    assert learnt(unfreeze.before, task.backbone) > 0.9


def test_an_optimiser_and_a_schedule_of_ones_own(species):
    optimizer = partial(torch.optim.Adagrad, lr=0.5)
    schedule = partial(torch.optim.lr_scheduler.StepLR, step_size=1, gamma=0.5)
    trainer = plain_trainer(max_epochs=3)
    trainer.fit(tiny(lp.Classifier, optimizer=optimizer, schedule=schedule), species)
    (used,) = trainer.optimizers
    assert type(used) is torch.optim.Adagrad and used.param_groups[0]["lr"] == 0.5 / 8

    plateau = partial(torch.optim.lr_scheduler.ReduceLROnPlateau, patience=0, threshold=0.99)
    trainer = plain_trainer(max_epochs=3)
    trainer.fit(tiny(lp.Classifier, optimizer=torch.optim.SGD, lr=0.01, schedule=plateau), species)
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.0001)


def test_a_metric_of_ones_own_is_logged_and_can_choose_the_epoch(species):
    metrics = {"mine": MulticlassAccuracy(3, average="micro")}
    task = tiny(lp.Classifier, metrics=metrics, monitor="mine")
    (trainer := plain_trainer(max_epochs=2, num_sanity_val_steps=1)).fit(task, species)
    assert trainer.callback_metrics["val/mine"] == pytest.approx(task.val_metrics["acc1"])
    (scores,) = trainer.test(task, species, verbose=False)
    assert scores["test/mine"] == pytest.approx(scores["test/acc1"]) and task.score > 0


def test_a_tasks_metric_is_a_torchmetric(trained):
    import torchmetrics

    (scores,) = plain_trainer().validate(trained, lp.PlantData(sample_folder(256)), verbose=False)
    metric = trained.evaluation.metric
    assert isinstance(metric, torchmetrics.Metric) and len(metric.records) == 120
    assert metric.compute()["map"] == pytest.approx(scores["val/map"])
    metric.reset()
    assert not metric.records
