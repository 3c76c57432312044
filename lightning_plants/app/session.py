"""What one running app holds: its folder, whatever proposes, and its jobs."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning_plants.app import jobs, review
from lightning_plants.app.desk import Desk
from lightning_plants.app.labels import Labels
from lightning_plants.app.learning.tutor import Tutor
from lightning_plants.app.outliner import Outliner
from lightning_plants.app.photos import Photos
from lightning_plants.app.workspace import DONE, Workspace, holds
from lightning_plants.core.errors import UserError, require
from lightning_plants.core.samples import evenly
from lightning_plants.core.system.output_folder import PathLike
from lightning_plants.datamodules.disk_cache import digest
from lightning_plants.inference.frames import Frame

if TYPE_CHECKING:
    from lightning_plants.app.recogniser import Recogniser


class Session:
    """The state of one running app. The arguments are those of `lp.serve`."""

    def __init__(
        self,
        workspace: Workspace | None,
        model: PathLike | None = None,
        parts: Mapping[str, Any] | None = None,
        device: str | None = None,
    ) -> None:
        self._given, self._parts, self._device = model, parts or {}, device
        self._desk, self.photos = Desk(workspace) if workspace else None, Photos(workspace)
        self._tutor = Tutor(self._desk, self.photos, device) if self._desk else None
        self.outliner = Outliner(self.photos, device)
        self._loading: Future[Recogniser] | None = None
        self._lock = threading.RLock()
        self._source = "model" if model else self._setting("source", "learner")  # of proposals
        self.jobs: dict[str, jobs.Job] = {}  # the latest `training` and `table`
        self._awaited: jobs.Job | None = None  # the training whose model is to be loaded
        self._listing = digest(workspace and workspace.photos)
        self._forget_model()
        if self._desk:
            self._desk.on_save.append(self._forget_verdicts)

    def _setting(self, name: str, default: Any = None) -> Any:
        return self._desk.journal.setting(name, default) if self._desk else default

    def start(self) -> Future[Recogniser] | None:
        """Load the model and survey the labels in threads. Returns a given model's future."""
        if self._desk:
            threading.Thread(target=self._desk.workspace.survey, daemon=True).start()
        if self._given:
            return self._load(self._given, self._parts)
        if (trained := self._setting("run")) and Path(trained).exists():
            self._load(trained, {})
        elif self._source == "model":
            self._source = "learner"
        return None

    def close(self) -> None:
        for job in self.jobs.values():
            job.stop()
        for ranking in self.rankings.values():
            ranking.stop()
        self.outliner.close()
        if self._tutor:
            self._tutor.close()

    # The trained model.

    def _load(self, model: PathLike, parts: Mapping[str, Any]) -> Future[Recogniser]:
        future: Future[Recogniser] = Future()

        def work() -> None:
            try:
                from lightning_plants.app.recogniser import Recogniser

                future.set_result(Recogniser(model, parts, self._device))
            except Exception as error:
                future.set_exception(error)

        self._loading, self._parts = future, parts
        self._forget_model()
        threading.Thread(target=work, daemon=True).start()
        return future

    def _forget_model(self) -> None:
        self._found = lru_cache(64)(lambda number, _: self.recogniser.propose(self.frame(number)))
        self.rankings = {
            "doubt": review.Ranking(self._doubt, self.photos),
            "disagreement": review.Ranking(self._disagreement, self.photos),
        }

    @property
    def recogniser(self) -> Recogniser:
        if self._loading is None:
            raise UserError("There is no trained model. Train one, or start the app with one.")
        return self._loading.result()

    @property
    def desk(self) -> Desk:
        if self._desk is None:
            raise UserError("The app was started without a folder. Give --data.root.")
        return self._desk

    def frame(self, number: int) -> Frame:
        """A photo as the trained model reads it."""
        return self.photos.frame(number, self.recogniser.model.preprocessing.value_range)

    def found(self, number: int) -> dict[str, Any]:
        """What the trained model finds in a photo, cached until its file changes."""
        return self._found(number, self.photos.stamp(number))

    # Proposals and review.

    def choose_source(self, source: str) -> None:
        self._source = source
        self.desk.journal.set("source", source)

    def learnt(self, number: int, ahead: Sequence[int]) -> dict[str, Any] | None:
        """What the learner proposes for a photo; None while it has nothing to say."""
        return self._tutor.proposals(number, ahead) if self._tutor else None

    def _doubt(self, number: int) -> review.Verdict:
        return review.doubt(self.found(number), self.recogniser.model.threshold)

    def _disagreement(self, number: int) -> review.Verdict | None:
        model, desk = self.recogniser.model, self.desk
        labels = desk.workspace.load(self.photos.name(number), False)
        with desk.lock:
            matches = desk.classes.matches(model.class_names)
        return review.disagreement(self.found(number), labels, model.threshold, matches)

    def _forget_verdicts(self, names: Iterable[str]) -> None:
        self.rankings["disagreement"].forget(map(self.desk.number_of, names))

    def match(self, model_name: str, name: str) -> None:
        with self.desk.lock:
            self.desk.classes.match(model_name, name)
        self.rankings["disagreement"].forget(range(len(self.desk.workspace.photos)))

    def order(self, by: str) -> dict[str, Any]:
        """For doubt, of the photos still to do; for disagreement, of the labelled ones."""
        statuses, is_of_done = self.desk.workspace.statuses(), by == "disagreement"
        return self.rankings[by].order(
            [n for n, x in enumerate(statuses) if (x == DONE) == is_of_done]
        )

    def crops(self, name: str, start: int, most: int) -> dict[str, Any]:
        """The labels of a class from one photo on, and the photo to go on from, if any."""
        desk, crops = self.desk, list[Any]()
        statuses, drafts = desk.workspace.statuses(), set(desk.drafts())
        for number in range(start, len(statuses)):
            if len(crops) >= most:
                return {"crops": crops, "next": number}
            with suppress(UserError):
                if statuses[number] == DONE or number in drafts:
                    labels = desk.labels(self.photos.name(number))
                    crops += [
                        {
                            "number": number,
                            "place": place,
                            "box": labels.objects and labels.objects[place].box,
                        }
                        for place, own in enumerate(labels.names)
                        if own == name
                    ]
        return {"crops": crops, "next": None}

    # Jobs.

    def configs(self) -> list[str]:
        """Those that suit the labels, which are saved first."""
        self.desk.save()
        sample: list[Labels] = []
        for name in evenly(self.desk.labelled(), 200):
            with suppress(UserError):
                sample.append(self.desk.workspace.load(name, False))
        return jobs.configs_for(sample)

    def _begin(self, kind: str, name: str, arguments: Sequence[str]) -> jobs.Job:
        with self._lock:
            require(
                not (kind in self.jobs and self.jobs[kind].is_active), f"A {kind} is under way."
            )
            self.jobs[kind] = jobs.Job(name, arguments, self.desk.journal.folder)
            return self.jobs[kind]

    def train(self, config: str, epochs: int | None = None) -> None:
        require(config in self.configs(), f"{config} cannot train on these labels.")
        workspace = self.desk.workspace
        options = [f"--data.root={workspace.root}", *jobs.data_options(workspace)]
        options += [f"--trainer.max_epochs={epochs}"] if epochs else []
        options += ["--trainer.accelerator=cpu"] if self._device == "cpu" else []
        self._awaited = self._begin("training", config, ["fit", "-c", config, *options])

    def tabulate(self, what: str, scale: str | None) -> None:
        """Tabulate all photos: the model's `results` or `traits`, or the `labels`' traits."""
        self.desk.save()
        workspace = self.desk.workspace
        options = [f"--device={self._device}"] if self._device else []
        if what == "labels":
            options += [f"--data.format={workspace.format}"]
        else:
            model = str(Path(self.recogniser.source).expanduser().absolute())
            options += [f"--model.{kind}={part}" for kind, part in self._parts.items() if part]
        if what == "results":
            self._begin("table", "predict", ["predict", model, str(workspace.disk.root), *options])
            return
        options += [f"--model={model}"] if what == "traits" else []
        options += [f"--scale={scale}"] if scale else []
        self._begin("table", "measure", ["measure", str(workspace.disk.root), *options])

    def _follow_training(self) -> None:
        """Propose with the model of a training that has finished, and else let the learner work."""
        with self._lock:
            if (job := self._awaited) and not job.is_active:
                self._awaited = None
                if job.status == "finished":
                    self.desk.journal.set("run", str(job.folder))
                    self.choose_source("model")
                    self._load(job.folder, {})
            if self._tutor:
                self._tutor.switch(self._source == "learner")

    # What the page shows.

    def state(self) -> dict[str, Any]:
        """All that the page shows besides one photo. `tick` tells which of two is the later."""
        self._follow_training()
        loading, model, error = self._loading, None, None
        if loading and loading.done():
            error = loading.exception()
            model = None if error else loading.result().describe()
        state = {
            "tick": time.time_ns() // 1000,
            "listing": self._listing,
            "has_model": bool(loading),
            "model": model,
            "model_error": error and str(error),
            "source": self._source,
            "outline_error": self.outliner.error,
            "jobs": {kind: job.describe() for kind, job in self.jobs.items()},
        }
        if not (self._desk and self._tutor):
            return state
        desk, workspace, learner = self._desk, self._desk.workspace, self._tutor.model
        names = [name for own in (model, learner) if own for name in own["class_names"]]
        with desk.lock:
            return state | {
                "tick": time.time_ns() // 1000,
                "root": str(workspace.disk.root),
                "format": workspace.format,
                "may_choose": workspace.may_choose,
                "notes": workspace.notes,
                "holds": holds(workspace.format),
                "statuses": workspace.statuses(),
                "drafts": desk.drafts(),
                "classes": list(desk.classes.slots.items()),
                "matches": list(desk.classes.matches(names).items()),
                "can_undo": desk.journal.next_place(True) is not None,
                "can_redo": desk.journal.next_place(False) is not None,
                "learner": learner,
                "learner_status": self._tutor.status,
            }
