"""`detect_fast`'s speed in training and prediction: on quiet cores, and beside one busy process."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import lightning_plants as lp
from benchmarks import common

_PHOTOS = 64


@contextmanager
def busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def rates(root: Path, run: Path, steps: int) -> tuple[float, float]:
    """Images a second, in training and in prediction."""
    trained = common.fit("detect_fast", out=run, data__root=root, **common.short_run(steps))
    photos = [sample.path for sample in lp.read_dataset(root).samples[:_PHOTOS]]
    (model := lp.load(run)).predict(photos[:8])
    started = time.perf_counter()
    model.predict(photos)
    return trained.steady_rate, len(photos) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a folder of boxes")
    parser.add_argument("--steps", type=int, default=24, help="in each of three epochs")
    args = parser.parse_args()
    print(common.describe_machine())
    measured = []
    for load in (nullcontext, busy):
        with tempfile.TemporaryDirectory() as name, load():
            measured.append(rates(args.root, Path(name, "run"), args.steps))
    for title, quiet, shared in zip(("Training", "Prediction"), *measured, strict=True):
        print(
            f"{title}: {quiet:.1f} images a second, and {shared:.1f} shared: {shared / quiet:.0%}"
        )


if __name__ == "__main__":
    main()
