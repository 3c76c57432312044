"""One training run, from its settings to the files in its folder."""

import gc
import sys
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lightning_plants.cli import summary
from lightning_plants.cli.settings import Settings
from lightning_plants.cli.trainer_setup import make_trainer
from lightning_plants.core.errors import UserError
from lightning_plants.core.files import write_text
from lightning_plants.core.hardware import keep_freed_memory
from lightning_plants.core.samples import SPLITS, describe_notes
from lightning_plants.evaluation.scoring import DetectionScorer, score_model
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
from lightning_plants.training.progress import RunProgress
from lightning_plants.training.run_folder import RunFolder
from lightning_plants.training.wandb_logger import start_wandb


def train(settings: Settings, out: Path | None, name: str) -> None:
    keep_freed_memory()
    try:
        Run(settings, out, name).train()
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise out_of_memory(str(error).partition(". ")[0] or "it ran out") from error
        raise


class Run:
    """Everything that can be refused is checked before the run's folder is made."""

    def __init__(self, settings: Settings, out: Path | None, name: str) -> None:
        self.settings, self.task, self.data = settings, settings.model, settings.datamodule
        self.summary: list[str] = []
        if self.data.root is None:
            self._say(summary.SAMPLE_NOTICE)
        trial = make_trainer(settings, [], logger=False)
        self.device = trial.strategy.root_device
        self.task.build(trial, self.data)
        dataset = self.data.dataset
        self._say(summary.describe_data(dataset))
        self._say(f"Groups: {dataset.grouping}")
        summary.print_notes(dataset)
        self._say(summary.describe_model(self.task.model, self.task.weights_origin))
        self._say(summary.describe_training(self.data, self.device, trial.precision))

        self.folder = RunFolder.create(out, name)
        write_text(self.folder.path / files.CONFIG, settings.dump())
        names = {split: [sample.name for sample in dataset.subset(split)] for split in SPLITS}
        self.folder.write_json(files.SPLIT, names)
        self.folder.write_json(files.FINGERPRINT, files.fingerprint(dataset.subset("train")))
        self.history = History(self.folder.path / files.HISTORY)
        self.best = BestWeights()
        self.checkpoint = LastCheckpoint(self.folder.path / files.CHECKPOINT)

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
                if isinstance(logger, WandbLogger):
                    logger.experiment.finish(exit_code)

    def _trainer(self) -> Trainer:
        given = self.settings.config_init.trainer
        callbacks: list[Callback] = [DivergenceGuard(), self.best, self.history]
        if given.enable_checkpointing is not False:
            callbacks.append(self.checkpoint)
        if given.enable_progress_bar is not False:
            callbacks.append(RunProgress(self.history))
        logger = given.logger
        if logger in (None, True):
            logger = start_wandb(self.folder.path) or False
        root = given.default_root_dir or self.folder.path
        return make_trainer(self.settings, callbacks, logger=logger, default_root_dir=root)

    def _fit(self, trainer: Trainer) -> None:
        gc.freeze()  # the collector need not walk the libraries and the samples between steps
        gc.enable()
        try:
            trainer.fit(self.task, self.data)
        except Diverged as error:
            raise UserError(f"{error}{self._salvage()}") from error
        except SIGTERMException:  # Lightning would exit with 0
            print(f"Stopped by SIGTERM.{self._salvage()}", file=sys.stderr)
            raise SystemExit(143) from None
        except SystemExit:  # Lightning's answer to Ctrl-C
            print(f"Interrupted.{self._salvage()}", file=sys.stderr)
            raise SystemExit(130) from None
        finally:
            gc.unfreeze()

    def _salvage(self) -> str:
        """Save the best model of a run that ends early, and say what is kept."""
        kept = ""
        if self.checkpoint.epoch:
            last = self.checkpoint
            kept += f" The last good checkpoint is {last.path} (epoch {last.epoch})."
        if self.best.weights:
            self._save_best()
            kept += f" The best model is {self.folder.path / FILE_NAME} (epoch {self.best.epoch})."
        return kept

    def _save_best(self) -> None:
        if self.best.weights:
            self.task.average.load_state_dict(self.best.weights)
            self.task.average.threshold = self.best.threshold
        save_model(self.task.average, self.folder.path / FILE_NAME)

    def _finish(self, trainer: Trainer) -> None:
        self._save_best()
        scorers: dict[str, DetectionScorer] = {
            split: score_model(self.task.average, self.data.loader(split, self.device))
            for split in ("val", "test")
            if any(sample.classes for sample in self.data.dataset.subset(split))
        }
        scores = {split: scorer.metrics() for split, scorer in scorers.items()}
        metrics: dict[str, Any] = {
            **scores,
            "seconds": round(seconds_since_launch(), 2),
            "train_images_per_second": round(self.history.images_per_second, 2),
        }
        self.folder.write_json(files.METRICS, metrics)
        final = {f"best/{split}/{k}": v for split, own in scores.items() for k, v in own.items()}
        for logger in trainer.loggers:
            logger.log_metrics(final, trainer.global_step)
            logger.save()

        from lightning_plants.reports.report import write_report

        epoch = self.best.epoch or trainer.current_epoch
        write_report(
            self.folder.path / files.REPORT,
            summary=self.summary,
            warnings=describe_notes(self.data.dataset.notes, 5),
            metrics=scores,
            rows=self.history.rows,
            best_epoch=epoch,
            validation=scorers["val"],
        )
        print(f"Finished in {seconds_since_launch():.0f} s. The model of epoch {epoch} scores:")
        for split, own in scores.items():
            print(f"  {split:4}  {summary.describe_overall(own)}")
        names = FILE_NAME, files.REPORT, files.METRICS, files.HISTORY, files.CONFIG, files.SPLIT
        written = [
            name for name in (*names, files.CHECKPOINT) if (self.folder.path / name).exists()
        ]
        print(f"Written to {self.folder.path}: {', '.join(written)}")

    def _say(self, line: str) -> None:
        """Print a line that the report repeats."""
        print(line, flush=True)
        self.summary.append(line)
