import numpy as np
import pytest
import torch
from scipy import ndimage

import lightning_plants as lp
from helpers import QUICK, noise
from lightning_plants.core.ops.enhancers import ENHANCERS
from lightning_plants.core.preprocessing import Preprocessing


def equalised(rgb):
    value = rgb.max(0)
    at_most = np.searchsorted(np.sort(value.ravel()), value, "right")
    return rgb * (at_most - at_most.min()) / (value.size - at_most.min()) * 255 / value


def by_channel(function):
    return lambda rgb: np.stack([function(channel) for channel in rgb])


EDGE = {"mode": "mirror"}
ORACLES = {
    "unsharp": by_channel(
        lambda x: x + 1.5 * (x - ndimage.gaussian_filter(x, 1, radius=3, **EDGE))
    ),
    "laplace": by_channel(lambda x: x - ndimage.laplace(x, **EDGE)),
    "sobel": by_channel(
        lambda x: x + 0.5 * np.hypot(*(ndimage.sobel(x, a, **EDGE) for a in (0, 1)))
    ),
    "high_boost": by_channel(lambda x: 1.2 * x + x - ndimage.uniform_filter(x, 3, **EDGE)),
    "hsv_v": equalised,
}


@pytest.mark.parametrize("name", ENHANCERS)
def test_an_enhancer_equals_its_definition(name):
    images = np.stack(
        [np.asarray(noise(seed), float).transpose(2, 0, 1) // 2 + 9 for seed in (0, 1)]
    )
    expected = torch.from_numpy(np.stack(list(map(ORACLES[name], images))).clip(0, 255))
    ours = Preprocessing(64, enhancer=name).normalise(torch.from_numpy(images).byte())
    torch.testing.assert_close(ours, Preprocessing(64).normalise(expected), atol=1e-4, rtol=0)


def test_preprocessing_is_saved_with_the_model(cli):
    cli(
        "fit",
        "-c",
        "mae_yolo",
        *QUICK,
        "--data.enhancer=unsharp",
        "--data.resize=stretch",
        "--out=run",
    )
    assert lp.load("run").model.preprocessing == Preprocessing(64, True, "unsharp")
