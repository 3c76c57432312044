"""Naming the class of a whole image, by full training or by a probe on a frozen backbone."""

from collections import defaultdict
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import torch

from lightning_plants.core.errors import check_range, require
from lightning_plants.core.protocols import FitsToFeatures
from lightning_plants.core.samples import evenly
from lightning_plants.core.structures import Targets
from lightning_plants.core.system.distributed import gathered
from lightning_plants.datamodules.loading.feature_loader import FeatureLoader, Views
from lightning_plants.datamodules.loading.order import balancing_weights
from lightning_plants.datamodules.module import PlantData
from lightning_plants.evaluation.scoring import score_model
from lightning_plants.models.novelty import Novelty, reference_count
from lightning_plants.tasks.classify import Classify
from lightning_plants.training.callbacks.best_weights import BestWeights
from lightning_plants.training.module import PlantModule
from lightning_plants.training.optimizer import freeze_first
from lightning_plants.training.preflight import is_sharded
from lightning_plants.training.probe import TWO_WAY, FeatureStore, solve_head

_STATISTICS_IMAGES = 512


class Classifier(PlantModule):
    """Names the class of each image.

    Args:
        label_smoothing: The share of each label that is spread over all classes.
        probe_first: Start by solving for the head alone, on the frozen backbone. If that reaches
            this top-1 on validation, the backbone stays frozen; otherwise it is fine-tuned.
    """

    task_class = Classify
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
        check_range("--model.probe_first", probe_first, 0, 1)
        self.label_smoothing = label_smoothing
        # Random weights have no features worth probing.
        self.probe_first = probe_first if self.blueprint.is_pretrained else None

    def before_first_step(self) -> None:
        if self.data and (self.frozen_share == 1 or self.probe_first is not None):
            self._prepare_probe(self.data)

    def _prepare_probe(self, data: PlantData) -> None:
        """Compute the frozen backbone's features, and train on those alone where that will do."""
        head, device = self.model.head, self.trainer.strategy.root_device
        is_whole = not is_sharded(self.trainer)
        self.average.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        train, probs = data.photos("train"), data.augment.probs
        solves = self.probe_first is not None
        once = probs.keys() <= set(TWO_WAY) and self.frozen_share == 1 and is_whole
        with self.trainer.precision_plugin.forward_context():
            store = FeatureStore(self.average, data, device)
            step = 1 if once or solves else max(1, len(train) // _STATISTICS_IMAGES)
            views = {"train": store.views(train[::step], probs if once else {})}
            if once or solves:
                views["val"] = store.views(data.photos("val"), {})
        if isinstance(head, FitsToFeatures):
            self.model.head.to(device)
            head.fit_to_features(views["train"].pooled[0].to(device))
        if solves:
            once |= self._solve(data, views) and is_whole
        self.average.head.load_state_dict(head.state_dict())
        if once:
            freeze_first(self.model.encoder.backbone, 1)
            data.features = dict(views)

    def _solve(self, data: PlantData, views: dict[str, Views]) -> bool:
        """Fit the head, offer it as epoch 0, and say whether it is good enough."""
        device = self.trainer.strategy.root_device
        train = data.photos("train")
        weights = balancing_weights(train) if data.balance else np.ones(len(train))
        labels = torch.tensor([sample.label for sample in train])
        weighed = torch.from_numpy(weights / weights.mean()).float()
        solve_head(self.model.head.to(device), views["train"].pooled[0], labels, weighed)
        self.average.head.load_state_dict(gathered(self.model.head.cpu().state_dict())[0])
        self.model.head.load_state_dict(self.average.head.state_dict())
        loader = FeatureLoader(data.loader("val", device), views, "val")
        self.val_metrics = score_model(self.average, loader).overall()
        top1 = self.val_metrics["acc1"]
        enough = self.frozen_share == 1 or top1 >= (self.probe_first or 0)
        outcome = "it stays frozen" if enough else "it is fine-tuned next"
        self.remarks.append(f"Probe: validation top-1 {top1:.3f} on the frozen backbone; {outcome}")
        return enough

    def on_train_start(self) -> None:
        super().on_train_start()
        self.average.novelty = None

    def on_train_end(self) -> None:
        """Fit the rule for unknown photos, unless a run will do so for its best epoch."""
        callbacks = self.trainer.callbacks
        if not any(isinstance(callback, BestWeights) for callback in callbacks):
            self.finish_model(self.device)

    @torch.no_grad()
    def finish_model(self, device: torch.device) -> None:
        """Fit the rule that marks photos `unknown`, on the features that the model has now."""
        if not (data := self.data):
            return
        model = self.average.eval().to(device)
        count = reference_count(model.encoder.feature_specs[-1].channels, len(model.class_names))
        by_class = defaultdict(list)
        for sample in data.photos("train"):
            by_class[sample.label].append(sample)
        in_turn = filter(None, chain.from_iterable(zip_longest(*by_class.values())))
        splits = list(islice(in_turn, count)), evenly(data.photos("val"), _STATISTICS_IMAGES)
        with self.trainer.precision_plugin.forward_context():  # as a probe's were, and are cached
            store = FeatureStore(model, data, device)
            train, val = (store.views(samples, {}).pooled[0] for samples in splits)
        model.novelty = Novelty.fitted(train, val)

    def training_targets(self, targets: Targets) -> Targets:
        if not (smoothing := self.label_smoothing) or (classes := targets.classes) is None:
            return targets
        return targets._replace(classes=classes * (1 - smoothing) + smoothing / classes.shape[1])
