"""A video through the pipeline, with its stages and both its frame rates measured on the way."""

import itertools
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from lightning_plants.inference.frames import Frame
from lightning_plants.inference.pipeline import Pipeline

STAGES = ("read", "preprocess", "model", "results", "write")
_SERIAL_FRAMES = 16  # at least; as many again warm the model up before them


class FpsMeter:
    """The first frames run serially, to give that rate and each stage's undisturbed time."""

    def __init__(self, pipeline: Pipeline, threads: int) -> None:
        self.pipeline, self.threads = pipeline, threads
        self.figures: dict[str, Any] = {"frames": 0, "threads": threads}
        self.fps = 0.0  # of the present phase, so far

    def __call__(self, shots: Iterator[Frame]) -> Generator[tuple[Frame, Any], None, None]:
        size = self.pipeline.batch_size
        some = 2 if self.pipeline.preprocessing.tile else -(-_SERIAL_FRAMES // size) * size
        rest = "pipelined_fps" if self.threads > 1 else "serial_fps"
        for title, count in (
            ("warm_up", some // 2 if some > size else some),
            ("serial_fps", some),
            (rest, None),
        ):
            pipeline = replace(self.pipeline, seconds=type(self.pipeline.seconds)())
            started, done = time.perf_counter(), 0
            for pair in pipeline(itertools.islice(shots, count), 1 if count else self.threads):
                with pipeline.timed("write"):
                    yield pair
                if not pair[1].error:
                    done += 1
                    self.figures["frames"] += 1
                if done and (pipeline.preprocessing.tile or done % size == 0):
                    self._note(title, pipeline, done, time.perf_counter() - started)

    def _note(self, title: str, pipeline: Pipeline, done: int, seconds: float) -> None:
        self.fps = done / seconds
        if title != "warm_up":
            self.figures[title] = round(self.fps, 2)
        if title != "pipelined_fps":
            self.figures["stage_ms"] = {
                k: round(1000 * pipeline.seconds[k] / done, 2) for k in STAGES
            }

    def __str__(self) -> str:
        figures = self.figures
        stages = ", ".join(f"{k} {v:.1f}" for k, v in figures.get("stage_ms", {}).items())
        rates = [
            f"{kind} {figures[f'{kind}_fps']:.1f} FPS"
            if f"{kind}_fps" in figures
            else f"too short for a {kind} rate"
            for kind in ("serial", "pipelined")[: 1 + (self.threads > 1)]
        ]
        return "; ".join(
            [f"{figures['frames']} frames", *rates, *[f"ms a frame: {stages}"] * bool(stages)]
        )
