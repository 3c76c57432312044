"""The learner's heads, on synthetic photos that they have not seen."""

from itertools import chain

import numpy as np
import pytest
import torch

import lightning_plants as lp
from lightning_plants.app.learning.features import FrozenMaps
from lightning_plants.app.learning.messages import Example
from lightning_plants.app.learning.students import Finder, Namer
from lightning_plants.core.labels import IMAGE_CLASS
from lightning_plants.core.points import centres_of
from lightning_plants.core.samples import evenly
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.inference.frames import Frame

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def maps():
    try:
        return FrozenMaps(torch.device("cpu"))
    except lp.UserError as error:
        pytest.skip(str(error))


def taught(kind, maps, examples, earlier=None):
    list((student := kind(maps, examples, earlier)).learn())
    return student


def test_it_names_photos(maps):
    dataset = lp.read_dataset(sample_folder(24, IMAGE_CLASS))
    train, val = (
        [
            Example(Frame.of(x), x.size, [dataset.class_names[x.label]], np.zeros((0, 4)))
            for x in own
        ]
        for own in (dataset.subset("train"), evenly(dataset.subset("val"), 9))
    )
    namer = taught(Namer, maps, train)
    assert sum(namer.propose(x.frame, x.size)["classes"][0][0] == x.names[0] for x in val) >= 7


def test_a_mirrored_map_is_like_that_of_the_mirrored_photo(maps):
    samples = lp.read_dataset(sample_folder(24)).subset("train")[:7]
    *train, last = (
        Example(Frame.of(x), x.size, ["plant"] * len(x.boxes), x.boxes) for x in samples
    )
    finder = Finder(maps, train, None)
    list(chain(finder._fit_neck(), finder._fit_mirror()))
    plain, true = (
        finder._narrowed(last.frame, last.size, x).permute(1, 2, 0) for x in (False, True)
    )
    assert (plain.flip(1) @ finder._mirror - true).norm() < 0.7 * (plain.flip(1) - true).norm()


def test_it_finds_points(maps):
    def example(sample):
        centres = centres_of(sample.boxes)
        points = np.c_[centres - 0.5, centres + 0.5]
        return Example(Frame.of(sample), sample.size, ["plant"] * len(points), points)

    *train, last = lp.read_dataset(sample_folder(24)).subset("train")[:9]
    found = taught(Finder, maps, list(map(example, train))).propose(Frame.of(last), last.size)
    best = found["objects"][: len(last.boxes)]
    centres = centres_of(np.array([own["box"] for own in best]))[:, None]
    on_a_plant = ((centres > last.boxes[:, :2]) & (centres < last.boxes[:, 2:])).all(2).any(1)
    assert all(own["point"] for own in best) and on_a_plant.mean() >= 0.7
