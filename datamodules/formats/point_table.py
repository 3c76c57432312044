"""Tables with a row for each point: one for each image, or one that names the images."""

from collections.abc import Iterator

from lightning_plants.core.labels import POINTS
from lightning_plants.core.samples import Sample
from lightning_plants.datamodules.folder import Fault, stem
from lightning_plants.datamodules.formats import csv_table
from lightning_plants.datamodules.formats.box_table import name_column
from lightning_plants.datamodules.formats.class_names import sole_class
from lightning_plants.datamodules.formats.csv_table import NO_VALUE, Table
from lightning_plants.datamodules.formats.layout import pair
from lightning_plants.datamodules.formats.listed_records import ListedRecords
from lightning_plants.datamodules.formats.records import (
    Record,
    Thing,
    add_unlabelled,
    assemble,
    entry,
    number,
)
from lightning_plants.datamodules.formats.source import Source

# The last pair is napari's.
_TITLES = "x y", "cx cy", "xcenter ycenter", "xpixel ypixel", "col row", "column row", "axis1 axis0"


def _columns(table: Table) -> list[int] | None:
    found = ([table.column((title,)) for title in titles.split()] for titles in _TITLES)
    return None if table.box_columns() else next(([x[0], y[0]] for x, y in found if x and y), None)


def _own_tables(source: Source) -> Iterator[tuple[str, Table | None]]:
    """The files that are named after an image, each with its table of points if it is one."""
    stems = {stem(image) for image in source.photos}
    for file in (
        file for file in source.named(".csv", ".tsv") if {stem(file), stem(stem(file))} & stems
    ):
        yield file, next(filter(_columns, csv_table.titled_tables(source, file)), None)


def _shared_tables(source: Source) -> Iterator[Table]:
    """Those that name the images. Only a task of points reads them, as x and y may be a site's."""
    tables = csv_table.tables(source) if source.options.labels == POINTS else ()
    return filter(_columns, tables)


def is_present(source: Source) -> bool:
    try:
        return any(table for _, table in _own_tables(source)) or any(_shared_tables(source))
    except Fault:
        return False  # the reader of plain tables refuses it, with the cause


def read(source: Source) -> tuple[list[str], list[Sample]]:
    if any((own := dict(_own_tables(source))).values()):
        records = {}
        for image, file in pair(source, own, source.photos).items():
            records[image] = record = Record(file, image, None)
            if (table := own[file]) and table.rows:
                record.things = [thing for _, _, thing in _things(source, table) if thing]
            elif not table and source.text(file).strip():
                source.faults.append(f"{file}: it has no columns x and y. Give it those titles.")
        names, samples = assemble(source, records)
        add_unlabelled(source, samples)
        return names, samples
    listed = ListedRecords(source)
    for table in _shared_tables(source):
        of_image: dict[str, tuple[Record, str | None]] = {}
        for line, cells, thing in _things(source, table):
            image = cells[table.image_column]
            split = csv_table.split_of_row(source, table, line, cells)
            record, _ = of_image.setdefault(image, (Record(table.file, image, None), split))
            record.things += [thing] if thing else []
        for record, split in of_image.values():
            listed.add(record, split)
    return listed.assemble(None)


def _things(source: Source, table: Table) -> Iterator[tuple[int, list[str], Thing | None]]:
    """Each row's point. Empty cells stand for an image with none."""
    columns = _columns(table) or []
    named = name_column(source, table, columns)
    only_name = sole_class(source) if named is None else ""
    for line, cells in table.rows:
        with entry(source, f"{table.file} line {line}"):
            if all(cells[i].casefold() in NO_VALUE for i in columns):
                yield line, cells, None
            else:
                name = only_name if named is None else cells[named]
                yield line, cells, Thing.at(name, *(number(cells[i]) for i in columns))
