"""One range for a set of deep images, gaps as padding, and TIFFs of every kind."""

import json
import logging

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import lightning_plants as lp
from helpers import QUICK, noise, write
from lightning_plants.core.images import PAD, load_image, read_header, valid_pixels
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.value_range import Span, range_for_model
from lightning_plants.datamodules.shapes import semantic_map
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.models.model import Architecture, Model

NODATA = 42113
DEPTHS = [(255, "u1"), (1023, "u2"), (4095, "u2"), (16383, "u2"), (65535, "u2"), (1, "f4")]


def deep(picture, white, kind):
    values = np.asarray(picture) / 255 * white
    return (values if kind[0] == "f" else values.round()).astype(kind)


def tiff(path, samples, nodata=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = [] if nodata is None else [(NODATA, "s", 0, str(nodata))]
    options = {"photometric": "minisblack", "planarconfig": "contig"} | options
    tifffile.imwrite(path, samples, extratags=tags, **options)
    return path


@pytest.mark.parametrize(("white", "kind"), DEPTHS)
@pytest.mark.parametrize("is_spoilt", [False, True])
def test_every_depth_of_a_set_gives_the_same_input(tmp_path, white, kind, is_spoilt):
    photos = [noise(0), noise(1), noise(2).point(lambda x: x // 17), noise(3)]  # one at dusk
    nodata = {"u1": 0, "u2": 65535, "f4": 3.4e38}[kind]
    for number, photo in enumerate(photos):
        samples = deep(photo, white, kind)
        if is_spoilt:
            samples[30, 30] = {"u1": 255, "u2": min(white + 9000, 65534), "f4": 7.5}[kind]
            samples[:20, :20] = nodata
        tiff(tmp_path / "ab"[number % 2] / f"p{number}.tif", samples, nodata if is_spoilt else None)
    for sample in lp.read_dataset(tmp_path).samples:
        expected = np.array(photos[int(sample.name[3])])
        if is_spoilt:
            expected[30, 30], expected[:20, :20] = 255, PAD
        assert (abs(np.asarray(sample.load(), int) - expected).max(2) > 1).mean() < 0.002


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits"])
@pytest.mark.parametrize("layout", [{}, {"planarconfig": "separate"}, {"tile": (16, 16)}])
def test_tiffs_of_five_bands_in_any_layout_and_compression(tmp_path, compression, layout):
    samples = deep(np.dstack([noise(0), noise(1)])[..., :5], 4095, "u2")
    stored = np.moveaxis(samples, 2, 0) if "planarconfig" in layout else samples
    path = tiff(tmp_path / "a.tif", stored, compression=compression, **layout)
    assert read_header(path)[:1] == ((80, 60),) and read_header(path).bands == 5
    assert abs(np.asarray(load_image(path)[0], int) - noise(0)).max() <= 1


def test_further_bands_and_pages_are_noted_and_infrared_is_not_alpha(tmp_path):
    four = np.dstack([noise(0), noise(1).getchannel(0)])
    tiff(tmp_path / "a.tif", four, photometric="rgb", extrasamples=["unassalpha"])
    noise(2).save(tmp_path / "b.tif", save_all=True, append_images=[noise(3)])
    dataset = lp.read_dataset(tmp_path)
    assert np.array_equal(dataset.samples[0].load(), noise(0))
    notes = "\n".join(dataset.warnings)
    assert "differ in their bands: a.tif" in notes and "first page of a TIFF is read: b" in notes


def test_ndvi_keeps_its_negative_half():
    ndvi = np.linspace(-0.8, 0.9, 4800, dtype=np.float32).reshape(60, 80)
    assert np.allclose(load_image(ndvi)[0].getchannel(0), (ndvi + 1) * 127.5, atol=1)


def cut_out(picture):
    alpha = np.full(picture.size[::-1], 255, np.uint8)
    alpha[:, : picture.width // 2] = 0
    return Image.fromarray(np.dstack([picture, alpha]))


def test_transparent_pixels_are_padding_for_training_and_scoring(tmp_path):
    image, _ = load_image(write(tmp_path / "images/a.png", cut_out(noise(0))))
    assert (np.asarray(image)[:, :40] == PAD).all() and np.asarray(
        valid_pixels(image)
    ).mean() == 0.5
    write(tmp_path / "masks/a.png", Image.fromarray(np.eye(60, 80, dtype=np.uint8)))
    labels = semantic_map(lp.read_dataset(tmp_path).samples[0], (80, 60))
    assert (labels[:, :40] == 255).all() and (labels[:, 40:] < 2).all()


def test_nothing_is_found_or_counted_under_transparent_pixels(run, tmp_path):
    (found,) = lp.load(run).predict(cut_out(draw_scene(1).image), threshold=0.001)
    assert len(found) and (found.boxes[:, 2] > 64).all()
    model = Model(Architecture("resnet_light", "unet"), ["soil", "leaf"], Preprocessing(64))
    lp.save_model(model, tmp_path / "m.safetensors")
    (pixels,) = lp.load(tmp_path / "m.safetensors").predict(cut_out(noise(0)))
    assert sum(pixels.counts.values()) == 40 * 60 and sum(pixels.shares.values()) == 1


@pytest.mark.parametrize(("white", "kind"), DEPTHS[1:])
def test_an_8_bit_model_counts_alike_at_any_depth_and_says_so(run, caplog, white, kind):
    model, scenes = lp.load(run), [draw_scene(seed).image for seed in range(6)]
    expected = [len(found) for found in model.predict(scenes)]
    arrays = [deep(scene, white, kind) for scene in scenes]
    arrays[0][0, 0] = white * 1.01 if kind == "f4" else min(white + 1, 65535)
    with caplog.at_level(logging.WARNING):
        assert [len(found) for found in model.predict(iter(arrays))] == expected and sum(expected)
        assert caplog.text.count("`value_range` sets their range") == 1
        assert [len(found) for found in model.predict(arrays, value_range=white)] == expected
        assert caplog.text.count("sets their range") == 1


@pytest.mark.parametrize(
    ("span", "chosen", "is_noted"),
    [
        (Span(0, 3000, False), 4095, False),
        (Span(0, 240, False), 4095, True),  # one photo at dusk
        (Span(0, 1023, False), 1023, True),
        (Span(0, 200, False, images=9), 255, True),
        (Span(0, 16000, False), 16383, True),
        (Span(0, 0.6, True), 1, True),
    ],
)
def test_a_12_bit_model_keeps_its_range_unless_the_depth_is_another(span, chosen, is_noted):
    value_range, note = range_for_model((0, 4095), span, "--value_range")
    assert value_range == (0, chosen) and bool(note) == is_noted


def test_the_range_is_saved_with_the_model_and_in_the_config(cli, tmp_path):
    for number in range(12):
        tiff(tmp_path / f"set/{'ab'[number % 2]}/p{number}.tif", deep(noise(number), 4095, "u2"))
    small = [option for option in QUICK if "neck" not in option]
    cli("fit", "-c", "classify", *small, "--data.root=set", "--out=run")
    run = lp.Run("run")
    assert run.model.model.preprocessing.value_range == (0, 4095)
    assert run.config["data"]["init_args"]["value_range"] == [0, 4095]
    assert json.loads(cli("validate", "run", "--json")) == pytest.approx(run.metrics["val"])
    dusk = noise(0).point(lambda x: x // 17)
    a, b = (run.model.predict(image)[0] for image in (dusk, deep(dusk, 4095, "u2")))
    assert np.allclose(a.scores, b.scores)


def test_a_backbone_gets_its_own_mean_and_a_run_passes_it_on(tmp_path):
    import timm

    name = "tf_efficientnetv2_s"
    torch.save(timm.create_model(name).state_dict(), tmp_path / "weights.pt")
    options = {"classes": ["a", "b"], "image_size": 64}
    first = lp.Classifier(f"timm/{name}", pretrained=str(tmp_path / "weights.pt"), **options)
    assert first.model.preprocessing.mean == first.model.preprocessing.std == (0.5,) * 3
    lp.save_model(first.model, tmp_path / "m.safetensors")
    assert lp.Classifier(weights="m.safetensors", **options).model.preprocessing.std == (0.5,) * 3
