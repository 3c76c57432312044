"""Seconds for each command and for Python, on a synthetic folder and on one ten times as large."""

import argparse
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import common
from lightning_plants.configs import shipped

_PYTHON = "import sys, lightning_plants as lp; lp.load(sys.argv[1]).predict(sys.argv[2])"


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The seconds that a call takes."""
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def open_app(run: Path, root: Path) -> None:
    """Start the app, and stop it once the first photo has been served."""
    command = [
        sys.executable,
        "-m",
        "lightning_plants",
        "app",
        run,
        f"--data.root={root}",
        "--port=0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address, _, token = server.stdout.readline().split()[1].partition("?")
        for path in ("state", "photos/0/labels", "photos/0/picture"):
            urllib.request.urlopen(f"{address}api/{path}?{token}").read()
        server.kill()


def commands(home: Path, images: int) -> dict[str, float]:
    """The seconds of each command, on a synthetic folder with `images` in each split."""
    root, run, lightning = home / "data", home / "run", common.lightning
    common.write_synthetic_folder(root, {"train": images, "val": images}, (640, 480))
    photos, short = root / "images/val", {"model__pretrained": False, "trainer__max_epochs": 1}
    return {
        "--help": timed(lightning, "--help"),
        "audit": timed(lightning, "audit", root, env=common.environment(home)),
        "fit, one epoch": timed(common.fit, "detect", out=run, data__root=root, **short),
        "validate": timed(lightning, "validate", run),
        "validate, with a report": timed(lightning, "validate", run, f"--out={home / 'report'}"),
        "predict": timed(lightning, "predict", run, photos, f"--out={home / 'found'}"),
        "model.predict": timed(subprocess.check_call, [sys.executable, "-c", _PYTHON, run, photos]),
        "export": timed(lightning, "export", run),
        "compare": timed(lightning, "compare", run, run, f"--out={home / 'compared'}"),
        "explain": timed(
            lightning, "explain", run, min(photos.iterdir()), f"--out={home / 'seen'}"
        ),
        "app": timed(open_app, run, root),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=50, help="to train on, and as many to score")
    parser.add_argument("--configs", nargs="*", default=shipped(), help="to fit on their samples")
    args = parser.parse_args()
    print(common.describe_machine())
    sizes, columns = (args.images, 10 * args.images), []
    for images in sizes:
        with tempfile.TemporaryDirectory() as name:
            columns.append(commands(Path(name), images))
    print(f"{'Images':28}{sizes[0]:7}{sizes[1]:7}")
    for title in columns[0]:
        print(f"{title:28}{columns[0][title]:7.2f}{columns[1][title]:7.2f}", flush=True)
    for config in args.configs:
        small, large = (
            timed(common.fit, config, data__sample_scenes=n, trainer__max_epochs=1) for n in sizes
        )
        print(f"{f'fit -c {config}':28}{small:7.2f}{large:7.2f}", flush=True)


if __name__ == "__main__":
    main()
