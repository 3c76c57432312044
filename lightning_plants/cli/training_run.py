"""One training run, from its settings to the files in its folder."""

import contextlib
import gc
import sys
import time
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lightning_plants.cli import summary
from lightning_plants.cli.devices import end_with_first_rank, leave_job
from lightning_plants.cli.run_results import write_results
from lightning_plants.cli.settings import Settings
from lightning_plants.cli.trainer_setup import make_trainer
from lightning_plants.core.errors import UserError
from lightning_plants.core.files import write_text
from lightning_plants.core.hardware import keep_freed_memory
from lightning_plants.core.samples import PRETRAIN, SPLITS, describe_notes
from lightning_plants.evaluation.scorer import has_truth
from lightning_plants.evaluation.scoring import score_model
from lightning_plants.model_file import FILE_NAME, save_model
from lightning_plants.training import run_folder as files
from lightning_plants.training.checkpoints import (
    BestWeights,
    Diverged,
    DivergenceGuard,
    LastCheckpoint,
)
from lightning_plants.training.history import History, seconds_since_launch
from lightning_plants.training.memory import is_out_of_memory, out_of_memory
from lightning_plants.training.panel import PanelWriter
from lightning_plants.training.progress import RunProgress
from lightning_plants.training.run_folder import RunFolder
from lightning_plants.training.wandb_logger import start_wandb

_SAVE_GRACE_SECONDS = 15
_LOST_RANK = ("Connection closed by peer", "Connection reset by peer", "NCCL", "gloo")


def train(settings: Settings, out: Path | None, name: str, predictions: bool = False) -> None:
    keep_freed_memory()
    try:
        run = Run(settings, out, name, predictions)
        run.train()
        if not run.is_first:
            leave_job(0)
    except (RuntimeError, MemoryError) as error:
        cause = str(error).partition(". ")[0]
        if is_out_of_memory(error):
            raise out_of_memory(cause or "it ran out") from error
        if any(sign in str(error) for sign in _LOST_RANK):
            print(
                f"Another process of this job has died or cannot be reached: {error}",
                file=sys.stderr,
            )
            leave_job(1)
        raise


class Run:
    """Everything that can be refused is checked before the run's folder is made.

    Every rank runs this. Only the first has a `folder`, and prints.
    """

    def __init__(self, settings: Settings, out: Path | None, name: str, predictions: bool) -> None:
        self.settings, self.task, self.data = settings, settings.model, settings.datamodule
        self.predictions = predictions
        self.summary: list[str] = []
        trial = make_trainer(settings, [], logger=False)
        self.is_first, self.device = trial.is_global_zero, trial.strategy.root_device
        end_with_first_rank(trial)
        if self.data.root is None:
            self._say(summary.SAMPLE_NOTICE)
        self.task.build(trial, self.data)
        dataset = self.data.dataset
        settings.record_choices()
        self._say(summary.describe_data(dataset))
        self._say(f"Groups: {dataset.grouping}")
        if self.is_first:
            summary.print_notes(dataset)
        self._say(summary.describe_model(self.task.model, self.task.weights_origin))
        self._say(summary.describe_training(self.data, trial))

        self.folder = RunFolder.create(out, name) if self.is_first else None
        if self.folder:
            write_text(self.folder.path / files.CONFIG, settings.dump())
            names = {split: [sample.name for sample in dataset.subset(split)] for split in SPLITS}
            self.folder.write_json(files.SPLIT, names)
            self.folder.write_json(files.FINGERPRINT, files.fingerprint(dataset.subset("train")))
        self.history = History(self.folder.path / files.HISTORY if self.folder else None)
        self.best = BestWeights()
        self.checkpoint = LastCheckpoint(
            (self.folder.path if self.folder else Path()) / files.CHECKPOINT
        )
        self.panel = None
        if self.folder and self.task.kind == PRETRAIN:
            upload = self.data.root is None or getattr(self.task, "log_photos", False)
            self.panel = PanelWriter(self.folder.path / files.PANEL, upload)

    def train(self) -> None:
        trainer = self._trainer()
        exit_code = 1
        try:
            for logger in trainer.loggers:
                logger.log_hyperparams(yaml.safe_load(self.settings.dump()))
            self._fit(trainer)
            self._finish(trainer)
            exit_code = 0
        finally:
            for logger in trainer.loggers:
                if self.is_first and isinstance(logger, WandbLogger):
                    logger.experiment.finish(exit_code)

    def _trainer(self) -> Trainer:
        given = self.settings.config_init.trainer
        callbacks: list[Callback] = [DivergenceGuard(), self.best, self.history]
        if given.enable_checkpointing is not False:
            callbacks.append(self.checkpoint)
        if self.panel:
            callbacks.append(self.panel)
        shows = self.is_first and given.enable_progress_bar is not False
        if shows:
            callbacks.append(RunProgress(self.history))
        logger = given.logger
        if logger in (None, True):
            logger = (self.folder and start_wandb(self.folder.path)) or False
        root = given.default_root_dir or (self.folder and self.folder.path)
        return make_trainer(
            self.settings,
            callbacks,
            logger=logger,
            default_root_dir=root,
            enable_progress_bar=shows,
        )

    def _fit(self, trainer: Trainer) -> None:
        gc.freeze()  # the collector need not walk the libraries and the samples between steps
        gc.enable()
        try:
            trainer.fit(self.task, self.data)
        except Diverged as error:
            if self.is_first:
                raise UserError(f"{error}{self._salvage()}") from error
            self._leave_to_first_rank(2)
        except (SIGTERMException, SystemExit) as stop:  # Lightning would exit with 0 or 1
            is_signal = isinstance(stop, SIGTERMException)
            if self.is_first:
                said = "Stopped by SIGTERM." if is_signal else "Interrupted."
                print(f"{said}{self._salvage()}", file=sys.stderr)
                raise SystemExit(143 if is_signal else 130) from None
            self._leave_to_first_rank(143 if is_signal else 130)
        finally:
            gc.unfreeze()

    @staticmethod
    def _leave_to_first_rank(code: int) -> None:
        """A rank that failed at once would get the first one killed while it saves."""
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(_SAVE_GRACE_SECONDS)
        raise SystemExit(code)

    def _salvage(self) -> str:
        """Save the best model of a run that ends early, and say what is kept."""
        kept = ""
        if self.checkpoint.epoch:
            last = self.checkpoint
            kept += f" The last good checkpoint is {last.path} (epoch {last.epoch})."
        if self.best.weights and self.folder:
            self._save_best()
            kept += f" The best model is {self.folder.path / FILE_NAME} (epoch {self.best.epoch})."
        return kept

    def _save_best(self) -> None:
        if self.best.weights:
            self.task.average.load_state_dict(self.best.weights)
            self.task.average.threshold = self.best.threshold
        if self.folder:
            save_model(self.task.average, self.folder.path / FILE_NAME)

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
        metrics: dict[str, Any] = {
            **scores,
            "seconds": round(seconds_since_launch(), 2),
            "train_images_per_second": round(self.history.images_per_second, 2),
        }
        final = {f"best/{split}/{k}": v for split, own in scores.items() for k, v in own.items()}
        for logger in trainer.loggers:
            logger.log_metrics(final, trainer.global_step)
            logger.save()
        if self.panel:
            self.panel.write(trainer, scorers["val"].panel)  # type: ignore[attr-defined]
        write_results(self.folder, metrics, scorers, self.predictions)

        from lightning_plants.reports.report import write_report

        epoch = self.best.epoch if self.best.weights else trainer.current_epoch
        write_report(
            self.folder.path / files.REPORT,
            summary=[*self.summary, *self.task.remarks],
            warnings=describe_notes(self.data.dataset.notes, 5),
            metrics=scores,
            rows=self.history.rows,
            best_epoch=epoch,
            scorers=scorers,
        )
        which = f"The model of epoch {epoch}" if epoch else "The probe"
        print(f"Finished in {seconds_since_launch():.0f} s. {which} scores:")
        for split, own in scores.items():
            print(f"  {split:4}  {summary.describe_overall(own)}")
        print(f"Written to {self.folder.path}: {', '.join(self.folder.written())}")

    def _say(self, line: str) -> None:
        """Print a line that the report repeats."""
        if self.is_first:
            print(line, flush=True)
        self.summary.append(line)
