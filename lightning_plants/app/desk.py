"""Editing a folder: each photo's draft, saving it, and one history for all photos and classes."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from lightning_plants.app.classes import Classes
from lightning_plants.app.labels import Labels
from lightning_plants.app.workspace import DONE, Conflict, Workspace, check_holds, holds
from lightning_plants.core.errors import UserError, require
from lightning_plants.datamodules.disk_cache import digest


def key_of(name: str) -> str:
    """What a photo goes by in the journal and in edits, whatever others join its folder."""
    return digest(name)[:16]


class Sheet(BaseModel):
    """A photo's labels as the user has them, saved or not."""

    labels: Labels
    revision: str  # of its last edit, on which the next one must build
    version: str  # of its labels on disk, when they were last read or written
    saved: str  # the fingerprint of those
    photo_bytes: int  # by which another photo of the same name shows

    @property
    def is_draft(self) -> bool:
        return self.labels.fingerprint() != self.saved


class Recast(BaseModel):
    """A class is renamed; or else merged into `new`; or, with no such, removed."""

    old: str
    new: str | None
    is_renaming: bool
    slot: int
    places: dict[str, Any] = {}  # where the folder's files declared it


class Step(BaseModel):
    """What one undo takes back."""

    before: dict[str, Labels]  # by the photos' keys
    after: dict[str, Labels]
    is_saved: bool = False  # at once, as a change to photos that are not open is
    recast: Recast | None = None


class Desk:
    """Edits a workspace. Its methods may be called from several threads."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.journal, self.lock = workspace, workspace.journal, workspace.lock
        self.classes = Classes(workspace)
        self.on_save: list[Callable[[Iterable[str]], None]] = []  # are told the photos' names

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {key_of(name): number for number, name in enumerate(self.workspace.photos)}

    def name_of(self, key: str) -> str:
        require(key in self._numbers, "That photo is no longer in the folder.")
        return self.workspace.photos[self._numbers[key]]

    def number_of(self, name: str) -> int:
        return self._numbers[key_of(name)]

    def drafts(self) -> list[int]:
        """The numbers of the photos with unsaved edits."""
        return sorted(self._numbers[key] for key in self.journal.drafts() if key in self._numbers)

    def _from_disk(self, name: str, settled: Any = ()) -> Sheet:
        labels = self.workspace.load(name)
        labels.settled = list(settled)
        return Sheet(
            labels=labels,
            revision=labels.base,
            version=labels.base,
            saved=labels.fingerprint(),
            photo_bytes=self.workspace.source.files[name][0],
        )

    def sheet(self, name: str) -> Sheet:
        """A photo's draft, or else what its file holds."""
        with self.lock:
            kept = (text := self.journal.sheet(key_of(name))) and Sheet.model_validate_json(text)
            if not kept:
                sheet = self._from_disk(name)
            elif kept.photo_bytes != self.workspace.source.files[name][0]:
                self._keep(name, sheet := self._from_disk(name))
            elif kept.is_draft or kept.version == self.workspace.version(name):
                sheet = kept
            else:
                sheet = self._from_disk(name, kept.labels.settled)
            self.classes.learn_of_photo(sheet.labels.names)
            return sheet

    def labels(self, name: str) -> Labels:
        """A photo's labels as the user has them, to look at."""
        with self.lock:
            is_edited = self.journal.sheet(key_of(name))
            return self.sheet(name).labels if is_edited else self.workspace.load(name, False)

    def _keep(self, name: str, sheet: Sheet) -> None:
        self.journal.keep_sheet(key_of(name), sheet.is_draft, sheet.model_dump_json())

    def edit(self, key: str, edit: str, parent: str | None, labels: Labels) -> None:
        """Take the page's edit as a photo's draft. It builds on the revision `parent`, if given."""
        with self.lock:
            if self.journal.has_received(edit):
                return
            sheet = self.sheet(name := self.name_of(key))
            if parent not in (None, sheet.revision):
                raise Conflict(f"The labels of {name} have changed since this page opened them.")
            check_holds(self.workspace.format, labels)
            step = Step(before={key: sheet.labels}, after={key: labels})
            with self.journal.together():
                self.journal.add_step(edit, step.model_dump_json())
                self._keep(name, sheet.model_copy(update={"labels": labels, "revision": edit}))

    def save(self, names: Iterable[str] | None = None, overwrites: bool = False) -> None:
        """Write the drafts of these photos, or of all, to their files."""
        with self.lock:
            names = [self.workspace.photos[n] for n in self.drafts()] if names is None else names
            sheets = {name: sheet for name in names if (sheet := self.sheet(name)).is_draft}
            for name, sheet in sheets.items():
                if not overwrites and sheet.version != self.workspace.version(name):
                    raise Conflict(
                        f"The labels of {name} have changed on disk since you opened them."
                    )
            self._write(sheets)

    def _write(self, sheets: Mapping[str, Sheet]) -> None:
        if not sheets:
            return
        self.workspace.save({name: sheet.labels for name, sheet in sheets.items()})
        with self.journal.together():
            for name, sheet in sheets.items():
                sheet.version, sheet.saved = (
                    self.workspace.version(name),
                    sheet.labels.fingerprint(),
                )
                self._keep(name, sheet)
        for listener in self.on_save:
            listener(sheets.keys())

    def take_from_disk(self, key: str) -> None:
        """Put what a photo's file holds in place of its draft, which undo brings back."""
        with self.lock, self.journal.together():
            draft, sheet = self.sheet(name := self.name_of(key)), self._from_disk(name)
            step = Step(before={key: draft.labels}, after={key: sheet.labels})
            self.journal.add_step(uuid.uuid4().hex, step.model_dump_json())
            self._keep(name, sheet)

    def choose_format(self, format: str) -> None:
        """Set the format of a folder with no labels yet, unless unsaved ones would not fit it."""
        with self.lock:
            workspace, before = self.workspace, self.workspace.format
            try:
                for number in (drafts := self.drafts()):
                    check_holds(format, self.sheet(workspace.photos[number]).labels)
            except UserError as error:
                raise UserError(f"{error} Undo what you have labelled first.") from error
            workspace.choose(format)
            if holds(before)["objects"] != holds(format)["objects"] and not drafts:
                self.journal.drop_steps()
                if before == "folders":
                    self.classes.forget()

    def labelled(self) -> list[str]:
        """The photos whose labels are saved."""
        statuses = self.workspace.statuses()
        return [
            name for name, own in zip(self.workspace.photos, statuses, strict=True) if own == DONE
        ]

    def recast(self, old: str, typed: str | None, only_counts: bool = False) -> dict[str, Any]:
        """Rename, merge or remove a class in every photo, and tell what that changes."""
        with self.lock:
            slots = self.classes.slots
            require(old in slots, f"There is no class '{old}'.")
            new = None if typed is None else self.classes.spelled(typed, other_than=old)
            require(new != old, "That is its name already.")
            saved = [x for x in self.labelled() if old in self.workspace.load(x, False).names]
            drafts = [self.workspace.photos[number] for number in self.drafts()]
            having = {x: self.sheet(x).labels for x in dict.fromkeys(saved + drafts)}
            having = {name: labels for name, labels in having.items() if old in labels.names}
            is_renaming = new is not None and new not in slots
            if not only_counts:
                after = {
                    name: labels.with_class([x == old for x in labels.names], new)
                    for name, labels in having.items()
                }
                self._change(
                    after, Recast(old=old, new=new, is_renaming=is_renaming, slot=slots[old])
                )
            count = sum(labels.names.count(old) for labels in having.values())
            return {"new": new, "is_renaming": is_renaming, "labels": count, "photos": len(having)}

    def relabel(self, places: Mapping[str, Sequence[int]], old: str, new: str | None) -> None:
        """Give some labels of the class `old`, by photo and place, another; or remove them."""
        with self.lock:
            after = {}
            for name, own in places.items():
                names = (labels := self.sheet(name).labels).names
                require(
                    all(0 <= place < len(names) and names[place] == old for place in own),
                    f"The labels of {name} have changed. Open the grid again.",
                )
                after[name] = labels.with_class([n in own for n in range(len(names))], new)
            self._change(after)

    def _change(self, after: Mapping[str, Labels], recast: Recast | None = None) -> None:
        self.save()
        step = Step(
            before={key_of(name): self.sheet(name).labels for name in after},
            after={key_of(name): labels for name, labels in after.items()},
            is_saved=True,
            recast=recast,
        )
        with self.journal.together():  # first, so that a change that is cut short can be undone
            self.journal.add_step(uuid.uuid4().hex, step.model_dump_json())
        self._play(step, backwards=False)
        self.journal.mark_step(self.journal.next_place(True) or 0, False, step.model_dump_json())

    def step(self, backwards: bool) -> dict[str, Any]:
        """Undo or redo. Returns the `number` of the photo to show, or the `count` of saved ones."""
        with self.lock:
            if (place := self.journal.next_place(backwards)) is None:
                return {}
            step = Step.model_validate_json(self.journal.step(place))
            for key in step.before:
                now = key in self._numbers and self.sheet(self.name_of(key)).labels
                if not (now and any(now.is_like(x[key]) for x in (step.before, step.after))):
                    self.journal.drop_steps(place)
                    raise UserError(
                        "That step is dropped, as its photo was changed elsewhere since."
                    )
            if step.is_saved:
                self.save()
            self._play(step, backwards)
            self.journal.mark_step(place, backwards, step.model_dump_json())
            if step.is_saved:
                return {"count": len(step.before)}
            return {"number": self._numbers[next(iter(step.before))]}

    def _play(self, step: Step, backwards: bool) -> None:
        revision, sheets = uuid.uuid4().hex, {}
        for key, labels in (step.before if backwards else step.after).items():
            sheet = self.sheet(name := self.name_of(key))
            sheets[name] = sheet.model_copy(update={"labels": labels, "revision": revision})
        if step.recast:
            self._play_recast(step.recast, sheets, backwards)
        elif step.is_saved:
            self._write(sheets)
        else:
            for name, sheet in sheets.items():
                self._keep(name, sheet)

    def _play_recast(self, recast: Recast, sheets: Mapping[str, Sheet], backwards: bool) -> None:
        """Write the photos' labels. A class is declared before they use it, and retired after."""
        store, old, new = self.workspace.store, recast.old, recast.new
        if recast.is_renaming and new:
            old, new = (new, old) if backwards else (old, new)
            if store:
                store.rename(old, new)
            self._write(sheets)
            self.classes.place(old, None)
            self.classes.place(new, recast.slot)
        elif backwards:
            if store:
                store.reinstate(old, recast.places)
            self._write(sheets)
            self.classes.place(old, recast.slot)
        else:
            self._write(sheets)
            recast.places = store.retire(old) if store else {}
            self.classes.place(old, None)
