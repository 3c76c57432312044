from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from lightning_plants.core.samples import Sample
from lightning_plants.core.system.distributed import ALONE, Rank
from lightning_plants.datamodules.loading.order import balancing_weights, in_order, shuffled


@pytest.mark.parametrize("seed", range(30))
def test_ranks_share_the_images_and_take_equally_many_steps(seed):
    count, size, ranks = np.random.default_rng(seed).integers(1, (40, 6, 5))
    shares = [in_order(count, size, Rank(rank, ranks)) for rank in range(ranks)]
    assert len(set(map(len, shares))) == 1
    assert sorted(index for share in shares for step in share for index in step) == [*range(count)]

    def training(size, rank):
        return np.array(shuffled(count, size, rank, np.random.default_rng(seed)))

    joined = np.hstack([training(size, Rank(rank, ranks)) for rank in range(ranks)])
    assert (joined == training(size * ranks, ALONE)).all() and len(np.unique(joined)) == count


def test_balancing_shows_each_class_equally_often():
    labels = [0] * 100 + [1] * 15 + [2] * 5
    samples = [Sample(Path(), "", (1, 1), np.zeros(0), np.zeros(0), label=x) for x in labels]
    steps = shuffled(120, 8, ALONE, np.random.default_rng(0), balancing_weights(samples))
    shown = Counter(np.concatenate(steps).tolist())
    assert Counter(labels[index] for index in shown.elements()) == {0: 40, 1: 40, 2: 40}
    assert {shown[index] for index in range(115, 120)} == {8}
