"""How soon the app is usable on 10,000 photos of 12 MP, shows the next, and drags 1,000 boxes."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import common
from benchmarks.photos_to_csv import linked

# Until the photo is drawn, with its proposals.
_NEXT = """async () => {
  const started = performance.now();
  await page.open(page.list.neighbour(1));
  do await new Promise(requestAnimationFrame); while (!page.photo.answer);
  return performance.now() - started;
}"""
_FRAMES = """async () => {
  const {view, editor} = page, at = view.canvas.getBoundingClientRect(), {box} = editor.objects[0];
  const send = (kind, by) => view.canvas.dispatchEvent(new PointerEvent(kind, {
    pointerId: 1, clientX: at.left + view.left + (box[0] + 20) * view.zoom + by,
    clientY: at.top + view.top + (box[1] + 20) * view.zoom + by}));
  send("pointerdown", 0);
  const started = performance.now();
  for (let by = 0; by < 120; by++) {
    send("pointermove", by);
    await new Promise(requestAnimationFrame);
  }
  const rate = 120000 / (performance.now() - started);
  send("pointerup", 120);
  return page.isDraft && rate;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a detector")
    parser.add_argument("--photos", type=int, default=10_000)
    args = parser.parse_args()
    print(common.describe_machine())
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        common.write_synthetic_folder(home := Path(name), {"train": 8}, (4000, 3000))
        root = linked(sorted(home.glob("images/train/*")), home / "photos", args.photos)
        (root / "classes.txt").write_text("plant")
        for photo in list(root.glob("*.jpg")):
            photo.with_suffix(".txt").write_text("0 0.5 0.5 0.1 0.1\n")
        places = np.random.default_rng(0).uniform(0.05, 0.9, (1000, 2))
        (root / "000011.txt").write_text("".join(f"0 {x} {y} 0.02 0.02\n" for x, y in places))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        started = time.perf_counter()
        command = [sys.executable, "-m", "lightning_plants", "app", args.run, "--port=0"]
        with subprocess.Popen([*command, f"--data.root={root}"], stdout=subprocess.PIPE) as server:
            try:
                page.goto(server.stdout.readline().split()[1].decode())
                for title, selector in (
                    ("The first photo", "#tools"),
                    ("Its proposals", "#results *"),
                ):
                    page.wait_for_selector(selector)
                    print(f"{title} after {time.perf_counter() - started:.1f} s")
                times = [time.sleep(0.7) or page.evaluate(_NEXT) for _ in range(11)]
                print(f"The next: median {statistics.median(times):.0f} ms, most {max(times):.0f}")
                time.sleep(1)
                print(f"Dragging among 1,000 boxes: {page.evaluate(_FRAMES):.0f} frames a second")
            finally:
                server.kill()


if __name__ == "__main__":
    main()
