"""Seeded damage to label files: a reader gives samples or our own error, and nothing else."""

import contextlib
import json
import os
import random
import re

import numpy as np
import pytest

import lightning_plants as lp
from helpers import labelled_folder, noise, write
from lightning_plants.app.workspace import Workspace

TRIALS = int(os.environ.get("MUTATIONS", 120))
_TOKEN = re.compile(rb'"[^"]*"|[\w.]+|\[[^\[\]]*\]|\{[^{}]*\}')
_ODD = (
    *(
        b"",
        b"null",
        b"true",
        b"-1",
        b"0",
        b"1e999",
        b"1e30",
        b"NaN",
        b"9" * 30,
        b"[]",
        b"{}",
        b'""',
    ),
    *(
        b'"x"',
        b"[[]]",
        b"[null]",
        b'{"size": 1}',
        b"\x00",
        b"\xff",
        b"&a;",
        b"*a",
        b"../..",
        b"[" * 3000,
    ),
)
_CVAT = """<annotations><meta><task><labels><label><name>weed</name></label></labels></task></meta>
<image id="0" name="a.jpg" width="80" height="60">
<box label="weed" xtl="1" ytl="2" xbr="30" ybr="40" rotation="10"/>
<polygon label="weed" points="1,2;30,4;9,40"/><ellipse label="weed" cx="20" cy="20" rx="5" ry="6"/>
<mask label="weed" rle="1, 4, 1" left="3" top="4" width="3" height="2"/></image></annotations>"""


def mutated(content, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, tokens = rng.randrange(len(content) + 1), list(_TOKEN.finditer(content))
        way, token = rng.randrange(8), rng.choice(tokens) if tokens else None
        if way == 0 or not token:
            content = content[:at] + bytes([rng.randrange(256)]) + content[at + rng.randrange(9) :]
        elif way == 1:
            content = content[:at] if rng.random() < 0.5 else content[:at] + content[at // 2 :]
        else:
            new = rng.choice(tokens)[0] if way == 2 else rng.choice(_ODD)
            content = content[: token.start()] + new + content[token.end() :]
    return content


def folder(root, kind):
    labelled_folder(root, kind)
    if kind == "coco":
        content = json.loads((root / "instances.json").read_text())
        content["annotations"][0]["segmentation"] = [[1, 2, 30, 4, 9, 40]]
        content["annotations"][1]["segmentation"] = {"size": [60, 80], "counts": [9, 30, 4761]}
        content["annotations"][2] |= {
            "segmentation": {"size": [60, 80], "counts": "9n0id4"},
            "bbox": [],
        }
        write(root / "instances.json", json.dumps(content))
    extra = {
        "cvat": {"annotations.xml": _CVAT},
        "csv": {
            "labels.csv": "file,class,split\na.jpg,fern,train\nb.jpg,moss,train\nc.jpg,fern,val\n"
        },
        "voc": {
            "train.txt": "a\nb\n",
            "labelling_progress.json": '{"format_version": 1, "to_do": ["c.jpg"], "empty": []}',
        },
        "masks": {
            "labelmap.txt": "background:0,0,0::\nleaf:255,255,255::\n",
            **{f"masks/{stem}.png": noise(1).convert("1") for stem in "abc"},
        },
    }
    for name, content in extra.get(kind, {}).items():
        write(root / name, content)
    return sorted(p for p in root.rglob("*.*") if p.suffix != ".jpg" and p.stem not in ("b", "c"))


@pytest.mark.parametrize("kind", ["yolo", "voc", "coco", "labelme", "cvat", "csv", "masks"])
def test_damage_gives_samples_or_our_own_error(tmp_path, kind):
    files, rng, read = folder(root := tmp_path / "data", kind), random.Random(0), 0
    for _ in range(TRIALS):
        original = (file := rng.choice(files)).read_bytes()
        file.write_bytes(damaged := mutated(original, rng))
        try:
            with contextlib.suppress(lp.UserError):
                for sample in lp.read_dataset(root).samples:
                    assert np.isfinite(sample.boxes).all() and len(sample.boxes) == len(
                        sample.labels
                    )
                    assert (sample.boxes >= 0).all() and (sample.boxes <= sample.size * 2).all()
                read += 1
            with contextlib.suppress(lp.UserError):
                Workspace(root).load("a.jpg")
        except BaseException as error:
            error.add_note(f"{file.name}: {damaged[:2000]!r}")
            raise
        file.write_bytes(original)
    assert 0 < read < TRIALS
