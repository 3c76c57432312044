"""Watching a wall: shots on a schedule, and new ones after a rejection."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from PIL import Image

from lightning_plants.cascade.stages import OK, Finding
from lightning_plants.core.images import UnreadableImage
from lightning_plants.inference.frames import Frame

_DAY = 24 * 60  # minutes
_NAP = 30.0  # seconds at a time, as a clock can be set, and a computer suspended


@dataclass(frozen=True)
class Clock:
    now: Callable[[], datetime] = lambda: datetime.now().astimezone()
    sleep: Callable[[float], None] = time.sleep

    def wait_until(self, due: datetime) -> None:
        while (left := (due - self.now()).total_seconds()) > 0:
            self.sleep(min(left, _NAP))


@dataclass(frozen=True)
class Schedule:
    """Times of day are minutes from midnight. An `end` before the `start` is on the next day."""

    interval: float = 15  # minutes
    start: int = 7 * 60
    end: int = 19 * 60  # the last shot may fall on it; equal to the start, it is round the clock
    wait: float = 60  # seconds before a new shot
    retries: int = 3

    def _since_start(self, now: datetime) -> float:
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        return ((now - midnight).total_seconds() / 60 - self.start) % _DAY

    @property
    def _length(self) -> int:
        return (self.end - self.start) % _DAY or _DAY

    def is_open(self, now: datetime) -> bool:
        return self._since_start(now) <= self._length

    def next_after(self, now: datetime) -> datetime:
        since = self._since_start(now)
        due = (since // self.interval + 1) * self.interval
        return now + timedelta(minutes=(due if due <= self._length else _DAY) - since)


def watch(
    judge: Callable[[Frame], Finding],
    shoot: Callable[[], Image.Image],
    schedule: Schedule,
    clock: Clock,
    rounds: int | None = None,
) -> Iterator[tuple[Frame, Finding, int]]:
    """Every shot, with its finding and attempt from 1. Within the hours, the first is at once."""
    done = 0
    while done != rounds:
        if done or not schedule.is_open(clock.now()):
            clock.wait_until(schedule.next_after(clock.now()))
        for attempt in range(1, schedule.retries + 2):
            if attempt > 1:
                clock.wait_until(clock.now() + timedelta(seconds=schedule.wait))
            now = clock.now()
            try:
                image: Image.Image | UnreadableImage = shoot()
            except UnreadableImage as error:  # a camera may come back
                image = error
            name = f"{now:%Y-%m-%d/%H%M%S}-{now.microsecond // 1000:03}.jpg"
            shot = Frame(name, image, time=now.isoformat(timespec="seconds"))
            yield shot, (finding := judge(shot)), attempt
            if finding.status == OK:
                break
        done += 1
