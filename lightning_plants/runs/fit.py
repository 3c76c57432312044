"""`lp.fit`."""

import os
from collections.abc import Sequence

from lightning_plants.core.errors import check_range, require
from lightning_plants.core.messages import is_command_line, spelling
from lightning_plants.core.registry import REGISTRIES, is_import_path
from lightning_plants.core.run_folder import CONFIG, RunFolder
from lightning_plants.core.system.output_folder import PathLike, check_free
from lightning_plants.runs.run import Run
from lightning_plants.runs.training.devices import is_first_rank, launched_job
from lightning_plants.runs.training.request import Configs, Request, Section


@spelling("dicts")
def fit(
    config: Configs,
    root: PathLike | None = None,
    *,
    out: PathLike | None = None,
    seed: int | None = None,
    resume: bool = False,
    model: Section = None,
    data: Section = None,
    trainer: Section = None,
    dataset: str | None = None,
    predictions: bool = False,
    save_every: float | None = None,
    args: Sequence[str] = (),
) -> Run:
    """Train a model, score it, and write its run folder, as `lightning fit` does.

    Args:
        config: A shipped config's name or a YAML file's path; or several, of which the last wins.
        root: The folder of images and labels. Without one, a synthetic sample.
        out: The run's folder; by default runs/<config>-<n>.
        seed: Of the weights, the order and the augmentation; by default the config's.
        resume: Go on from the run's last checkpoint, or start afresh if it has none.
        model: Arguments of the LightningModule, over the config's.
        data: Arguments of `PlantData`, likewise.
        trainer: Arguments of Lightning's `Trainer`, likewise. Callbacks and loggers may be objects.
        dataset: The name of a known data set, whose format and split are used.
        predictions: Whether to write each held-out image's prediction to predictions.csv.
        save_every: The seconds between checkpoints; by default 60, or more if saving is slow.
        args: Further settings, as the words of a command line.
    """
    check_range("--save_every", save_every, 0)
    resume |= os.environ.get("SLURM_RESTART_COUNT", "0") != "0"  # the job was queued again
    if resume and out and RunFolder(out).is_begun:
        require(bool(config), f"Name the run's config too: -c {RunFolder(out).path / CONFIG}")
    elif is_first_rank():
        check_free(out)
    sections = {"model": model, "data": data, "trainer": trainer}
    request = Request.of(config, root, seed=seed, dataset=dataset, args=args, **sections)
    request.resumes, request.out = resume, out
    settings = request.settings()

    from lightning_plants.runs.training.job import Job

    job = Job(settings, out, resume, predictions, save_every)
    # Lightning starts the other ranks by running the whole script again, which no notebook and few
    # scripts can bear. The command can.
    is_delegated = not (is_command_line() or launched_job() or request.objects)
    folder = job.run_as_command() if is_delegated and job.has_several_ranks else job.run()
    names = {kind: settings.config.model.init_args[kind] or "" for kind in REGISTRIES}
    return Run(folder, **{kind: name for kind, name in names.items() if is_import_path(name)})
