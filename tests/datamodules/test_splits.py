from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from helpers import noise, said, splits, write
from lightning_plants import UserError, read_dataset
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.splits.name_groups import tiles
from lightning_plants.datamodules.splits.splitting import divide


def sample(name, size=(64, 64), label=None, group=None):
    return Sample(Path(), name, size, np.zeros((0, 4)), np.zeros(0, int), label=label, group=group)


def folder(root, names):
    for seed, name in enumerate(names):
        write(root / f"{name}.jpg", noise(seed))
    return root


@pytest.mark.parametrize("seed", range(5))
def test_a_made_split_is_stratified_and_keeps_groups_whole(seed):
    rng, shares = np.random.default_rng(seed), {"train": 70, "val": 15, "test": 15}
    labels = rng.choice(3, 400, p=[0.8, 0.15, 0.05]).tolist()
    samples = [
        sample(f"{group}_{i}", label=label, group=str(group))
        for group, label in enumerate(labels)
        for i in range(rng.integers(1, 5))
    ]
    divide(samples, shares, seed)
    assert len({(s.group, s.split) for s in samples}) == 400
    for label in range(3):
        own = Counter(s.split for s in samples if s.label == label)
        for split, share in shares.items():
            assert own[split] == pytest.approx(own.total() * share / 100, abs=3)


def test_splits_depend_on_the_seed_and_validation_comes_out_of_train(tmp_path):
    names = [f"{kind}/{i}" for kind in "ab" for i in range(20)]
    root = folder(tmp_path / "plain", names)
    made = splits(read_dataset(root))
    assert Counter(made.values()) == {"train": 28, "val": 6, "test": 6}
    assert made == splits(read_dataset(root)) != splits(read_dataset(root, split_seed=1))
    root = folder(tmp_path / "given", [f"train/{name}" for name in names] + ["test/a/0"])
    assert Counter(splits(read_dataset(root)).values()) == {"train": 34, "val": 6, "test": 1}


@pytest.mark.parametrize(
    ("pattern", "size", "grouped"),
    [
        ("DSC_104{photo}_{n}", (64, 64), True),
        ("IMG_000{photo}_{n}", (80, 60), True),
        ("IMG_000{photo}_tile_0{n}", (64, 64), True),
        ("north{word}_{n}", (64, 64), True),
        ("ortho{photo}_{row}_{n}", (64, 64), True),
        ("IMG_0{photo}{row}{n}", (64, 64), False),
        ("Color_{photo}{row}{n}", (64, 64), False),
        ("10{photo}CANON_000{n}", (80, 60), False),
        ("IMG_2024060{photo}_14350{n}", (80, 60), False),
        ("{word}_{n}", (64, 64), False),  # the classes' names
    ],
)
def test_only_tiles_are_grouped_by_their_names(pattern, size, grouped):
    words = ["apple", "pear", "plum"]
    samples = [
        sample(pattern.format(photo=photo, word=word, row=n // 3, n=n) + ".jpg", size)
        for photo, word in enumerate(words, 1)
        for n in range(6)
    ]
    whole = [own for own in tiles(samples, words).values() if len(own) > 3]
    assert whole == ([list(range(i, i + 6)) for i in (0, 6, 12)] if grouped else [])


def test_a_prefix_that_stands_for_a_class_makes_no_group():
    samples = [sample(f"c{label}_{n}.jpg", label=label) for label in range(3) for n in range(6)]
    assert not tiles(samples, ["rose", "tulip", "iris"])


def test_group_by_and_roboflows_copies(tmp_path):
    root = folder(tmp_path / "a", [f"plot{plot}-day{day}" for plot in range(7) for day in range(3)])
    dataset = read_dataset(root, group_by=r"plot(\d+)")
    assert len({(name[:5], split) for name, split in splits(dataset).items()}) == 7
    assert "7 groups" in dataset.grouping and "\n" not in dataset.grouping
    for pattern, words in (("row", "matches no image"), ("(", "not a valid regex")):
        with pytest.raises(UserError, match=words):
            read_dataset(root, group_by=pattern)
    root = folder(tmp_path / "b", [f"{x}_jpg.rf.{str(n) * 32}" for x in "abcd" for n in range(3)])
    assert [sample.group for sample in read_dataset(root).samples] == list("aaabbbcccddd")


@pytest.mark.parametrize(
    "change",
    [
        lambda photo: photo,
        lambda photo: photo.resize((300, 225)),
        lambda photo: photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda photo: photo.transpose(Image.Transpose.ROTATE_90),
        lambda photo: ImageEnhance.Brightness(photo).enhance(0.85),
    ],
)
def test_copies_of_held_out_images_stay_out_of_training(tmp_path, change):
    folder(tmp_path, ["train/a/1", "train/b/2", "val/b/3"])
    write(tmp_path / "val/a/original.jpg", noise(50, (640, 480)))
    write(tmp_path / "train/a/download (1).jpg", change(noise(50, (640, 480))))
    dataset = read_dataset(tmp_path)
    assert list(splits(dataset).values()) == ["train", "excluded", "train", "val", "val"]
    assert "download (1).jpg = val/a/original.jpg" in said(dataset)


def test_a_slightly_moved_shot_is_grouped_and_a_fixed_camera_loses_no_frame(tmp_path):
    scene = noise(50, (640, 480))
    write(folder(tmp_path / "a", "xy") / "one.jpg", scene.crop((0, 0, 620, 470)))
    write(tmp_path / "a/two.jpg", scene.crop((6, 3, 626, 473)))
    assert [s.group for s in read_dataset(tmp_path / "a").samples] == ["one.jpg"] * 2 + [None] * 2
    for day in range(30):
        frame = scene.copy()
        frame.paste("white", (day * 20, 200, day * 20 + 24, 224))
        write(tmp_path / "b" / ("val" if day < 5 else "train") / f"{day}.jpg", frame)
    assert len(read_dataset(tmp_path / "b").subset("train")) == 25


def test_a_slow_time_lapse_still_splits_and_loses_only_the_frames_beside_held_out_ones(tmp_path):
    for day in range(120):
        first, second = noise(day // 40), noise(day // 40 + 1)
        write(tmp_path / f"{day:03}.png", Image.blend(first, second, day % 40 / 40))
    dataset = read_dataset(tmp_path, split_shares=[58, 1, 1])
    counts = Counter(splits(dataset).values())
    assert counts["val"] == counts["test"] == 2 and 0 < counts["excluded"] < 60
