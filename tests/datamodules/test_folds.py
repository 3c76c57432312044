from collections import Counter

import pytest

import lightning_plants as lp
from helpers import class_folders
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.reading import DatasetReader
from lightning_plants.datamodules.splits.folds import make_folds


def test_folds_are_stratified_and_pool_a_given_split(tmp_path):
    class_folders(tmp_path / "data/train", 8)
    class_folders(tmp_path / "data/test", 4, first_seed=100)
    folds = make_folds(DatasetReader("data", Options("classify")), 4)
    assert len({name for fold in folds for name in fold["test"]}) == 36
    for fold in folds:
        assert set(Counter(name.split("/")[1] for name in fold["test"]).values()) == {3}
        assert (
            len({*fold["train"], *fold["val"], *fold["test"]}) == sum(map(len, fold.values())) == 36
        )


def test_a_group_stays_on_one_side_in_every_fold(tmp_path):
    class_folders(tmp_path / "data", 24)
    for fold in make_folds(DatasetReader("data", Options("classify", group_by=r"\w+/plant\d")), 3):
        groups = [{name.split("_")[0] for name in names} for names in fold.values()]
        assert len(set.union(*groups)) == sum(map(len, groups)) == 24


def test_a_class_with_too_few_images_or_groups_is_named(tmp_path):
    root = class_folders(tmp_path / "data", 9)
    with pytest.raises(lp.UserError, match=r"fern \(3\).*`folds` 3"):
        make_folds(DatasetReader(root, Options("classify", group_by=r"\w+/plant\d")), 4)
    for file in sorted(root.glob("moss/*"))[2:]:
        file.unlink()
    with pytest.raises(lp.UserError, match=r"fewer: moss \(2\)\. Use `folds` 2"):
        make_folds(DatasetReader(root, Options("classify")), 4)
