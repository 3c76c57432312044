"""`lightning list`."""

import json

from lightning_plants.cli.main import Parser
from lightning_plants.configs import shipped


def main(args: list[str]) -> None:
    parser = Parser("list")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    as_json = parser.parse_args(args).json
    from lightning_plants.core.registry import DATASETS, REGISTRIES

    names = {f"{kind}s": registry.names() for kind, registry in REGISTRIES.items()}
    names["datasets"] = DATASETS.names()
    names["configs"] = list(shipped())
    names["sweeps"] = list(shipped("sweeps"))
    if as_json:
        print(json.dumps(names))
        return
    names["backbones"].append("timm/<name>")
    for kind, listed in names.items():
        print(f"{kind + ':':11}{', '.join(listed)}")
