from datetime import datetime, timedelta

from lightning_plants.cascade.stages import Finding
from lightning_plants.cascade.watch import Clock, Schedule, watch
from lightning_plants.core.images import UnreadableImage


def shots(start, statuses, schedule, rounds):
    now, statuses = [datetime.fromisoformat(f"2025-06-01T{start}")], iter(statuses)
    clock = Clock(lambda: now[-1], lambda seconds: now.append(now[-1] + timedelta(0, seconds)))

    def shoot():
        if (status := next(statuses, "ok")) == "unreadable":
            raise UnreadableImage("The camera cannot be opened.")
        return status

    def judge(shot):
        return Finding(shot.image if isinstance(shot.image, str) else "unreadable")

    taken = watch(judge, shoot, schedule, clock, rounds)
    return [(shot.time[8:16], finding.status, attempt) for shot, finding, attempt in taken]


def test_it_keeps_its_hours_and_its_grid():
    times = [time for time, _, _ in shots("18:38", [], Schedule(), 4)]
    assert times == ["01T18:38", "01T18:45", "01T19:00", "02T07:00"]
    night = Schedule(interval=120, start=22 * 60, end=2 * 60)
    times = [time for time, _, _ in shots("12:00", [], night, 4)]
    assert times == ["01T22:00", "02T00:00", "02T02:00", "02T22:00"]


def test_it_waits_and_reshoots_three_times_at_most():
    assert shots("07:00", ["blurry", "unreadable", "ok", *["blurry"] * 4], Schedule(), 3) == [
        ("01T07:00", "blurry", 1),
        ("01T07:01", "unreadable", 2),
        ("01T07:02", "ok", 3),
        *((f"01T07:{14 + attempt}", "blurry", attempt) for attempt in (1, 2, 3, 4)),
        ("01T07:30", "ok", 1),
    ]
