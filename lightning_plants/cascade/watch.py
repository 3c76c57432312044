"""Watching a wall: shots on a schedule, and new ones after a rejection."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from PIL import Image

from lightning_plants.cascade.stages import OK, Finding
from lightning_plants.core.errors import check_range, require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.inference.frames import Frame

_DAY = 24 * 60  # minutes
_NAP = 30.0  # seconds at a time, as a clock can be set, and a computer suspended


def parse_hours(text: str) -> tuple[int, int]:
    """Turn `07:00-19:00` into minutes from midnight."""
    found = re.fullmatch(
        r"\s*(\d\d?)(?:[:.]([0-5]\d))?\s*[-\u2013]\s*(\d\d?)(?:[:.]([0-5]\d))?\s*", text
    )
    ends = [60 * int(found[i]) + int(found[i + 1] or 0) for i in (1, 3)] if found else []
    require(bool(ends) and max(ends) <= _DAY, f"--hours is '{text}'. Give them as 07:00-19:00.")
    return ends[0], ends[1]


@dataclass(frozen=True)
class Clock:
    now: Callable[[], datetime] = lambda: datetime.now().astimezone()
    sleep: Callable[[float], None] = time.sleep

    def wait_until(self, moment: datetime) -> None:
        while (left := (moment - self.now()).total_seconds()) > 0:
            self.sleep(min(left, _NAP))


@dataclass(frozen=True)
class Schedule:
    """When to shoot, in minutes from midnight. An `end` before the `start` is on the next day."""

    interval: float = 15  # minutes
    start: int = 7 * 60
    end: int = 19 * 60  # the last shot may fall on it; equal to the start, it is round the clock
    wait: float = 60  # seconds before a new shot
    retries: int = 3

    def __post_init__(self) -> None:
        check_range("--interval", self.interval, 0.01, _DAY)
        check_range("--wait", self.wait, 0, 60 * _DAY)
        check_range("--retries", self.retries, 0)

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
        minutes = (since // self.interval + 1) * self.interval
        return now + timedelta(minutes=(minutes if minutes <= self._length else _DAY) - since)


def watch(
    assess: Callable[[Frame], Finding],
    shoot: Callable[[], Image.Image],
    schedule: Schedule,
    clock: Clock,
    rounds: int | None = None,
) -> Iterator[tuple[Frame, Finding, int]]:
    """Yield each frame with its finding and attempt, from 1. Within the hours it starts at once."""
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
            frame = Frame(name, image, time=now.isoformat(timespec="seconds"))
            yield frame, (finding := assess(frame)), attempt
            if finding.status == OK:
                break
        done += 1
