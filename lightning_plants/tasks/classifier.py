"""Naming the class of a whole image, by full training or by a probe on a frozen backbone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.structures import Batch
from lightning_plants.core.system.distributed import gathered
from lightning_plants.datamodules.augment.pipeline import Augment
from lightning_plants.datamodules.loading.feature_loader import FeatureLoader, Views
from lightning_plants.datamodules.loading.order import balancing_weights
from lightning_plants.datamodules.module import PlantData
from lightning_plants.evaluation.scoring import score_model
from lightning_plants.models.model import Model
from lightning_plants.tasks.base import Task
from lightning_plants.training.optimizer import freeze_first
from lightning_plants.training.probe import TWO_WAY, FeatureStore, head_only, solve_head

_STATISTICS_IMAGES = 512


class Classifier(Task):
    """Names the class of each image.

    Args:
        label_smoothing: The share of each label that is spread over all classes.
        probe_first: Start by solving for the head alone, on the frozen backbone. If that reaches
            this top-1 on validation, the backbone stays frozen; otherwise it is fine-tuned.
    """

    kinds = ("classify",)
    default_head = "linear"

    def __init__(
        self,
        backbone: str | None = None,
        head: str | None = None,
        *,
        label_smoothing: float = 0.0,
        probe_first: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(backbone, head, **kwargs)
        require(
            0 <= label_smoothing < 1,
            f"--model.label_smoothing is {label_smoothing}. Give 0 or more, under 1.",
        )
        require(0 <= (probe_first or 0) <= 1, f"--model.probe_first is {probe_first}. Give 0 to 1.")
        self.label_smoothing = label_smoothing
        # Random weights have no features worth probing.
        self.probe_first = probe_first if self.is_pretrained else None
        self._prepared = self._on_features = False

    def fit_to_data(self, model: Model, data: PlantData) -> None:
        dataset = data.dataset
        trained = {sample.label for sample in dataset.subset("train")}
        held_out = {sample.label for split in ("val", "test") for sample in dataset.subset(split)}
        missing = [dataset.class_names[label] for label in sorted(held_out - trained)]  # type: ignore[index, type-var]
        require(
            not missing,
            f"These classes have validation or test images but none to train on: "
            f"{comma_list(missing)}. "
            "Move some into training, or mend their names; `lightning audit` shows the counts.",
        )
        require(
            len(trained) > 1,
            f"{dataset.root} has only one class to train on. A classifier needs two or more.",
        )

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and not self._prepared:
            self._prepared = True
            if self.frozen_share == 1 or self.probe_first is not None:
                self._prepare_probe()

    def _prepare_probe(self) -> None:
        """Here, and not in `build`, so that the ranks can share the work."""
        data, head, device = self.data, self.model.head, self.trainer.strategy.root_device
        self.average.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        train, probs = data.dataset.subset("train"), data.augment.probs
        solves = self.probe_first is not None
        once = probs.keys() <= set(TWO_WAY) and self.frozen_share == 1 and not self._sharded
        with self.trainer.precision_plugin.forward_context():
            store = FeatureStore(self.average, data, device)
            step = 1 if once or solves else max(1, len(train) // _STATISTICS_IMAGES)
            views = {"train": store.views(train[::step], probs if once else {})}
            if once or solves:
                views["val"] = store.views(data.dataset.subset("val"), {})
        if hasattr(head, "fit_to_features"):
            head.to(device).fit_to_features(views["train"].pooled[0].to(device))
        if solves:
            once |= self._solve(views) and not self._sharded
        self.average.head.load_state_dict(head.state_dict())
        if once:
            freeze_first(self.model.encoder.backbone, 1)
            data.features, self._on_features = views, True
            if len(views["train"].probs) == 1:
                data.augment = Augment(())  # as the report should say

    def _solve(self, views: dict[str, Views]) -> bool:
        """Fit the head, offer it as epoch 0, and say whether it is good enough."""
        data, device = self.data, self.trainer.strategy.root_device
        train = data.dataset.subset("train")
        weights = balancing_weights(train) if data.balance else np.ones(len(train))
        labels = torch.tensor([sample.label for sample in train])
        weighed = torch.from_numpy(weights / weights.mean()).float()
        solve_head(self.model.head.to(device), views["train"].pooled[0], labels, weighed)
        self.average.head.load_state_dict(gathered(self.model.head.cpu().state_dict())[0])
        self.model.head.load_state_dict(self.average.head.state_dict())
        loader = FeatureLoader(data.loader("val", device), views["val"])
        self.val_metrics = score_model(head_only(self.average), loader).overall()
        top1 = self.val_metrics["acc1"]
        enough = self.frozen_share == 1 or top1 >= (self.probe_first or 0)
        outcome = "it stays frozen" if enough else "it is fine-tuned next"
        self.remarks.append(f"Probe: validation top-1 {top1:.3f} on the frozen backbone; {outcome}")
        return enough

    def stepped(self, model: Model) -> Model:
        return head_only(model) if self._on_features else model

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if self.label_smoothing and (classes := batch.targets.classes) is not None:
            classes = classes * (1 - self.label_smoothing) + self.label_smoothing / classes.shape[1]
            batch = batch._replace(targets=batch.targets._replace(classes=classes))
        return super().training_step(batch, batch_idx)
