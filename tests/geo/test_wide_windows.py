import numpy as np
import pytest

import lightning_plants as lp
from lightning_plants.core.tiles import tiles_of
from lightning_plants.inference.wide_windows import is_local, widening


def detector(backbone, head="yolo", **options):
    settings = {"classes": ["plant"], "image_size": 128, "pretrained": False}
    return lp.Detector(backbone=backbone, head=head, **settings, **options).model.eval()


def test_convolutions_alone_are_local():
    assert is_local(detector("timm/mobilenetv4_conv_small", "gfl", head_options={"depth": 0}))
    assert is_local(detector("timm/resnet10t"))


@pytest.mark.parametrize(
    ("backbone", "head"),
    [
        ("vit_tiny_mae", "yolo"),
        ("timm/vit_tiny_patch16_224", "yolo"),
        ("shufflenet_v2_se", "yolo"),
        ("timm/resnet10t", "gfl"),  # with GroupNorm in its towers
        ("timm/resnet10t", "faster_rcnn"),  # with a cap on its proposals
    ],
)
def test_what_reads_the_whole_image_keeps_its_own_windows(backbone, head):
    assert widening(detector(backbone, head), (4000, 4000), 128) == 1


def test_windows_widen_only_as_far_as_it_spares_work():
    model = detector("timm/resnet10t")
    sizes = [(4832, 4832), (4000, 150), (256, 256), (544, 544)]
    assert [widening(model, size, 128) for size in sizes] == [4, 1, 2, 2.25]


@pytest.mark.parametrize("seed", range(5))
def test_wide_tiles_cover_each_pixel_once_and_keep_the_margin(seed):
    rng = np.random.default_rng(seed)
    size, times = tuple(rng.integers(400, 1500, 2).tolist()), int(rng.integers(2, 5))
    owners = np.zeros(size[::-1], int)
    for tile in tiles_of(size, 96, times):
        owners[tile.core_in_photo] += 1
        margins = abs(np.subtract(tile.core, tile.window))
        assert tile.size == (96 * times,) * 2
        assert ((margins >= 12) | np.equal(tile.core, (0, 0, *size))).all()
    assert (owners == 1).all()
