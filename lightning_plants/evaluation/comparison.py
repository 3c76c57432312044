"""Several models' scores on one split, and which of their differences are more than noise."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lightning_plants.core.messages import spelled
from lightning_plants.core.task import Task
from lightning_plants.evaluation.intervals import MIN_GROUPS, Difference, differences, intervals
from lightning_plants.evaluation.stats import PerImageStats, shared_keys


@dataclass
class Arm:
    """One choice of settings. Each list has an entry for each of its seeds."""

    title: str
    metrics: Sequence[Mapping[str, Any]]  # of metrics.json
    stats: Mapping[str, Sequence[PerImageStats]]  # by split, where it is known
    histories: Sequence[Sequence[Mapping[str, float]]]
    settings: Mapping[str, Any] = field(default_factory=dict)  # by their options' names
    speed: Mapping[str, Any] = field(default_factory=dict)


class Comparison:
    """Each arm against the first. They are ranked only if all were scored on the same images."""

    def __init__(self, arms: Sequence[Arm], split: str, task: Task) -> None:
        self.split, self.task, self.main, self.first = split, task, task.monitor, arms[0]
        each = [run[split] for arm in arms for run in arm.metrics]
        self.titles = task.titles([name for name in each[0] if all(name in run for run in each)])
        known = {arm.title: arm.stats[split] for arm in arms if split in arm.stats}
        images = set(map(frozenset, shared_keys([run for runs in known.values() for run in runs])))
        self.is_ranked = len(known) == len(arms) and len(images) == 1
        self.intervals = {title: intervals(runs, task.scores) for title, runs in known.items()}
        self.gaps: dict[str, dict[str, Difference]] = {
            title: differences(runs, known[self.first.title])
            for title, runs in known.items()
            if title != self.first.title and self.first.title in known
        }
        self._sign = task.scores[self.main].sign
        by_score = sorted(arms, key=lambda arm: -self._sign * self.mean(arm, self.main))
        self.arms = by_score if self.is_ranked else list(arms)

    def mean(self, arm: Arm, name: str) -> float:
        return statistics.fmean(run[self.split][name] for run in arm.metrics)

    def deviation(self, arm: Arm, name: str) -> float | None:
        values = [run[self.split][name] for run in arm.metrics]
        return statistics.stdev(values) if len(values) > 1 else None

    def gap(self, arm: Arm) -> Difference | None:
        return self.gaps.get(arm.title, {}).get(self.main)

    def verdict(self, gap: Difference | None) -> str:
        if gap is None:
            return "no shared images"
        if gap.interval is None:
            return "too few groups to tell"
        if not gap.is_clear:
            return "within noise"
        return "better" if gap.value * self._sign > 0 else "worse"

    def verdicts(self) -> list[str]:
        """Each arm's verdict, in a plain sentence."""
        unranked = "These runs were not scored on the same images, so they are not ranked."
        lines = [] if self.is_ranked else [unranked]
        for arm in (arm for arm in self.arms if arm is not self.first):
            pair, gap = f"{arm.title} against {self.first.title}", self.gap(arm)
            if gap is None:
                lines.append(
                    f"{pair}: no images with the same labels are shared, so they cannot be paired."
                )
                continue
            finding = (
                f"{pair}: {self.titles[self.main]} {gap.value:+.3f} on {gap.images} shared images"
            )
            if gap.interval is None:
                few = f"Telling that from noise takes {MIN_GROUPS} groups, not {gap.groups}"
                lines.append(f"{finding}. {few}; `lightning crossval` scores every group.")
            else:
                low, high = gap.interval
                lines.append(
                    f"{finding} (95% interval {low:+.3f} to {high:+.3f}): {self.verdict(gap)}."
                )
        return list(map(spelled, lines))

    def differing_settings(self) -> dict[str, list[Any]]:
        """Each arm's value of the settings that they all have, and do not all share."""
        names = [name for name in self.first.settings if all(name in a.settings for a in self.arms)]
        values = {name: [arm.settings[name] for arm in self.arms] for name in names}
        return {name: row for name, row in values.items() if any(x != row[0] for x in row)}

    def as_json(self) -> dict[str, Any]:
        def entry(arm: Arm) -> dict[str, Any]:
            gaps = self.gaps.get(arm.title, {})
            return {
                "run": arm.title,
                "seeds": len(arm.metrics),
                "scores": {name: self.mean(arm, name) for name in self.titles},
                "std": {name: self.deviation(arm, name) for name in self.titles},
                "intervals": self.intervals.get(arm.title, {}),
                "differences": {name: gap._asdict() for name, gap in gaps.items()},
                "verdict": None if arm is self.first else self.verdict(self.gap(arm)),
            }

        runs = list(map(entry, self.arms))
        return {
            "score": self.main,
            "against": self.first.title,
            "ranked": self.is_ranked,
            "runs": runs,
        }
