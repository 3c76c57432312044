from collections import Counter
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from helpers import noise, said, splits, write
from lightning_plants import UserError, read_dataset
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.splits.folds import divide
from lightning_plants.datamodules.splits.name_groups import tiles
from lightning_plants.datamodules.splits.splitting import make_split


def sample(name, size=(64, 64), label=None, group=None):
    return Sample(Path(), name, size, np.zeros((0, 4)), np.zeros(0, int), label=label, group=group)


def folder(root, names):
    for seed, name in enumerate(names):
        write(root / f"{name}.jpg", noise(seed))
    return root


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_stratified_and_keep_groups_whole(seed):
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


def test_one_long_time_lapse_is_split_in_blocks_of_time(tmp_path):
    for day in range(120):
        first, second = noise(day // 40), noise(day // 40 + 1)
        write(tmp_path / f"{day:03}.png", Image.blend(first, second, day % 40 / 40))
    dataset = read_dataset(tmp_path)
    sides = [side for side in splits(dataset).values() if side != "excluded"]
    assert set(sides) == {"train", "val", "test"} and len(sides) > 80
    assert len(list(groupby(sides))) <= 9 and "blocks of time" in said(dataset)


def made(samples, seed=0, earlier=None):
    make_split(samples, {"train": 70, "val": 15, "test": 15}, seed, earlier)
    return {s.name: s.split for s in samples}


@pytest.mark.parametrize("seed", range(20))
def test_a_made_split_has_every_class_on_every_side_and_keeps_groups_whole(seed):
    rng, samples = np.random.default_rng(seed), []
    for label, groups in enumerate([3, 4, 9, 40, 200]):
        for group in (f"{label}-{n}" for n in range(groups)):
            samples += [
                sample(f"{group}_{i}", label=label, group=group) for i in range(rng.integers(1, 6))
            ]
    made(samples, seed)
    assert len({(s.group, s.split) for s in samples}) == 256
    assert len({(s.label, s.split) for s in samples}) == 15
    common = Counter(s.split for s in samples if s.label == 4)
    assert common["val"] / common.total() == pytest.approx(0.15, abs=0.03)
    assert common["test"] / common.total() == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("seed", range(10))
def test_images_with_several_classes_put_rare_ones_on_every_side_too(seed):
    rng, samples = np.random.default_rng(seed), [sample(f"{n}.jpg") for n in range(150)]
    for each in samples:
        each.labels = np.flatnonzero(rng.random(12) < np.geomspace(0.9, 0.04, 12))
    made(samples, seed)
    for label in range(12):
        sides = [s.split for s in samples if label in s.classes]
        assert len(set(sides)) == min(3, len(sides)) and (not sides or "train" in sides)


def test_old_photos_stay_on_their_side_when_photos_and_classes_are_added():
    moved = []
    for seed in range(20):
        old, new = (
            made([sample(f"c{k}n{n}", label=k) for k in range(classes) for n in range(count)], seed)
            for classes, count in ((2, 60), (4, 120))
        )
        moved.append(np.mean([new[name] != side for name, side in old.items()]))
    assert np.mean(moved) < 0.04 and max(moved) <= 0.1


def test_an_earlier_runs_sides_are_kept():
    samples = [sample(f"{n}", label=n % 2) for n in range(100)]
    first = made(samples[:60], seed=1)
    assert first.items() <= made(samples, 2, {s: first[s.name] for s in samples[:60]}).items()


def scene(seed, size=(320, 240)):
    """A picture with detail at several scales."""
    rng = np.random.default_rng(seed)
    layers = (rng.integers(0, 256, (n, n * 4 // 3, 3), np.uint8) for n in (5, 16, 45))
    mixed = np.mean([Image.fromarray(x).resize(size) for x in layers], 0)
    return Image.fromarray((2 * mixed - 128).clip(0, 255).astype(np.uint8))


def groups(root, **options):
    members = {}
    for each in read_dataset(root, **options).samples:
        members.setdefault(each.group or each.name, set()).add(Path(each.name).stem)
    return sorted(map(sorted, members.values()))


def test_turned_mirrored_and_cropped_copies_are_found_whatever_their_names(tmp_path):
    names, expected = iter(np.random.default_rng(0).permutation(40)), []
    for photo in map(scene, range(8)):
        mirrored = photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).rotate(-70)
        copies = photo, photo.rotate(30), mirrored, photo.crop((40, 30, 280, 210))
        expected.append(sorted(write(tmp_path / f"{next(names)}x.jpg", x).stem for x in copies))
    assert groups(tmp_path) == sorted(expected)


def test_a_colour_card_in_every_photo_makes_no_group(tmp_path):
    card = Image.fromarray(np.random.default_rng(0).integers(0, 2, (5, 6), np.uint8) * 255)
    for seed in range(12):
        (photo := scene(seed)).paste(card.resize((96, 80), Image.Resampling.NEAREST), (30, 30))
        write(tmp_path / f"IMG_{seed:04}.jpg", photo)
    assert len(groups(tmp_path)) == 12


@pytest.mark.parametrize("step", [0, 6])
def test_clips_of_any_length_stay_whole(tmp_path, step):
    for clip, frame in product(range(4), range(25)):
        view = scene(clip, (480, 240)).crop((step * frame, 0, step * frame + 320, 240))
        write(tmp_path / f"row{clip}_{frame:04}.jpg", view)
    assert list(map(len, groups(tmp_path))) == [25] * 4


@pytest.mark.parametrize(
    "name", ["{kind}_{batch}_{n}", "{kind}s{batch}_{n}", "IMG_2019041{b}_10150{n}"]
)
def test_names_like_tiles_make_no_group_of_unrelated_photos(tmp_path, name):
    batches = enumerate(["train", "val", "test"])
    for seed, (kind, (b, batch), n) in enumerate(product(["fern", "moss"], batches, range(8))):
        stem = name.format(kind=kind, b=b, batch=batch, n=n)
        write(tmp_path / kind / f"{stem}.jpg", noise(seed, (64, 64)))
    assert not any(sample.group for sample in read_dataset(tmp_path).samples)


def test_tiles_that_look_alike_are_grouped_by_their_names(tmp_path):
    for photo, n in product(range(5), range(8)):
        light = np.random.default_rng(photo).uniform(0.4, 1, 3)
        tile = (np.asarray(noise(8 * photo + n, (64, 64))) * light).astype(np.uint8)
        write(tmp_path / f"DSC_104{photo}_{n}.jpg", Image.fromarray(tile))
    assert list(map(len, groups(tmp_path))) == [8] * 5
