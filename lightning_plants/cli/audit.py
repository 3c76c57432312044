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
    add_data_options(parser)
    given = parser.parse_args(args)

    from lightning_plants.datamodules.reading import Reading
    from lightning_plants.reports.audit import audit_json, print_audit

    reading = Reading(given.root, Options(given.task, **given_data_options(vars(given))))
    dataset = reading.finish()
    if given.json:
        print(json.dumps(audit_json(dataset, reading.facts)))
    else:
        print_audit(dataset)
