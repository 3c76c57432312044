"""From a labelled mosaic to a model, and from that to GIS files and a table of plots."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
import torch
from rasterio import Affine

import lightning_plants as lp
from helpers import blocks, narrow_model, noise, table, write
from lightning_plants.inference import mosaics
from surveys import NARROW, NORTH_UP, field, read_back, write_layer, write_raster


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    """A model that has learnt the plants of a four-band mosaic from clicks."""
    root, (pixels, plants) = tmp_path_factory.mktemp("survey"), field((640, 640))
    write_raster(root / "data/flight.tif", pixels)
    write_layer(root / "data/flight.gpkg", shapely.points(plants))
    model, data = NARROW | {"head_options": {"width": 16}}, {"image_size": 160, "window": None}
    return lp.fit(
        "count", root / "data", out=root / "run", model=model, data=data, trainer={"max_epochs": 30}
    )


def distances(found, plants):
    return np.hypot(*(found[:, None] - plants).T).min(0)


def test_the_infrared_band_is_learnt_and_the_choices_are_saved(counter):
    trained = counter.model.model.preprocessing
    assert (trained.bands, counter.config["data"]["init_args"]["bands"]) == (
        (1, 2, 3, 4),
        [1, 2, 3, 4],
    )
    assert trained.ground_resolution == pytest.approx(0.05, 1e-3) and 9 < trained.match_radius < 13
    assert counter.metrics["test"]["f1"] > 0.95  # the colours alone would give 0.75


@pytest.mark.parametrize(("size", "zoom"), [((500, 300), 1), ((300, 200), 2), ((100, 60), 1)])
def test_a_flight_of_any_size_and_resolution_counts_each_plant_once(counter, tmp_path, size, zoom):
    pixels, plants = field(size, 5, zoom)
    path = write_raster(tmp_path / "a.tif", pixels, NORTH_UP @ Affine.scale(1 / zoom))
    (found,) = counter.model.predict(path)
    assert found.size == (size[0] * zoom, size[1] * zoom)
    assert abs(len(found) - len(plants)) <= 0.03 * len(plants)
    assert np.median(distances(found.points / zoom, plants)) < 1


def test_the_manuals_page_from_a_mosaic_to_plots(counter, cli, tmp_path):
    pixels, plants = field((600, 300), 7)
    pixels[:, 400:] = 0
    plants = plants[plants[:, 0] < 400]
    write_raster(tmp_path / "june.tif", pixels, nodata=0)
    plots = [shapely.box(x, 0, x + 168, 300) for x in (0, 168, 336, 2000)]
    plots.append(shapely.box(504, 0, 600, 300))
    write_layer(tmp_path / "plots.gpkg", plots, line=[*"ABCD", "=E"], count=[1, 2, 3, 4, 5])
    fit, predict = (shlex.split(x)[1:] for x in blocks("docs/surveys.md", "sh")[1].splitlines())
    assert "head: points" in cli(*fit[:3], "--print_config")
    cli(*(counter.path if word.startswith("runs/") else word for word in predict))
    rows = table("june/plots.csv")
    assert [(row["line"], row["plot_count"]) for row in rows[3:]] == [("D", "4"), ("'=E", "5")]
    assert [float(row["seen_percent"]) for row in rows] == pytest.approx(
        [100, 100, 38.1, 0, 0], abs=0.1
    )
    assert rows[3]["count"] == rows[4]["count"] == rows[4]["density_per_m2"] == ""
    counts = [int(row["count"]) for row in rows[:3]]
    assert counts == pytest.approx(np.bincount((plants[:, 0] // 168).astype(int)), abs=3)
    assert sum(counts) == len(table("june/objects.csv"))
    assert float(rows[2]["density_per_m2"]) == pytest.approx(counts[2] / (64 * 300 * 0.0025), 0.01)
    assert Path("june/maps/june.jpg").is_file() and not list(Path("june").glob("progress*"))


def test_a_stopped_job_goes_on_from_its_finished_tiles(counter, tmp_path, monkeypatch, refusal):
    path = write_raster(tmp_path / "a.tif", field((900, 700), 3)[0])
    lp.predict(counter, path, out="whole")
    added, add = [], mosaics.Parts.add

    def stopping(parts, tile, part):
        added.append(tile.number)
        if len(added) == 3:
            raise KeyboardInterrupt
        add(parts, tile, part)

    monkeypatch.setattr(mosaics.Parts, "add", stopping)
    with pytest.raises(KeyboardInterrupt):
        lp.predict(counter, path, out="cut", format="gpkg")
    assert "another model" in refusal(
        "predict", counter.path, path, "--out=cut", "--resume", "--threshold=0.9"
    )
    lp.predict(counter, path, out="cut", format="gpkg", resume=True)
    assert len(added) == len(set(added)) + 1
    whole, cut = (
        [(row["x"], row["y"]) for row in table(f"{out}/objects.csv")] for out in ("whole", "cut")
    )
    assert np.array(sorted(cut), float) == pytest.approx(np.array(sorted(whole), float), abs=0.02)


def test_other_bands_no_crs_and_plots_elsewhere_are_refused(counter, refusal, cli, tmp_path):
    pixels = field((128, 128))[0]
    write_raster(tmp_path / "rgb.tif", pixels[..., :3])
    write(tmp_path / "rgba.png", noise(0).convert("RGBA"))
    write_raster(tmp_path / "loose.tif", pixels, crs=None)
    write_raster(tmp_path / "a.tif", pixels)
    write_layer(tmp_path / "plots.gpkg", [shapely.box(500, 0, 600, 100)])
    for name in ("rgb.tif", "rgba.png"):
        assert f"{name} has 3 bands, and the model was trained on images with 4" in refusal(
            "predict", counter.path, name
        )
    assert "loose.tif has no CRS" in refusal("predict", counter.path, "loose.tif", "--format=gpkg")
    assert "None of the plots" in refusal("predict", counter.path, "a.tif", "--plots=plots.gpkg")
    assert not Path("runs").exists() and "1 image" in cli("predict", counter.path, "loose.tif")


def test_an_export_takes_the_same_bands(counter, tmp_path):
    pixels = field((128, 128), 9)[0]
    exported = lp.load(lp.export(counter, tmp_path / "a.onnx"))
    assert exported.predict(pixels)[0].points == pytest.approx(
        counter.model.predict(pixels)[0].points, abs=0.01
    )


PLACES = [
    (NORTH_UP @ Affine.rotation(33), "EPSG:32633"),
    (Affine(8e-7, 0, 11.5, 0, -4e-7, 60), "EPSG:4326"),
]


@pytest.mark.parametrize("head", ["gfl", "agnostic_masks"])
@pytest.mark.parametrize(("transform", "crs"), PLACES)
def test_finds_lie_where_their_pixels_do(tmp_path, head, transform, crs):
    lp.save_model(narrow_model("mc_resnet", head).eval(), "model.safetensors")
    path = write_raster(tmp_path / "a.tif", field((120, 90))[0][..., :3], transform, crs)
    results = lp.load("model.safetensors").predict(path, threshold=0.002)
    results.save("out", "gpkg,geojson")
    (found,) = results
    expected = found.boxes
    if found.box_masks is not None:
        corners = (np.concatenate(thing.shape) for thing in found.things())
        expected = np.array([[*xy.min(0), *xy.max(0)] for xy in corners])
    for name in ("objects.gpkg", "objects.geojson"):
        shapes, fields = read_back(f"out/{name}", path)
        assert len(found) and shapely.bounds(shapes) == pytest.approx(expected, abs=0.01)
        pixel = 0.05**2 if "326" in crs[-5:-2] else 0.04464 * 0.04456
        assert fields["area_m2"] == pytest.approx(shapely.area(shapes) * pixel, 0.005, 1e-6)
    features = json.loads(Path("out/objects.geojson").read_text())["features"]
    assert shapely.get_parts(shapely.geometry.shape(features[0]["geometry"]))[0].exterior.is_ccw


@pytest.mark.parametrize("head", ["gfl", "agnostic_masks", "points"])
def test_a_raster_with_nothing_found_gets_empty_files_and_counts_of_zero(tmp_path, head):
    lp.save_model(narrow_model("mc_resnet", head).eval(), "model.safetensors")
    write_raster(tmp_path / "a.tif", field((120, 96))[0][..., :3])
    write_layer(tmp_path / "plots.shp", [shapely.box(10, 10, 60, 60)], plot=[7])
    lp.predict(
        "model.safetensors",
        "a.tif",
        out="out",
        format="gpkg,geojson",
        plots="plots.shp",
        threshold=1,
    )
    assert [(row["plot"], row["count"]) for row in table("out/plots.csv")] == [("7", "0")]
    assert not any(len(read_back(f"out/objects.{x}", "a.tif")[0]) for x in ("gpkg", "geojson"))


def test_a_class_raster_lies_on_its_mosaic_and_no_data_is_no_ground(tmp_path):
    model = narrow_model("mc_resnet", "unet").eval()
    with torch.no_grad():
        model.head.decoder.finish[0].bias[16:32] += 50  # every pixel is of class 1
    lp.save_model(model, "model.safetensors")
    pixels = field((2100, 72))[0][..., :3].copy()
    pixels[:, 300:] = 0
    write_raster(tmp_path / "a.tif", pixels, nodata=0)
    write_layer(tmp_path / "plots.json", [shapely.box(200, 10, 400, 60)], name=["edge"])
    lp.predict(
        "model.safetensors", "a.tif", out="out", format="gpkg", plots="plots.json", draw=True
    )
    with rasterio.open("out/classes/a.tif") as file:
        assert file.transform == NORTH_UP and file.nodata == 255
        assert (file.read(1) == np.where(pixels[..., 0], 1, 255)).all()
    ((row,), (image,)) = table("out/plots.csv"), table("out/counts.csv")
    assert [float(row[f"{x}_percent"]) for x in ("seen", "cover", "c2")] == [50, 100, 0]
    assert (image["pixels/c0"], image["pixels/c1"]) == ("0", str(300 * 72))


def test_measure_works_in_ground_units(tmp_path):
    pixels = np.full((200, 300, 3), 220, np.uint8)
    pixels[50:90, 100:200] = 30
    for transform, crs in PLACES:
        found = lp.measure(write_raster(tmp_path / "a.tif", pixels, transform, crs)).objects
        assert found.length_m.item() == pytest.approx(5 if "32633" in crs else 4.464, 0.002)
