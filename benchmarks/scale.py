"""Time to the first step, and private memory, as a data set grows. It needs Linux."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback

from benchmarks import common


class FirstStep(Callback):
    """Prints when the first step has been taken."""

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if trainer.global_step == 1:
            print(f"first step {time.time()}", flush=True)


def private_bytes(pid: int) -> int:
    """Memory that the kernel cannot drop, as it can the pages of a mapped cache."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(x.split()[1]) << 10 for x in lines if x.startswith(("RssAnon", "RssShmem")))


def measure(root: Path, scratch: Path, out: str, size: int, steps: int) -> str:
    arguments = common.fit_arguments(
        root,
        scratch / out,
        model__backbone="timm/mobilenetv4_conv_small",
        data__image_size=size,
        trainer__max_steps=steps,
        trainer__callbacks="benchmarks.scale.FirstStep",
    )
    launched, peak, log = time.time(), 0, scratch / f"{out}.log"
    command = [sys.executable, "-m", "lightning_plants", *arguments]
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=common.environment(scratch), stdout=file, stderr=file) as run,
    ):
        while run.poll() is None:
            peak = max(peak, private_bytes(run.pid))
            time.sleep(0.1)
    if run.returncode:
        raise SystemExit(log.read_text())
    first = float(log.read_text().partition("first step ")[2].split()[0])
    return f"first step after {first - launched:.1f} s, private memory at most {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--size", type=int, default=160)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()

    print(common.describe_machine())
    for count in args.images:
        with tempfile.TemporaryDirectory() as name:
            scratch, root = Path(name), Path(name, "data")
            common.write_synthetic_folder(root, {"train": count - 100, "val": 100}, (96, 96))
            for run in ("first", "second"):
                result = measure(root, scratch, run, args.size, args.steps)
                cache = sum(path.stat().st_size for path in scratch.rglob("*.u8"))
                print(
                    f"{count} images, cache {cache / 1e9:.1f} GB, {run} run: {result}", flush=True
                )


if __name__ == "__main__":
    main()
