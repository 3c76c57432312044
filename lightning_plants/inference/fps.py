"""A video through the pipeline, with its stages and both its frame rates measured on the way."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lightning_plants.inference.frames import Frame
from lightning_plants.inference.pipeline import Pipeline

STAGES = ("read", "preprocess", "model", "results", "write")
_SERIAL_FRAMES = 16  # at least; as many again warm the model up before them


class FpsMeter:
    """Runs a video's frames and times them. The first run serially, for each stage's own time."""

    def __init__(self, pipeline: Pipeline, threads: int) -> None:
        self.pipeline, self.threads = pipeline, threads
        self.figures: dict[str, Any] = {"frames": 0, "threads": threads}
        self.fps = 0.0  # of the present phase, so far

    def __call__(self, frames: Iterator[Frame]) -> Iterator[Any]:
        size = self.pipeline.batch_size
        serial = 2 if self.pipeline.preprocessing.tile else -(-_SERIAL_FRAMES // size) * size
        rest = "pipelined_fps" if self.threads > 1 else "serial_fps"
        for title, count in (
            ("warm_up", serial // 2 if serial > size else serial),
            ("serial_fps", serial),
            (rest, None),
        ):
            pipeline = replace(self.pipeline, seconds=type(self.pipeline.seconds)())
            started, done = time.perf_counter(), 0
            for result in pipeline(itertools.islice(frames, count), 1 if count else self.threads):
                with pipeline.timed("write"):
                    yield result
                if not result.error:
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
            for kind in (("serial", "pipelined") if self.threads > 1 else ("serial",))
        ]
        times = [f"ms a frame: {stages}"] if stages else []
        return "; ".join([f"{figures['frames']} frames", *rates, *times])
