"""The part of a LightningModule that builds, saves and loads its model, and matches data to it."""

import copy
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule, Trainer

from lightning_plants.core.errors import UserError
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.registry import is_import_path
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.hardware import training_layout
from lightning_plants.core.system.output_folder import PathLike, as_path
from lightning_plants.core.task import Task
from lightning_plants.core.version import __version__
from lightning_plants.datamodules.loading.tensor_batches import survey
from lightning_plants.datamodules.loading.windows import trained_sizes
from lightning_plants.datamodules.module import PlantData
from lightning_plants.models.file import CHECKPOINT_VERSION, ModelFile, describe, read_checkpoint
from lightning_plants.models.model import Model
from lightning_plants.training import lightning_internals as internals
from lightning_plants.training.blueprint import Blueprint
from lightning_plants.training.fast_path import blocks
from lightning_plants.training.optimizer import CUSTOM, freeze_first
from lightning_plants.training.preflight import check_trainable, is_sharded


class NotBuilt(UserError, AttributeError):
    """The model was asked for before its classes were known."""


class ModelModule(LightningModule):
    """Holds `model` and `average`, which are built when the data shows their classes and size.

    From then on the model decides: data is brought to its classes and its preprocessing.
    """

    model: Model
    average: Model
    blueprint: Blueprint
    frozen_share: float

    def __init__(self) -> None:
        super().__init__()
        self.data: PlantData | None = None  # of the trainer's present call; None for a DataLoader
        self._checked: PlantData | None = None
        self._is_new = True  # whether its model has yet to meet training data
        self._layout = torch.channels_last

    @property
    def task(self) -> Task:
        return self.blueprint.task

    @property
    def is_built(self) -> bool:
        return "model" in dict(self.named_children())

    def __getattr__(self, name: str) -> Any:
        """Build `model` and `average` when they are first asked for, if enough is known."""
        if name in ("model", "average") and not self.is_built:
            self._adopt(self._new_model(internals.running_trainer(self)))
        return super().__getattr__(name)

    def _new_model(self, trainer: Trainer | None) -> Model:
        """A model for the trainer's data; or else the one that the arguments describe."""
        classes, size = self.hparams["classes"], self.hparams["image_size"]
        fits = trainer is not None and trainer.state.fn == "fit"
        if not (fits or classes) and (saved := self.blueprint.saved_model()):
            self._is_new = False
            return saved
        if trainer and isinstance(data := internals.data_source(trainer), PlantData):
            return self._model_for(data)
        if trainer:
            _, classes, side = survey(internals.data_loader(trainer), self.task.labels, classes)
            size = size or side
        elif not (size and classes):
            raise NotBuilt(
                f"This {type(self).__name__} has no model yet, as it takes its classes from the "
                "data. Fit it first, give it `classes` and `image_size`, or use "
                "`load_from_checkpoint`."
            )
        return self.blueprint.build(classes, Preprocessing(size))

    def _model_for(self, data: PlantData) -> Model:
        data.prepare_for(self.task, class_names=self.hparams["classes"])
        return self.blueprint.build(data.class_names, data.preprocessing)

    def _adopt(self, model: Model) -> None:
        self.model, self.average = model, copy.deepcopy(model).requires_grad_(False)
        freeze_first(model.encoder.backbone, self.frozen_share)

    def prepare(self, trainer: Trainer, data: PlantData) -> None:
        """Build the model if need be, and check that it can train on this data."""
        if not self.is_built:
            self._adopt(self._model_for(data))
        data.prepare_for(self.task, self.model.preprocessing, self.model.class_names)
        if data is not self._checked:
            lineage, ancestry = self.average.lineage, self.blueprint.ancestry
            if ancestry:
                data.earlier_sides = ancestry.earlier_sides
            check_trainable(self.model, data, trainer, self.hparams["checkpoint_activations"])
            if ancestry:
                ancestry.mark_trained_images(data.dataset)
                lineage = lineage or ancestry.passed_on(data.reader.usable)
            self.model.lineage = self.average.lineage = lineage.extended(
                data.dataset.subset("train")
            )
            self.model.sizes = self.average.sizes = trained_sizes(data.dataset.subset("train"))
            self._checked = data

    def setup(self, stage: str) -> None:
        trainer, source = self.trainer, internals.data_source(self.trainer)
        self.data = data = source if isinstance(source, PlantData) else None
        model = self.model
        if data and stage == "fit":
            self.prepare(trainer, data)
        elif data:
            data.prepare_for(self.task, model.preprocessing, model.class_names)
        self._layout = training_layout(model, trainer.strategy.root_device.type)
        if not hasattr(model, "unshard"):
            self.to(memory_format=self._layout)
        if stage == "fit" and self._is_new:
            self._is_new = False
            self.task.fit_to_labels(model, self._training_samples())
            self.average.load_state_dict(model.state_dict())
            self.before_first_step()

    def _training_samples(self) -> list[Sample]:
        if self.data:
            return self.data.photos("train")
        loader = internals.data_loader(self.trainer)
        return survey(loader, self.task.labels, self.model.class_names)[0]

    def before_first_step(self) -> None:
        """A hook for what a new model computes from its data, with all ranks joined."""

    def configure_model(self) -> None:
        if is_sharded(self.trainer) and not hasattr(self.model, "unshard"):
            blocks.shard(self.model, self.device_mesh["data_parallel"])  # type: ignore[index]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"format_version": CHECKPOINT_VERSION, "written_by": __version__}
        checkpoint |= describe(self.average)
        settings = {**self.hparams, **asdict(self.model.architecture)}
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = plain_settings(settings)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take over the checkpoint's classes, preprocessing and threshold."""
        if checkpoint.get("format_version", 0) < 3:  # which describes no model
            self._preprocess_as_released()
            return
        saved = ModelFile.of_checkpoint(as_path(self.trainer.ckpt_path or ""), checkpoint)
        model = self.model
        if (saved.class_names, saved.preprocessing) != (model.class_names, model.preprocessing):
            self._adopt(saved.build(vars(self.blueprint.architecture)))
            self.setup(self.trainer.state.fn or "")
        self.average.threshold, self.average.calibration = saved.threshold, saved.calibration
        self.average.lineage = self.model.lineage = saved.lineage
        self.average.sizes = self.model.sizes = saved.sizes
        self._is_new = False

    def _preprocess_as_released(self) -> None:
        """Go on with the colours, mean and deviation of every checkpoint that states none."""
        before = self.model.preprocessing
        plain = replace(before, mean=Preprocessing.mean, std=Preprocessing.std, bands=None)
        if before.channels > 3:
            self._adopt(self.blueprint.build(self.model.class_names, plain))
        if plain != before:
            self.model.preprocessing = self.average.preprocessing = plain
            self.setup(self.trainer.state.fn or "")

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: PathLike,
        map_location: Any = None,
        strict: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        """Rebuild a module from a checkpoint, with no data, no download and no code from the file.

        `kwargs` replace its saved arguments. Give your own parts, optimiser and metrics again.
        """
        checkpoint = read_checkpoint(path := as_path(checkpoint_path))
        saved = ModelFile.of_checkpoint(path, checkpoint)
        stored = checkpoint.get(cls.CHECKPOINT_HYPER_PARAMS_KEY)
        settings = plain_settings(stored or RunFolder.of_model(path).settings("model"))
        settings["pretrained"] = bool(settings.pop("weights", None) or settings.get("pretrained"))
        settings |= {"metrics": None, **vars(saved.trusted_architecture(kwargs))}
        scores = "loss", *saved.task.scores, *(kwargs.get("metrics") or ())
        if settings.get("monitor") not in scores:
            settings["monitor"] = None  # it was one of the user's own metrics
        kwargs.pop("weights_only", None)  # as it always is
        module = cls(**settings | kwargs)
        module._adopt(saved.build(kwargs))
        module.load_state_dict(checkpoint["state_dict"], strict is not False)
        module._is_new = False
        return module.to(map_location) if isinstance(map_location, str | torch.device) else module


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A module's arguments as JSON data, with a user's optimiser or schedule called `custom`."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return value.tolist() if hasattr(value, "tolist") else CUSTOM

    data = json.loads(json.dumps({k: v for k, v in settings.items() if k[0] != "_"}, default=plain))
    for name in data.keys() & {"optimizer", "schedule"}:
        if not isinstance(data[name], str) or is_import_path(data[name]):
            data[name] = CUSTOM
    return data
