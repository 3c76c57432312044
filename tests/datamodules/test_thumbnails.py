import itertools
import time

import numpy as np

from helpers import noise, write
from lightning_plants.core.images import within
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.datamodules.disk_cache import DiskCache
from lightning_plants.datamodules.splits.thumbnails import ThumbnailIndex


def test_threads_that_start_together_lose_no_image(tmp_path, monkeypatch):
    delays = itertools.count(0.05, 0.1)
    monkeypatch.setattr(DiskCache, "recall", lambda _: time.sleep(next(delays)))
    samples = [
        Sample(tmp_path, f"{number}.png", (80, 60), np.zeros((0, 4)), np.zeros(0))
        for number in range(4)
    ]
    for seed, sample in enumerate(samples):
        write(sample.path, noise(seed))
    index = ThumbnailIndex(tmp_path)
    list(map_ahead(lambda sample: index.decode(sample, within(64)), samples, threads=4))
    assert index.unchecked(samples) == []
