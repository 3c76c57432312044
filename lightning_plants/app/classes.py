"""A folder's classes as the page knows them. Each has a slot, which gives its key and colour."""

import itertools
from collections.abc import Iterable, Sequence

from lightning_plants.app.workspace import Workspace
from lightning_plants.core.errors import require
from lightning_plants.datamodules.formats.class_names import tidy

_LONGEST = 200


class Classes:
    """The classes that the labels have, and those that the user has added. Hold the lock."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._journal = workspace, workspace.journal
        self._slots: dict[str, int] = self._journal.setting("classes", {})

    @property
    def slots(self) -> dict[str, int]:
        """Each class's slot, in their order."""
        self.learn(self._workspace.names())
        return self._slots

    def _keep(self, slots: dict[str, int]) -> None:
        self._slots = dict(sorted(slots.items(), key=lambda item: item[1]))
        self._journal.set("classes", self._slots)

    def learn(self, names: Iterable[str]) -> None:
        """Give each new class the first free slot."""
        if new := [name for name in dict.fromkeys(names) if name not in self._slots]:
            taken = set(self._slots.values())
            free = (slot for slot in itertools.count() if slot not in taken)
            self._keep(self._slots | dict(zip(new, free, strict=False)))

    def learn_of_photo(self, names: Sequence[str]) -> None:
        """Likewise for a photo's classes. If one is new, those that the folder lists go first."""
        if not self._slots.keys() >= set(names):
            self.learn([*self._workspace.names(), *names])

    def spelled(self, typed: str, other_than: str | None = None) -> str:
        """The class that a typed name means. Training refuses two that differ only in case."""
        name = tidy(typed)
        require(0 < len(name) <= _LONGEST, f"Give the class a name of 1 to {_LONGEST} letters.")
        alike = (x for x in self.slots if x.casefold() == name.casefold() and x != other_than)
        return name if name in self.slots else next(alike, name)

    def add(self, typed: str) -> str:
        self.learn([name := self.spelled(typed)])
        return name

    def place(self, name: str, slot: int | None) -> None:
        """Put a class in a slot, if that is free; with None, forget it."""
        others = {other: own for other, own in self._slots.items() if other != name}
        self._keep(others if slot in (None, *others.values()) else others | {name: slot or 0})
        self.learn([] if slot is None else [name])

    def forget(self) -> None:
        self._keep({})

    def matches(self, names: Iterable[str]) -> dict[str, str | None]:
        """The folder's class for each of a model's; None where the user has to say."""
        slots, chosen = self.slots, self._journal.setting("matches", {})
        folded = {name.casefold(): name for name in slots} | {name: name for name in slots}
        if not slots:
            return {name: name for name in names}
        return {
            name: chosen[name]
            if chosen.get(name) in slots
            else folded.get(name, folded.get(name.casefold()))
            for name in names
        }

    def match(self, model_name: str, typed: str) -> None:
        """Record which of the folder's classes, perhaps a new one, a model's class is."""
        chosen = self._journal.setting("matches", {})
        self._journal.set("matches", chosen | {model_name: self.add(typed)})
