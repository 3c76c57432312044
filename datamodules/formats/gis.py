"""Labels from a GIS: points, boxes or polygons in any CRS, on georeferenced tiles or a mosaic."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_plants import geo
from lightning_plants.core.errors import comma_list, plural
from lightning_plants.core.labels import POINTS
from lightning_plants.core.points import are_points, extents, spacing
from lightning_plants.core.rasters import LARGEST_TILE
from lightning_plants.core.samples import MIN_VISIBLE, Sample
from lightning_plants.core.task import tasks_reading
from lightning_plants.datamodules.folder import Fault, stem, suffix
from lightning_plants.datamodules.formats.class_names import order_classes, sole_class, tidy
from lightning_plants.datamodules.formats.csv_table import CLASS_TITLES
from lightning_plants.datamodules.formats.layout import pair
from lightning_plants.datamodules.formats.records import Thing, add_unlabelled
from lightning_plants.datamodules.formats.source import NO_AREA, Source

_LEAST_TILES = 3  # fewer could not be split, and are cut into blocks
SURROUNDINGS = (
    "Only the labels' surroundings train, and the rest is grey in the report's pictures; "
    "--data.labelled_area takes polygons of the ground that you have labelled"
)


def _rasters(source: Source) -> list[str]:
    return [name for name in source.photos if suffix(name) in (".tif", ".tiff")]


def _files(source: Source) -> list[str]:
    if source.options.layer:
        return [source.options.layer]
    files = [*source.named(".geojson", ".gpkg", ".shp")]
    files += source.files_with(".json", '"FeatureCollection"')
    area = source.options.labelled_area
    return [file for file in files if not area or _path(source, file) != _path(source, area)]


def _path(source: Source, file: str) -> Path:
    """A file in the folder, or else one that the user names from where they stand."""
    return source.root / file if file in source.files else Path(file).expanduser().absolute()


def is_present(source: Source) -> bool:
    return bool(_rasters(source) and _files(source))


def read(source: Source) -> tuple[list[str], list[Sample]]:
    geo.require_installed("labels from a GIS")
    from lightning_plants.geo.vectors import read_layer

    files, rasters = _files(source), _rasters(source)
    own_file = pair(source, files, rasters)
    if not own_file and len(files) > 1:
        raise Fault(f"{comma_list(files)} could each be the labels. Name one with --data.layer.")
    for file in sorted(set(files).difference(own_file.values())) if own_file else ():
        source.note_orphan(file)
    file_of = own_file or dict.fromkeys(rasters, files[0])
    layers = {file: read_layer(_path(source, file)) for file in sorted(set(file_of.values()))}
    kinds = {shape.geom_type for layer in layers.values() for shape in layer.shapes}
    if kinds <= {"Point", "MultiPoint"} and not source.options.task:
        source.options = replace(source.options, task=tasks_reading(POINTS)[0])
        source.takes_points = True
    things: dict[str, list[Thing]] = {}
    for raster, file in file_of.items():
        with source.collecting():
            things[raster] = list(_things(source, file, layers[file], raster))
    for file, layer in layers.items() if not source.faults else ():
        of_file = [raster for raster in file_of if file_of[raster] == file]
        if len(layer.shapes) and not any(map(things.get, of_file)) and NO_AREA not in source.notes:
            raise Fault(
                f"{file}: none of its {plural(len(layer.shapes), 'label')} lies on "
                f"{comma_list(of_file, 3)}. Check its CRS, and that it is of this flight."
            )
    used = {thing.name: file_of[raster] for raster, own in things.items() for thing in own}
    names, samples = order_classes(source, used), list[Sample]()
    are_tiles = len(rasters) >= _LEAST_TILES and bool(own_file) and not source.options.labelled_area
    for raster, own in things.items():
        whole = source.sample(raster)
        is_tile = bool(own_file) and max(whole.size) <= LARGEST_TILE
        if is_tile and are_tiles:
            samples.append(_with_objects(source, whole, own, names))
        elif own:
            samples += _blocks(source, whole, own, names, is_tile)
    if own_file and not any(sample.block for sample in samples):
        add_unlabelled(source, samples)
    return names, samples


def _place_of(source: Source, raster: str) -> Any:
    from lightning_plants.geo.raster import Mosaic

    with Mosaic(source.root / raster) as mosaic:
        return mosaic.require_place("a layer of labels")


def _class_names(source: Source, file: str, layer: Any) -> list[str]:
    is_deepforests = layer.fields.keys() >= {"image_path", "label"}
    chosen = source.options.class_column or ("label" if is_deepforests else None)
    titles = [chosen.casefold()] if chosen else CLASS_TITLES
    columns = [
        name
        for name in layer.fields
        if name.casefold().replace("_", " ") in titles or name == chosen
    ]
    if len(layer.shapes) and (len(columns) > 1 or (chosen and not columns)):
        raise Fault(
            f"{file}: it is unclear which field holds the class ({comma_list(layer.fields)}). "
            "Name it with --data.class_column."
        )
    if not columns:
        return [sole_class(source)] * len(layer.shapes)
    names = [tidy("" if value is None else str(value)) for value in layer.fields[columns[0]]]
    if "" in names:
        raise Fault(f"{file} feature {names.index('') + 1}: its {columns[0]} is empty. Fill it in.")
    return names


def _things(source: Source, file: str, layer: Any, raster: str) -> Iterator[Thing]:
    """The features that lie on a raster, in its pixels."""
    import shapely

    place, names = _place_of(source, raster), _class_names(source, file, layer)
    shapes = place.in_pixels(layer.shapes, layer.crs)
    for index in np.flatnonzero(shapely.intersects(shapes, place.outline.buffer(0.5))).tolist():
        parts = shapely.get_parts(shapes[index])
        if outlines := [shapely.get_coordinates(x.exterior)[:-1] for x in parts if x.area]:
            yield Thing.outlined(names[index], [outline.astype(np.float32) for outline in outlines])
        elif source.takes_points and parts[0].geom_type == "Point":
            yield from (Thing.at(names[index], part.x, part.y) for part in parts)
        else:
            source.warn(NO_AREA, f"{file} feature {index + 1}")


def _with_objects(
    source: Source, sample: Sample, things: Sequence[Thing], names: list[str], *corner: int
) -> Sample:
    """Give a tile its objects, or a block at this corner of its mosaic."""
    shift = np.array(corner or (0, 0), np.float32)
    boxes = np.reshape([thing.box for thing in things], (-1, 4)) - np.tile(shift, 2)
    shapes: Any = [[outline - shift for outline in thing.shape] for thing in things]
    source.set_objects(sample, sample.name, boxes, [names.index(x.name) for x in things], shapes)
    return sample


def _blocks(
    source: Source, whole: Sample, things: Sequence[Thing], names: list[str], is_tile: bool
) -> Iterator[Sample]:
    import shapely

    from lightning_plants.geo.blocks import blocks_of, surroundings
    from lightning_plants.geo.vectors import read_layer

    boxes = np.array([thing.box for thing in things])
    placed, place = [replace(whole, boxes=boxes)], _place_of(source, whole.name)
    if area := source.options.labelled_area:
        layer = read_layer(_path(source, area))
        ground = shapely.union_all(place.in_pixels(layer.shapes, layer.crs))
        if not ground.intersection(place.outline).area:
            raise Fault(f"{area}: none of its polygons lies on {whole.name}. Check its CRS.")
    elif is_tile:
        ground = place.outline
    else:
        ground = surroundings(shapely.box(*boxes.T), spacing(placed))
        share = ground.intersection(place.outline).area / place.outline.area
        source.warn(SURROUNDINGS, f"{share:.0%} of {whole.name}")
    is_labelled = shapely.intersects(shapely.box(*boxes.T), ground)
    least = np.where(are_points(boxes), 0.5, MIN_VISIBLE * (boxes[:, 2:] - boxes[:, :2]).prod(1))
    for block in blocks_of(whole.size, ground, float(np.median(extents(placed).max(1)))):
        x1, y1, x2, y2 = block.window
        seen = boxes.clip((x1, y1) * 2, (x2, y2) * 2)
        own = np.flatnonzero(((seen[:, 2:] - seen[:, :2]).prod(1) > least) & is_labelled)
        sample = replace(
            whole,
            name=f"{whole.name}/{stem(whole.name)} at {x1},{y1}.tif",
            size=(x2 - x1, y2 - y1),
            stamp=(zlib.crc32(repr(block).encode(), whole.stamp[0]), whole.stamp[1]),
            embedded_in=whole.name,
            block=block,
            may_have_gaps=True,
        )
        yield _with_objects(source, sample, [things[i] for i in own.tolist()], names, x1, y1)
