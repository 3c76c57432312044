"""`lightning audit`: what `fit` would make of a folder. It needs no torch."""

import json

from lightning_plants.cli.data_options import add_data_options, given_data_options
from lightning_plants.cli.main import Parser
from lightning_plants.core.samples import TASKS
from lightning_plants.datamodules.options import Options


def main(args: list[str]) -> None:
    parser = Parser("audit")
    parser.add_argument("root", metavar="DIR", help="the folder, or its data.yaml")
    parser.add_argument("--task", choices=TASKS, help="by default, what the labels are for")
    parser.add_argument("--json", action="store_true", help="print one object, with every image")
    about = "of the model that you mean to train (default: 320)"
    parser.add_argument(
        "--data.image_size", dest="size", type=int, default=320, metavar="N", help=about
    )
    parser.add_argument("--data.tile", dest="tile", type=int, metavar="N", help="likewise")
    add_data_options(parser)
    given = parser.parse_args(args)

    from lightning_plants.core.tiles import checked_side
    from lightning_plants.datamodules.loading.tiling import note_small_objects
    from lightning_plants.datamodules.reading import DatasetReader
    from lightning_plants.reports.audit import audit_json, print_audit

    reading = DatasetReader(given.root, Options(given.task, **given_data_options(vars(given))))
    dataset = reading.finish()
    note_small_objects(dataset, given.size, checked_side(given.tile, "--data.tile"))
    if given.json:
        print(json.dumps(audit_json(dataset, reading.thumbnails)))
    else:
        print_audit(dataset)
