"""One training run, from its settings to the files in its folder."""

import argparse
import gc
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from lightning_plants.core.samples import PRETRAIN, SPLITS
from lightning_plants.core.system.files import write_text
from lightning_plants.core.system.hardware import describe_device, keep_freed_memory
from lightning_plants.evaluation.scorer import has_truth
from lightning_plants.evaluation.scoring import score_model
from lightning_plants.models.file import save_model
from lightning_plants.runs import summary
from lightning_plants.runs.run_results import write_metrics, write_report, write_tables
from lightning_plants.runs.training import resuming
from lightning_plants.runs.training.devices import end_with_first_rank, leave_job
from lightning_plants.runs.training.early_ends import explaining_ends, resume_command
from lightning_plants.runs.training.loggers import forgiving, make_forgiving
from lightning_plants.runs.training.settings import Settings
from lightning_plants.runs.training.trainer_setup import make_trainer
from lightning_plants.runs.training.wandb_logger import start_wandb
from lightning_plants.training import run_folder as files
from lightning_plants.training.callbacks.best_weights import BestWeights
from lightning_plants.training.callbacks.checkpoints import LastCheckpoint, read_position
from lightning_plants.training.callbacks.divergence import DivergenceGuard
from lightning_plants.training.callbacks.history import History
from lightning_plants.training.callbacks.progress import RunProgress
from lightning_plants.training.panel import PanelWriter
from lightning_plants.training.run_folder import RunFolder


def train(settings: Settings, given: argparse.Namespace) -> None:
    """`given` holds the command's own arguments."""
    keep_freed_memory()
    run = Run(settings, given)
    with ExitStack() as held, explaining_ends(run.is_first, run.salvage):
        if run.prepare(held):
            run.train()
    if not run.is_first:
        leave_job(0)


class Run:
    """Everything that can be refused is checked before the run's folder is made or changed.

    Every rank runs this. Only the first has a `folder`, and prints.
    """

    def __init__(self, settings: Settings, given: argparse.Namespace) -> None:
        self.settings, self.task, self.data = settings, settings.model, settings.datamodule
        self.given, self.name = given, settings.recipes[0].name
        self.trial = make_trainer(settings, [], logger=False)
        self.is_first, self.device = self.trial.is_global_zero, self.trial.strategy.root_device
        end_with_first_rank(self.trial)
        self.folder: RunFolder | None = None
        self.resumed: Path | None = None  # the checkpoint that it goes on from
        self.best, self.checkpoint = BestWeights(), LastCheckpoint(None)

    def prepare(self, held: ExitStack) -> bool:
        """False if there is nothing left to do."""
        if self.data.root is None:
            self._say(summary.SAMPLE_NOTICE)
        self.task.build(self.trial, self.data)
        self.settings.record_choices()
        dataset, self.config = self.data.dataset, self.settings.dump()

        earlier = self.given.resume and resuming.find_run(self.given.out, self.name, self.config)
        if earlier and resuming.has_work(earlier):
            resuming.check_same_job(earlier, self.config, dataset)
            if (earlier / files.METRICS).is_file():
                self._say(f"{earlier} is finished already, and stays as it is.")
                return False

        self._say(summary.describe_data(dataset))
        self._say(f"Groups: {dataset.grouping}")
        if self.is_first:
            summary.print_notes(dataset)
        self._say(summary.describe_model(self.task.model, self.task.weights_origin))
        self._say(summary.describe_training(self.data, self.trial))
        if self.is_first:
            folder = RunFolder(earlier) if earlier else RunFolder.create(self.given.out, self.name)
            held.enter_context(folder.locked())
            self.folder = folder
        if earlier and (earlier / files.CHECKPOINT).is_file():
            self.resumed = earlier / files.CHECKPOINT
            self.checkpoint.held = read_position(self.resumed, self.trial.world_size)
            self._say(f"Resuming {earlier} after {self.checkpoint.held}.")
        if self.folder:
            write_text(self.folder.path / files.CONFIG, self.config)
            names = {split: [sample.name for sample in dataset.subset(split)] for split in SPLITS}
            self.folder.write_json(files.SPLIT, names)
            self.folder.write_json(files.FINGERPRINT, files.fingerprint(dataset.subset("train")))
            self.folder.write_json(files.DATA, resuming.data_record(dataset))
        return True

    def train(self) -> None:
        trainer, exit_code = self._trainer(), 1
        try:
            for logger in trainer.loggers:
                make_forgiving(logger)
                logger.log_hyperparams(yaml.safe_load(self.config))
            gc.freeze()  # the collector need not walk the libraries and the samples between steps
            gc.enable()
            trainer.fit(self.task, self.data, ckpt_path=self.resumed, weights_only=True)
            self._finish(trainer)
            exit_code = 0
        finally:
            gc.unfreeze()
            for logger in self._wandb(trainer):
                forgiving(logger.experiment.finish, logger)(exit_code)

    def _wandb(self, trainer: Trainer) -> list[WandbLogger]:
        return [own for own in trainer.loggers if self.is_first and isinstance(own, WandbLogger)]

    def _trainer(self) -> Trainer:
        given, home = self.settings.config_init.trainer, self.folder.path if self.folder else None
        saves = given.enable_checkpointing is not False
        path = (home or Path()) / files.CHECKPOINT if saves else None
        self.checkpoint, self.history = LastCheckpoint(path, self.given.save_every), History(home)
        self.panel = None
        if home and self.task.kind == PRETRAIN:
            upload = self.data.root is None or getattr(self.task, "log_photos", False)
            self.panel = PanelWriter(home / files.PANEL, upload)
        shows = self.is_first and given.enable_progress_bar is not False
        progress = RunProgress(self.history) if shows else None
        callbacks = (
            DivergenceGuard(),
            self.best,
            self.history,
            self.checkpoint,
            self.panel,
            progress,
        )
        logger = given.logger
        if logger in (None, True):
            logger = (home and start_wandb(home)) or False
        own: list[Callback] = list(filter(None, callbacks))
        root = given.default_root_dir or home
        return make_trainer(
            self.settings, own, logger=logger, default_root_dir=root, enable_progress_bar=shows
        )

    def salvage(self, goes_on: bool) -> str:
        """Save the best model of a run that ends early, and say what is kept."""
        if not (self.folder and self.checkpoint.held):
            return ""
        home = self.folder.path
        kept = f" The last good checkpoint is {home / files.CHECKPOINT} ({self.checkpoint.held})."
        if self.best.weights:
            with suppress(OSError):
                self._save_best()
                kept += f" The best model is {home / files.MODEL} (epoch {self.best.epoch})."
        return kept + f"\nTo go on: {resume_command(home, self.given)}" * goes_on

    def _save_best(self) -> None:
        if self.best.weights:
            self.task.average.load_state_dict(self.best.weights)
            self.task.average.threshold = self.best.threshold
        if self.folder:
            save_model(self.task.average, self.folder.path / files.MODEL)

    def _finish(self, trainer: Trainer) -> None:
        self._save_best()
        scorers = {
            split: score_model(self.task.average, self.data.loader(split, self.device))
            for split in ("val", "test")
            if has_truth(self.data.dataset.subset(split), self.task.kind)
        }
        if self.folder is None:
            return
        scores = {split: scorer.metrics() for split, scorer in scorers.items()}
        final = {f"best/{split}/{k}": v for split, own in scores.items() for k, v in own.items()}
        for logger in trainer.loggers:
            logger.log_metrics(final, trainer.global_step)
            logger.save()
        if self.panel:
            self.panel.write(trainer, scorers["val"].panel)  # type: ignore[attr-defined]
        write_tables(self.folder, scorers, self.given.predictions)
        epoch = self.best.epoch if self.best.weights else trainer.current_epoch
        try:
            for plot in self._report(scorers, epoch):
                for logger in self._wandb(trainer):
                    logger.log_image(f"report/{plot.stem}", [str(plot)], trainer.global_step)
        finally:
            rate = round(self.history.images_per_second, 2)
            write_metrics(
                self.folder, scorers, seconds=self.history.seconds, train_images_per_second=rate
            )

        which = f"The model of epoch {epoch}" if epoch else "The probe"
        print(f"Finished in {self.history.seconds:.0f} s. {which} scores:")
        summary.print_scores(scorers)
        print(f"Written to {self.folder.path}: {', '.join(self.folder.written())}")

    def _report(self, scorers: dict[str, Any], epoch: int) -> list[Path]:
        assert self.folder is not None
        devices = f"{self.trial.world_size} x " * (self.trial.world_size > 1)
        hardware = f"{devices}{describe_device(self.device)} in {self.trial.precision}"
        task, rows = self.task, self.history.rows
        return write_report(
            self.folder,
            training=(rows, epoch, hardware, task.weights_origin, self.data.augment, task.remarks),
            name=self.folder.path.resolve().name,
            dataset=self.data.dataset,
            scorers=scorers,
            is_synthetic=self.data.root is None,
            config=yaml.safe_load(self.config),
            area_limits=self.data.area_limits,
        )

    def _say(self, line: str) -> None:
        if self.is_first:
            print(line, flush=True)
