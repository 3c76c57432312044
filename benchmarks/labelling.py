"""A script labels photos in the app as a user would, from their public labels, and counts actions.

It starts with no model. Each click, drag and key is one action, and takes a second, in which the
learner trains. It corrects every box under an IoU of 0.5, and clicks on outlines that fit badly.
What it saves is model-labelled.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from playwright.sync_api import sync_playwright
from scipy import ndimage
from torchvision.ops import box_iou

import lightning_plants as lp
from benchmarks import common
from lightning_plants.core.samples import Sample, evenly
from lightning_plants.datamodules.shapes import draw_shape

_FITS, _MOST_CLICKS, _HOPELESS = 0.8, 4, 0.5  # an outline's IoU; under the last it is drawn anew
_UNTIL = """async () => {{ while (!({})) await new Promise((go) => setTimeout(go, 5)); }}"""
_TIMER = """for (const kind of ["keydown", "pointerup"]) addEventListener(kind, ({timeStamp}) => {
  const obeyed = new Promise((go) => setTimeout(go)).then(() => page.command(() => {}));
  window.took = obeyed.then(() => performance.now() - timeStamp);
}, true)"""
_SPOT = """async ([list, place]) => {
  const {shapeAt} = await import("/static/shapes.js"), {editor, view} = page;
  const shape = editor[list][place], [x1, y1, x2, y2] = shape.box;
  for (const a of [.5, .3, .7, .1, .9]) for (const b of [.5, .3, .7, .1, .9]) {
    const at = [x1 + a * (x2 - x1), y1 + b * (y2 - y1)];
    const shapes = [...editor.objects, ...editor.proposals];
    if (shapeAt(shapes, at, 7 / view.zoom, editor.selected) === shape) return at;
  }
}"""


class Truth(NamedTuple):
    name: str
    box: list[float]
    outlines: Any


def truths_of(sample: Sample, names: list[str]) -> list[Truth]:
    shapes = sample.shapes or [[] for _ in sample.labels]
    return list(map(Truth, (names[x] for x in sample.labels), sample.boxes.tolist(), shapes))


def pairs_of(found: list[Truth], truths: list[Truth]) -> dict[int, int]:
    """The truth of each found object that has one: of its class, at a box IoU of 0.5."""
    iou = box_iou(*(torch.tensor([x.box for x in own]).view(-1, 4) for own in (found, truths)))
    pairs: dict[int, int] = {}
    for flat in iou.flatten().argsort(descending=True).tolist():
        i, j = divmod(flat, len(truths))
        is_free = i not in pairs and j not in pairs.values()
        if iou[i, j] >= 0.5 and is_free and found[i].name == truths[j].name:
            pairs[i] = j
    return pairs


def masks_of(size: tuple[int, int], *objects: Truth) -> list[np.ndarray]:
    return [draw_shape([np.array(x) for x in own.outlines], size, size) for own in objects]


def fit_of(size: tuple[int, int], found: Truth, truth: Truth) -> float:
    a, b = masks_of(size, found, truth)
    return (a & b).sum() / max(1, (a | b).sum())


class Labeller:
    def __init__(self, page: Any, pace: float) -> None:
        self.page, self.pace, self.actions, self.rng = page, pace, 0, np.random.default_rng(0)
        self.click_seconds: list[float] = []

    def until(self, condition: str) -> None:
        self.page.evaluate(_UNTIL.format(condition))

    def done(self) -> float:
        """Count an action, and return the seconds from its event until the page had obeyed it."""
        started, self.actions = time.perf_counter(), self.actions + 1
        took = self.page.evaluate("window.took") / 1000
        time.sleep(max(0, started + self.pace - time.perf_counter()))
        return took

    def key(self, key: str) -> float:
        self.page.keyboard.press(key)
        return self.done()

    def move(self, x: float, y: float) -> None:
        place = f"[at.left + view.left + {x} * view.zoom, at.top + view.top + {y} * view.zoom]"
        start = "const {view} = page, at = view.canvas.getBoundingClientRect()"
        self.page.mouse.move(*self.page.evaluate(f"() => {{ {start}; return {place}; }}"))

    def press(self, start: Any, end: Any = None, button: str = "left") -> float:
        self.move(*start)
        self.page.mouse.down(button=button)
        self.move(*(start if end is None else end))
        self.page.mouse.up(button=button)
        return self.done()

    def seen(self, which: str) -> list[Truth]:
        return [
            Truth(x["name"], x["box"], x["outlines"])
            for x in self.page.evaluate(f"page.editor.{which}")
        ]

    def use(self, key: str, tool: str, name: str | None = None) -> None:
        if name and name not in self.page.evaluate("page.names"):
            self.page.fill("#new-name", name)  # typing a name counts on neither side
            self.key("Enter")
        if self.page.evaluate("[page.pointer.tool, page.editor.selected]") != [tool, None]:
            self.key(key)
        if name and name != self.page.evaluate("page.className"):
            self.key(str(self.page.evaluate("page.names").index(name) + 1))

    def draw(self, truth: Truth, key: str, tool: str) -> None:
        """Drag a box, each of whose sides is off by some 2% as a hand's is."""
        self.use(key, tool, truth.name)
        box = truth.box + self.rng.normal(0, 0.02, 4) * np.tile(
            np.subtract(truth.box[2:], truth.box[:2]), 2
        )
        box = box.clip(0, self.page.evaluate("page.photo.size") * 2)
        self.press(box[:2], box[2:])

    def remove(self, which: str, place: int) -> bool:
        if spot := self.page.evaluate(_SPOT, [which, place]):
            self.press(spot, button="right")
        return bool(spot)

    def label(self, truths: list[Truth], has_outlines: bool) -> str:
        """Label the open photo. Returns the key that leaves it."""
        proposals = self.seen("proposals")
        pairs = pairs_of(proposals, truths)
        takes = 2 * len(pairs) > len(proposals)  # or else removing the wrong ones costs more
        for place, truth in enumerate(truths):
            if not (takes and place in pairs.values()):
                self.draw(truth, *(("s", "outline") if has_outlines else ("w", "box")))
        while takes:
            objects, proposals = self.seen("objects"), self.seen("proposals")
            taken = pairs_of(objects, truths).values()
            right = pairs_of(proposals, [x for n, x in enumerate(truths) if n not in taken])
            if not any(
                self.remove("proposals", n) for n in range(len(proposals)) if n not in right
            ):
                break
        if not truths:
            self.key("e")
        if not has_outlines:
            return "g" if takes else "d"
        if takes:
            self.key("Enter")
            self.key("o")
        for truth in truths:
            self.refine(truth)
        return "d"

    def refine(self, truth: Truth) -> None:
        size, objects = tuple(self.page.evaluate("page.photo.size")), self.seen("objects")
        boxes = (torch.tensor([x.box for x in own]).view(-1, 4) for own in (objects, [truth]))
        if not objects or not (iou := box_iou(*boxes)).any():
            return
        place = int(iou.argmax())
        fit = fit_of(size, objects[place], truth)
        for _ in range(_MOST_CLICKS):
            if fit >= _FITS:
                return
            if self.page.evaluate("page.pointer.tool") != "outline":
                self.key("s")
            is_meant = (
                f"(page.editor.selected ?? page.editor.inHand) === page.editor.objects[{place}]"
            )
            if not self.page.evaluate(is_meant):
                if not (spot := self.page.evaluate(_SPOT, ["objects", place])):
                    return
                self.press(spot)
            own, true = masks_of(size, self.seen("objects")[place], truth)
            depth = np.maximum(*map(ndimage.distance_transform_edt, (own & ~true, true & ~own)))
            y, x = np.unravel_index(depth.argmax(), depth.shape)
            self.page.keyboard.down(modifier := "Shift" if true[y, x] else "Alt")
            self.click_seconds.append(self.press((x + 0.5, y + 0.5)))
            self.page.keyboard.up(modifier)
            fit = fit_of(size, self.seen("objects")[place], truth)
        if fit < _HOPELESS and self.remove("objects", place):
            self.use("p", "polygon", truth.name)
            for corner in truth.outlines[0]:
                self.press(corner)
            self.key("Enter")


def play(link: str, photos: list[list[Truth]], has_outlines: bool, pace: float) -> int:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(_TIMER)
        page.goto(link)
        user, waits, fifth, first = Labeller(page, pace), [], None, None
        user.until("window.page?.photo && !page.isBusy")
        for number, truths in enumerate(photos, 1):
            time.sleep(pace)  # to look at it
            first = first or (page.evaluate("Boolean(page.state.learner)") and time.time())
            before = user.actions
            waits.append(user.key(user.label(truths, has_outlines)))
            fifth = time.time() if number == 5 else fifth
            print(f"{number}: {len(truths)} objects, {user.actions - before} actions", flush=True)
        user.until("!page.outbox.letters.length")
    if first and fifth:
        print(f"Proposals were there {first - fifth:.0f} s after the fifth photo, or sooner")
    for title, seconds in {
        "The next photo": waits,
        "A click's outline": user.click_seconds,
    }.items():
        if seconds:
            figures = (f"{x:.3f} s" for x in np.percentile(seconds, (50, 95, 100)))
            print("{}: median {}, 95% within {}, most {}".format(title, *figures))
    return user.actions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a labelled folder")
    parser.add_argument("--outlines", action="store_true", help="label outlines, not boxes")
    parser.add_argument("--photos", type=int, default=60, help="taken at even steps")
    parser.add_argument("--pace", type=float, default=1, help="the seconds of an action")
    args = parser.parse_args()
    print(common.describe_machine())
    dataset = lp.read_dataset(args.root)
    samples = evenly(dataset.samples, args.photos)
    photos = [truths_of(sample, dataset.class_names) for sample in samples]
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name, "photos")).mkdir()
        for number, sample in enumerate(samples):
            shutil.copy(sample.path, root / f"{number:04}{sample.path.suffix}")
        options = ["--port=0", f"--data.root={root}", "--data.format=labelme"]
        command = [sys.executable, "-m", "lightning_plants", "app", *options]
        env = os.environ | common.environment(Path(name))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
            try:
                actions = play(
                    server.stdout.readline().split()[1], photos, args.outlines, args.pace
                )
            finally:
                server.kill()
        saved = lp.read_dataset(root)
    right, count, fits = 0, 0, []
    for sample, truths in zip(saved.samples, photos, strict=True):
        pairs = pairs_of(found := truths_of(sample, saved.class_names), truths)
        right, count = right + len(pairs), count + len(found) + len(truths)
        fits += [
            fit_of(sample.size, found[i], truths[j]) for i, j in pairs.items() if args.outlines
        ]
    truths = list(itertools.chain(*photos))
    by_hand = sum(sum(map(len, x.outlines)) if args.outlines else 1 for x in truths) + len(photos)
    by_hand += len(list(itertools.groupby(x.name for x in truths)))
    print(f"{actions} actions against {by_hand} with no help: {actions / by_hand:.1%}")
    print(f"F1 {2 * right / count:.3f}" + (f", outline IoU {np.mean(fits):.3f}" if fits else ""))


if __name__ == "__main__":
    main()
