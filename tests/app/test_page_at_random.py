"""Random edits, keys, undos, reloads and restarts, with delayed replies, against a plain model."""

import random
from pathlib import Path

import pytest

from browsing import bare_folder
from lightning_plants.app.workspace import Workspace

PHOTOS, CLASSES = 3, "ab"
SPOTS = [(x, y, x + 10, y + 10) for x in (5, 25, 45, 65) for y in (5, 25, 45)]


class Meant:
    """What the user meant. A photo's labels are None while it is still to do."""

    def __init__(self):
        self.now, self.saved = [None] * PHOTOS, [None] * PHOTOS
        self.past, self.future, self.photo = [], [], 0

    @property
    def boxes(self):
        return self.now[self.photo] or {}

    def edit(self, boxes, is_done=False):
        is_done |= bool(boxes) or self.saved[self.photo] is not None
        self.past.append((self.photo, self.now[self.photo], boxes if is_done else None))
        self.now[self.photo], self.future = self.past[-1][2], []

    def save(self):
        self.saved[self.photo] = self.now[self.photo]

    def go(self, by):
        self.save()
        self.photo = min(max(self.photo + by, 0), PHOTOS - 1)

    def step(self, source, target, side):
        if source:
            target.append(step := source.pop())
            if step[0] != self.photo:
                self.save()
            self.photo, self.now[step[0]] = step[0], step[side]


def on_disk(kind):
    workspace = Workspace(Path("data"), kind)
    labels = [workspace.load(name, False) for name in workspace.photos]
    return [
        {tuple(map(round, x.box)): x.name for x in own.objects} if own.is_done else None
        for own in labels
    ]


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("yolo", 0),
        *(
            pytest.param(kind, n, marks=pytest.mark.slow)
            for n, kind in enumerate(("voc", "labelme", "yolo"), 1)
        ),
    ],
)
def test_the_files_agree_with_what_the_user_meant(user, start, kind, seed):
    rng, meant, app = random.Random(seed), Meant(), start(bare_folder(PHOTOS), format=kind)
    user.delay_replies(25)
    user.open(app).add_class("a").add_class("b")
    kinds = ["draw"] * 5 + ["undo"] * 3 + ["delete", "go"] * 2
    for _ in range(90):
        act = rng.choice([*kinds, "redo", "save", "empty", "relabel", "reload", "restart", "check"])
        if act in ("draw", "delete", "relabel"):  # one sees the photo before pointing at it
            user.until("!page.isMoving")
        name, spot = rng.choice(CLASSES), rng.choice(list(meant.boxes) or [None])
        key = str(CLASSES.index(name) + 1)
        if act == "draw" and (free := [x for x in SPOTS if x not in meant.boxes]):
            user.press("w", key).drag((spot := rng.choice(free))[:2], spot[2:])
            meant.edit(meant.boxes | {spot: name})
        elif act == "delete" and spot:
            user.press("v").click((spot[0] + 5, spot[1] + 5))
            user.press("Delete")
            meant.edit({box: own for box, own in meant.boxes.items() if box != spot})
        elif act == "relabel" and spot:
            user.press("v").click((spot[0] + 5, spot[1] + 5))
            user.press(key, "Escape")
            if meant.boxes[spot] != name:
                meant.edit(meant.boxes | {spot: name})
        elif act == "go":
            user.press("a" if (by := rng.choice((-1, 1))) < 0 else "d")
            meant.go(by)
        elif act == "undo":
            user.press("Control+z")
            meant.step(meant.past, meant.future, 1)
        elif act == "redo":
            user.press("Control+y")
            meant.step(meant.future, meant.past, 2)
        elif act == "save":
            user.press("Control+s")
            meant.save()
        elif act == "empty" and not meant.boxes:
            user.press("e")
            meant.edit({}, is_done=True)
            meant.save()
        elif act == "reload":
            user.until("!page.isBusy")
            user.page.goto("about:blank")
            user.page.goto(f"{app.link}#{meant.photo}")
            user.wait()
        elif act == "restart":
            user.until("!page.isBusy")
            app.close()
            app.start()
        elif act == "check":
            assert {tuple(box): name for name, box in user.wait().shown} == meant.boxes
            assert on_disk(kind) == meant.saved
    user.press("Control+s").wait()
    meant.save()
    assert on_disk(kind) == meant.saved == meant.now
