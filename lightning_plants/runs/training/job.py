"""One training run, from its settings to the files in its folder."""

import gc
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import WandbLogger

from lightning_plants.core import run_folder as files
from lightning_plants.core.errors import require
from lightning_plants.core.messages import by_caller, is_command_line, say
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.system.distributed import disband
from lightning_plants.core.system.files import write_text
from lightning_plants.core.system.hardware import describe_device, keep_freed_memory, respect_cores
from lightning_plants.core.system.output_folder import PathLike
from lightning_plants.datamodules.augment.pipeline import Augment
from lightning_plants.datamodules.checksums import data_record
from lightning_plants.evaluation.scoring import Evaluation, score_model
from lightning_plants.measuring.held_out import fitted_errors
from lightning_plants.models.file import save_model
from lightning_plants.runs import summary
from lightning_plants.runs.processes import fit_in_process
from lightning_plants.runs.run_results import write_metrics, write_report, write_tables
from lightning_plants.runs.training import resuming
from lightning_plants.runs.training.advice import advice
from lightning_plants.runs.training.devices import end_with_first_rank, launched_job, leave_job
from lightning_plants.runs.training.early_ends import explaining_ends
from lightning_plants.runs.training.loggers import forgiving, serving_run
from lightning_plants.runs.training.settings import Settings
from lightning_plants.runs.training.trainer_setup import (
    make_trainer,
    quiet_lightning,
    trainer_choices,
)
from lightning_plants.runs.training.wandb_logger import start_wandb, without_paths
from lightning_plants.training.callbacks.best_weights import BestWeights
from lightning_plants.training.callbacks.checkpoints import LastCheckpoint, read_position
from lightning_plants.training.callbacks.history import History
from lightning_plants.training.callbacks.previews import Previews
from lightning_plants.training.callbacks.progress import RunProgress
from lightning_plants.training.lightning_internals import skip_exchange_at_exit


class Job:
    """Trains one run. What can be refused is checked before its folder is made or changed.

    Every rank runs this. Only the first has a `folder`, and prints. The arguments are `fit`'s.
    """

    def __init__(
        self,
        settings: Settings,
        out: PathLike | None,
        resume: bool,
        predictions: bool,
        save_every: float | None,
    ) -> None:
        self.settings, self.module, self.data = settings, settings.model, settings.datamodule
        self.out, self.resume = out, resume
        self.predictions, self.save_every = predictions, save_every
        self.launched = psutil.Process().create_time() if is_command_line() else time.time()
        self.folder: RunFolder | None = None
        self.resumed: Path | None = None  # the checkpoint that it goes on from
        self.best, self.checkpoint = BestWeights(), LastCheckpoint(None)

    @property
    def has_several_ranks(self) -> bool:
        return trainer_choices(self.settings)["strategy"] != "auto"

    def run_as_command(self) -> RunFolder:
        """Train through `lightning fit`, in a process of its own."""
        request = self.settings.request
        earlier = self.resume and resuming.find_run(
            self.out, request.name, self.settings.dump(), is_resolved=False
        )
        folder = earlier or RunFolder.claim(self.out, request.name)
        options = ["--predictions"] if self.predictions else []
        options += [] if self.save_every is None else [f"--save_every={self.save_every}"]
        code = fit_in_process(folder, [*request.words, *options])
        require(code == 0, f"The run in {folder} has failed, for the cause above.")
        return folder

    def run(self) -> RunFolder:
        """Train in this process. Every rank but the first ends here."""
        keep_freed_memory()
        respect_cores()
        with quiet_lightning(), ExitStack() as held:
            held.callback(skip_exchange_at_exit)  # after an early end the other ranks are gone
            self.trial = make_trainer(self.settings, [], logger=False)
            self.is_first, self.device = self.trial.is_global_zero, self.trial.strategy.root_device
            end_with_first_rank(self.trial)
            with explaining_ends(self.is_first, self._save_what_is_there):
                earlier = self._prepare()
                if earlier and earlier.is_finished:
                    self._say(f"{earlier} is finished already, and stays as it is.")
                    self.folder = earlier
                else:
                    self._begin(earlier, held)
                    self._train()
        if not (self.is_first and self.folder):
            leave_job(0)
        return self.folder

    def _prepare(self) -> RunFolder | None:
        """Read the data and build the model. Returns the run that this one resumes, if any."""
        if self.data.root is None:
            self._say(summary.SAMPLE_NOTICE)
        request, config = self.settings.request, self.settings.dump()
        begun = resuming.find_run(self.out, request.name, config, False) if self.resume else None
        self.data.stored_split = resuming.stored_split(begun or request.repeated_run)
        self.module.prepare(self.trial, self.data)
        self.settings.record_choices()
        self.config, name = self.settings.dump(), self.settings.request.name
        earlier = resuming.find_run(self.out, name, self.config) if self.resume else None
        if earlier and any(map(earlier.has, (files.CHECKPOINT, files.METRICS, files.MODEL))):
            resuming.check_same_job(earlier, self.config, self.data.dataset)
        return earlier

    def _begin(self, earlier: RunFolder | None, held: ExitStack) -> None:
        """Say what is to be trained, take the folder, and record the settings and the data."""
        dataset = self.data.dataset
        self._say(summary.describe_data(dataset))
        self._say(f"Groups: {dataset.grouping}")
        if self.is_first:
            summary.print_notes(dataset)
        self._say(summary.describe_model(self.module.model, self.module.blueprint.origin))
        self._say(summary.describe_training(self.data, self.trial))
        if self.is_first:
            folder = earlier or RunFolder.claim(self.out, self.settings.request.name)
            held.enter_context(folder.locked())
            self.folder = folder
        if earlier and earlier.has(files.CHECKPOINT):
            self.resumed = earlier.path / files.CHECKPOINT
            self.checkpoint.held = read_position(self.resumed, self.trial.world_size)
            self._say(f"Resuming {earlier} after {self.checkpoint.held}.")
        if self.folder:
            write_text(self.folder.path / files.CONFIG, self.config)
            self.folder.record_images(dataset)
            self.folder.write_json(files.CHECKSUMS, data_record(dataset))

    def _train(self) -> None:
        trainer = self._trainer()
        with self._logging(trainer):
            gc.freeze()  # the collector need not walk the libraries and the samples between steps
            gc.enable()
            try:
                trainer.fit(self.module, self.data, ckpt_path=self.resumed, weights_only=True)
                self._finish(trainer)
            finally:
                gc.unfreeze()

    @contextmanager
    def _logging(self, trainer: Trainer) -> Iterator[None]:
        exit_code = 1
        with ExitStack() as undo:
            for logger in trainer.loggers:
                undo.enter_context(serving_run(logger, self.history.earlier_epochs))
                logger.log_hyperparams(without_paths(yaml.safe_load(self.config)))
            try:
                yield
                exit_code = 0
            finally:
                for logger in self._wandb(trainer):
                    forgiving(logger.experiment.finish, logger)(exit_code)

    def _wandb(self, trainer: Trainer) -> list[WandbLogger]:
        return [x for x in trainer.loggers if self.is_first and isinstance(x, WandbLogger)]

    def _trainer(self) -> Trainer:
        asked, home = self.settings.config_init.trainer, self.folder.path if self.folder else None
        saves = asked.enable_checkpointing is not False
        path = (home or Path()) / files.CHECKPOINT if saves else None
        self.checkpoint = LastCheckpoint(path, self.save_every)
        self.history = History(self.folder, self.launched)
        shows = self.is_first and asked.enable_progress_bar is not False
        callbacks = [self.best, self.history, self.checkpoint]
        callbacks += [Previews(home)] if home else []
        callbacks += [RunProgress(self.history)] if shows else []
        logger = asked.logger
        if logger is None or logger is True:
            logger = (home and start_wandb(home)) or False
        return make_trainer(
            self.settings,
            callbacks,
            logger=logger,
            default_root_dir=asked.default_root_dir or home,
            enable_progress_bar=shows,
            enable_autolog_hparams=False,  # the loggers get the whole config
        )

    def _save_what_is_there(self, can_resume: bool) -> str:
        """Save the best model of a run that ends early, and say what is kept."""
        if not (self.folder and self.checkpoint.held):
            return ""
        home = self.folder.path
        kept = f" The last good checkpoint is {home / files.CHECKPOINT} ({self.checkpoint.held})."
        if self.best.weights:
            with suppress(OSError):
                self._save_best()
                kept += f" The best model is {home / files.MODEL} (epoch {self.best.epoch})."
        words = ["lightning", "fit", "-c", str(home / files.CONFIG), "--out", str(home), "--resume"]
        command = shlex.join([*words, "--predictions"] if self.predictions else words)
        command += "  # under the same torchrun or srun" if launched_job() else ""
        call = f"the same call, with out={str(home)!r} and resume=True"
        return f"{kept}\nTo go on: {by_caller(command, call)}" if can_resume else kept

    def _save_best(self) -> None:
        self.best.restore(self.module)
        if self.folder:
            save_model(self.module.average, self.folder.path / files.MODEL)

    def _finish(self, trainer: Trainer) -> None:
        self.best.restore(self.module)
        self.module.finish_model(self.device)
        self._save_best()
        evaluations = {
            split: score_model(self.module.average, self.data.loader(split, self.device))
            for split in ("val", "test")
            if self.module.task.labels.has_truth(self.data.dataset.subset(split))
        }
        disband()
        if self.folder is None:
            return
        if self.module.task.is_measured:
            self.module.average.calibration |= fitted_errors(evaluations.values())
            save_model(self.module.average, self.folder.path / files.MODEL)
        final = {
            f"best/{split}/{name}": value
            for split, evaluation in evaluations.items()
            for name, value in evaluation.metrics().items()
        }
        for logger in trainer.loggers:
            logger.log_metrics(final, trainer.global_step)
            logger.save()
        self.module.write_preview(self.folder.path, evaluations["val"])
        write_tables(self.folder, evaluations, self.predictions)
        epoch = self.best.epoch if self.best.weights else trainer.current_epoch
        try:
            for plot in self._report(self.folder, evaluations, epoch):
                for logger in self._wandb(trainer):
                    logger.log_image(f"report/{plot.stem}", [str(plot)], trainer.global_step)
        finally:
            rate = round(self.history.images_per_second, 2)
            write_metrics(
                self.folder, evaluations, seconds=self.history.seconds, train_images_per_second=rate
            )
        which = f"The model of epoch {epoch}" if epoch else "The probe"
        say(f"Finished in {self.history.seconds:.0f} s. {which} scores:")
        say("\n".join(summary.score_lines(evaluations)))
        scores, train = evaluations["val"].overall(), self.data.photos("train")
        is_pretrained = self.module.blueprint.is_pretrained
        for line in advice(self.module.average, scores, self.history.rows, train, is_pretrained):
            say(line)
        say(f"Written to {self.folder}: {', '.join(self.folder.written())}")

    def _report(
        self, folder: RunFolder, evaluations: Mapping[str, Evaluation], epoch: int
    ) -> list[Path]:
        ranks, module, data = self.trial.world_size, self.module, self.data
        hardware = describe_device(self.device)
        views = data.features.get("train")
        is_plain = views is not None and views.count == 1
        backbone = list(module.model.encoder.backbone.parameters())
        frozen = sum(p.numel() for p in backbone if not p.requires_grad)
        return write_report(
            folder,
            training={
                "rows": self.history.rows,
                "best_epoch": epoch,
                "hardware": f"{ranks} x {hardware}" if ranks > 1 else hardware,
                "precision": self.trial.precision,
                "weights": module.blueprint.origin,
                "is_pretrained": module.blueprint.is_pretrained,
                "frozen_share": frozen / max(1, sum(p.numel() for p in backbone)),
                "augment": data.augment if epoch and not is_plain else Augment(()),
            },
            name=folder.path.resolve().name,
            dataset=data.dataset,
            evaluations=evaluations,
            is_synthetic=data.root is None,
            config=yaml.safe_load(self.config),
            area_limits=data.area_limits,
        )

    def _say(self, line: str) -> None:
        if self.is_first:
            say(line)
