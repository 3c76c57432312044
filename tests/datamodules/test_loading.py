import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import lightning_plants as lp
from helpers import noise, write, yolo_folder
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.task import task_named
from lightning_plants.datamodules.augment.pipeline import NAMES
from lightning_plants.datamodules.disk_cache import DiskCache, store_folder
from lightning_plants.datamodules.loading import cache
from lightning_plants.datamodules.loading.loader import BatchLoader, Epoch
from lightning_plants.datamodules.loading.pixels import Pixels


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTNING_PLANTS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def root(tmp_path):
    return yolo_folder(tmp_path / "data")


def data(root, task="detect", **options):
    module = lp.PlantData(str(root), image_size=64, batch_size=4, **options)
    module.prepare_for(task_named(task))
    return module


def rows(name, limit=10**9, make_row=lambda i: np.full(1000, i, np.uint8)):
    return cache.cached_rows([name], (4, 1000), lambda: map(make_row, range(4)), limit)


def test_resident_streamed_and_uncached_data_give_the_same_batches(root):
    write(root / "images/train/a.jpg", noise(99, (1600, 1200)))
    modules = [data(root, cache=place, augment=list(NAMES)) for place in ("device", "disk", "none")]
    first, *others = (list(module.train_dataloader()) for module in modules)
    assert [module.pixels.where for module in modules] == ["device", "disk", "none"]
    for other in others:
        torch.testing.assert_close(other, first, atol=0, rtol=0)


def test_training_batches_are_full_and_differ_by_epoch_and_validation_counts_once(root):
    module = data(root)
    module.trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("cpu")))
    orders = []
    for module.trainer.current_epoch in (0, 1, 0):
        orders.append([x.sum().item() for batch in module.train_dataloader() for x in batch.images])
    assert len(orders[0]) == 8 and len(set(orders[0])) == 6
    assert orders[0] == orders[2] != orders[1]
    (batch,) = module.val_dataloader()
    assert batch.targets.boxes[:, 0].tolist() == [[8, 12, 24, 36]] * 3


def test_a_crowded_image_keeps_its_objects_and_costs_only_its_own_batch(root):
    spots = np.random.default_rng(0).uniform(0.1, 0.9, (5000, 2))
    write(root / "labels/train/a.txt", "".join(f"0 {x} {y} 0.05 0.05\n" for x, y in spots))
    full, other = data(root).loader("train", torch.device("cpu"))
    assert full.targets.valid[0].sum() == 5000 and other.targets.valid.shape[1] == 8


def test_polygons_become_masks_on_the_canvas(root):
    for label in root.glob("labels/*/*.txt"):
        write(label, "1 0.25 0.25 0.5 0.25 0.5 0.75 0.25 0.75\n")
    expected = torch.zeros(64, 64).long()
    expected[12:36, 16:32] = 1
    (batch,) = data(root, "segment").val_dataloader()
    assert torch.equal(batch.targets.instances[0], expected)
    expected[12:36, 16:32], expected[48:] = 2, IGNORE
    (batch,) = data(root, "semantic").val_dataloader()
    assert torch.equal(batch.targets.semantic[0].long(), expected)


def test_each_photo_is_decoded_once_and_never_served_stale(root, monkeypatch):
    decoded, load = [], Sample.load
    monkeypatch.setattr(Sample, "load", lambda self, size: decoded.append(self) or load(self, size))
    list(data(root).train_dataloader())
    assert len(decoded) == 9
    with monkeypatch.context() as unchanged:
        unchanged.setattr(Image, "open", None)
        (before,) = data(root).val_dataloader()
    write(root / "images/val/a.jpg", Image.new("RGB", (80, 60), "white"))
    write(root / "labels/val/b.txt", "")
    (after,) = data(root).val_dataloader()
    assert after.images[0, :, :48].min() > 2 > before.images[0, :, :48].min()
    assert after.targets.valid.sum(1).tolist() == [2, 0, 2]


def test_all_damaged_photos_are_named_and_no_cache_is_left(root):
    for name in ("train/a.jpg", "val/c.jpg"):
        write(root / "images" / name, (root / "images" / name).read_bytes()[:-400])
    with pytest.raises(lp.UserError, match="(?s)2 faults.*train/a.jpg.*val/c.jpg"):
        data(root).train_dataloader()
    assert not list(store_folder().glob("*.u8*"))


def test_two_runs_share_one_build():
    made = []

    def make_row(i):
        made.append(i)
        return np.full(1000, i, np.uint8)

    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: rows("a", make_row=make_row), range(2)))
    assert sorted(made) == [0, 1, 2, 3] and all(own[:, 0].tolist() == [0, 1, 2, 3] for own in both)


def test_a_cut_off_build_is_never_taken_for_a_whole_one():
    def interrupted(i):
        if i == 2:
            raise KeyboardInterrupt
        return np.zeros(1000, np.uint8)

    with pytest.raises(KeyboardInterrupt):
        rows("a", make_row=interrupted)
    left_by_a_kill = write(store_folder() / "other.u8.1234.partial", "x")
    os.truncate(rows("a").filename, 2000)
    assert rows("a")[:, 0].tolist() == [0, 1, 2, 3] and not left_by_a_kill.exists()


def test_the_least_recently_used_cache_makes_room():
    a, b = (rows(name, 9000).filename for name in "ab")
    os.utime(b, (1, 1))
    c = rows("c", 9000).filename
    assert (a.exists(), b.exists(), c.exists()) == (True, False, True)
    assert rows("d", 3000) is None and a.exists()


def test_without_room_or_a_cache_folder_photos_are_decoded_on_the_fly(root, tmp_path, monkeypatch):
    with monkeypatch.context() as full:
        full.setattr(cache.shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        assert data(root).pixels.where == "none"
    monkeypatch.setenv("LIGHTNING_PLANTS_CACHE", str(write(tmp_path / "a file", "")))
    assert len(list(data(root).train_dataloader())) == 2


def test_a_memo_never_runs_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    DiskCache("a").keep(Planted())
    assert DiskCache("a").recall() is None and not (tmp_path / "ran").exists()
    DiskCache("a").keep(pickle.loads(pickle.dumps([np.arange(3)])))
    assert (
        DiskCache("a").recall()[0].tolist() == [0, 1, 2]
        and DiskCache("a", "changed").recall() is None
    )


def test_training_does_not_see_crowd_regions_but_scoring_does(tmp_path):
    sample = lp.read_dataset(yolo_folder(tmp_path)).samples[0]
    sample.crowds = np.array([[0, 30, 40, 60, 0]], np.float32)
    pixels = Pixels([sample], preprocessing := Preprocessing(80))
    plain, trained = (
        preprocessing.as_pixels(next(iter(BatchLoader([sample], pixels, 1, epoch=epoch))).images)[0]
        for epoch in (None, lambda: Epoch([0]))
    )
    expected = plain.clone()
    expected[30:60, :40] = 114
    expected[15:45, 10:30] = plain[15:45, 10:30]  # a labelled weed
    assert (trained == expected).all() and (trained != plain).any()
