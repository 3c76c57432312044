from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from helpers import narrow_model, noise
from lightning_plants.inference.lanes import Lanes
from lightning_plants.inference.predictor import Predictor


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_each_lane_has_one_core_and_other_threads_keep_theirs(two_threads):
    def threads_of(items):
        return [(item, torch.get_num_threads()) for item in items]

    with Lanes() as lanes:
        assert lanes.share(threads_of, "abcde") == [(item, 1) for item in "abcde"]
        assert lanes.share(threads_of, "a") == [("a", 2)]
        with ThreadPoolExecutor(1) as new:
            assert new.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def test_a_shared_batch_gives_what_single_images_do(two_threads):
    model, photos = Predictor(narrow_model("mc_resnet", "unet"), "cpu"), list(map(noise, range(5)))
    shared, single = (model.predict(photos, batch_size=size) for size in (8, 1))
    for a, b in zip(shared, single, strict=True):
        assert a.source == b.source and (a.mask == b.mask).mean() > 0.999
