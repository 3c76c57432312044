"""Labels from a GIS, on tiles and on a mosaic."""

import itertools
import json

import numpy as np
import pytest
import shapely
from rasterio import Affine

import lightning_plants as lp
from helpers import SHARED, needs_shared, objects, said, write
from lightning_plants.core.images import valid_pixels
from lightning_plants.core.points import centres_of
from surveys import NORTH_UP, field, write_layer, write_raster


def in_mosaic(dataset):
    """The centres of all blocks' objects, in their mosaic's pixels."""
    return np.concatenate([centres_of(s.boxes) + s.block.window[:2] for s in dataset.samples])


@pytest.mark.parametrize(
    ("ending", "crs"), [("json", "EPSG:4326"), ("gpkg", "EPSG:3857"), ("shp", "EPSG:32634")]
)
def test_each_tile_has_its_own_file_and_one_without_has_no_objects(tmp_path, ending, crs):
    for number, name in enumerate("abcde"):
        place = NORTH_UP @ Affine.translation(500 * number, 0) @ Affine.rotation(20 * number)
        write_raster(tmp_path / f"images/{name}.tif", field((96, 64), number)[0], place)
        shapes = [shapely.box(10, 15, 30, 45), shapely.Polygon([(40, 6), (72, 6), (50, 18)])]
        if name != "e":
            write_layer(
                tmp_path / f"gis/{name}.{ending}", shapes, place, crs, kind=["weed", "crop"]
            )
    dataset = lp.read_dataset(tmp_path, "segment", class_column="kind")
    assert objects(dataset, "images/c.tif") == [
        ("weed", [10, 15, 30, 45]),
        ("crop", [40, 6, 72, 18]),
    ]
    assert objects(dataset, "images/e.tif") == [] and dataset.samples[4].split != "excluded"


def test_a_mosaic_trains_where_it_is_labelled_in_blocks_that_share_no_pixels(tmp_path):
    pixels, plants = field((1500, 900))
    plants = plants[plants[:, 0] < 700]
    write_raster(tmp_path / "flight.tif", pixels)
    write_layer(tmp_path / "clicks.gpkg", shapely.points(plants))
    dataset = lp.read_dataset(tmp_path)
    assert dataset.task == "count" and "Only the labels' surroundings train" in said(dataset)
    found = in_mosaic(dataset)
    assert len(found) > 0.98 * len(plants) and len(found) == len(np.unique(found.round(), axis=0))
    assert np.hypot(*(found[:, None] - plants).T).min(0).max() < 0.51
    squares = [shapely.box(*sample.block.window) for sample in dataset.samples]
    assert not any(a.intersection(b).area for a, b in itertools.combinations(squares, 2))
    assert len({sample.group or sample.name for sample in dataset.samples}) == len(squares) > 15
    assert {sample.split for sample in dataset.samples} == {"train", "val", "test"}
    for sample in dataset.samples:
        x, y = sample.block.window[:2]
        seen = np.argwhere(np.asarray(valid_pixels(image := sample.load()) or np.ones(sample.size)))
        assert x + seen[:, 1].max() < 725
        assert (np.asarray(image)[*seen.T] == pixels[y + seen[:, 0], x + seen[:, 1], :3]).all()

    write_layer(tmp_path / "done.geojson", [shapely.box(0, 0, 1024, 512)])
    with pytest.raises(lp.UserError, match="Name one with `layer`"):
        lp.read_dataset(tmp_path)
    dataset = lp.read_dataset(tmp_path, labelled_area="done.geojson")
    assert abs(len(in_mosaic(dataset)) - (plants[:, 1] < 512).sum()) < 3
    assert any(not len(sample.labels) for sample in dataset.samples)  # bare ground trains too


def test_what_cannot_be_placed_is_refused_by_name(refusal, tmp_path):
    write_raster(tmp_path / "a/flight.tif", field((96, 96))[0])
    write_layer(tmp_path / "a/trees.shp", [shapely.Point(9000, 50)])
    assert "trees.shp: none of its 1 label lies on flight.tif" in refusal("audit", "a")
    (tmp_path / "a/trees.prj").unlink()
    assert "trees.prj is missing" in refusal("audit", "a")
    write_raster(tmp_path / "b/flight.tif", field((96, 96))[0], crs=None)
    write_layer(tmp_path / "b/trees.gpkg", [shapely.Point(50, 50)])
    assert "flight.tif has no CRS" in refusal("audit", "b")


@pytest.mark.parametrize("name", ["trees.gpkg", "trees.shp", "trees.geojson"])
def test_a_file_that_names_another_source_is_not_followed(refusal, tmp_path, name):
    write_raster(tmp_path / "a/flight.tif", field((96, 96))[0])
    other = write_layer(tmp_path / "other.gpkg", [shapely.Point(50, 50)])
    layer = f'<OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>'
    write(tmp_path / "a" / name, f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    assert f"{name}: cannot be read" in refusal("audit", "a")
    if name.endswith("json"):
        crs = {
            "type": "name",
            "properties": {"name": str(write(tmp_path / "crs.txt", "EPSG:4326"))},
        }
        write(
            tmp_path / "a" / name,
            json.dumps({"type": "FeatureCollection", "features": [], "crs": crs}),
        )
        assert f"{name}: cannot be read" in refusal("audit", "a")


@needs_shared
def test_real_points_agree_as_tables_and_as_geojson_and_real_crowns_are_read():
    root = SHARED / "data/urban_trees"
    tables, layers = (lp.read_dataset(root, format=name) for name in ("points", "gis"))
    assert sum(len(sample.labels) for sample in tables.samples) == 4087
    for a, b in zip(tables.samples, layers.samples, strict=True):
        assert a.split == b.split and len(a.boxes) == len(b.boxes)
        assert abs(a.boxes - b.boxes).max(initial=0) < 1.1
    assert len(lp.read_dataset(SHARED / "data/tree_crowns/osbs_029").samples[0].labels) == 61
    crowns = lp.read_dataset(SHARED / "data/tree_crowns/australia", "segment")
    assert crowns.format == "gis" and any(sample.shapes for sample in crowns.samples)
