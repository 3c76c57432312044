"""`lightning explain`."""

import re
from functools import partial
from pathlib import Path

from lightning_plants.cli import options
from lightning_plants.cli.main import Parser
from lightning_plants.core.errors import require, unknown_name
from lightning_plants.training.run_folder import RunFolder

PAGE = "explanation.html"
_MOST_PHOTOS = 50


def main(args: list[str]) -> None:
    parser = Parser("explain")
    add = parser.add_argument
    options.add_model(parser, "a run folder or a model file")
    add(
        "sources",
        metavar="IMAGE",
        nargs="+",
        help=f"photos, folders or patterns; {_MOST_PHOTOS} at most",
    )
    add("--out", type=options.path, metavar="DIR", help="new or empty (default: runs/explain-<n>)")
    add("--class", dest="name", metavar="NAME", help="to explain (default: what is predicted)")
    options.add_device(parser)
    given = parser.parse_intermixed_args(args)

    from lightning_plants.inference.frames import Frame
    from lightning_plants.inference.sources import listed

    items = listed(given.sources)
    shots = [item for item in items if isinstance(item, Frame)]
    require(len(shots) == len(items), "explain takes photos, not videos or cameras.")
    require(
        len(shots) <= _MOST_PHOTOS, f"That is {len(shots)} photos. Give {_MOST_PHOTOS} at most."
    )
    for shot in shots:
        shot.load(lambda _: (1, 1))

    from lightning_plants.inference.predictor import Predictor
    from lightning_plants.models.file import load_model
    from lightning_plants.reports.explanation import explanation
    from lightning_plants.reports.page import write_page

    predictor = Predictor(load_model(given.model, vars(given)), given.device)
    if given.name is not None and given.name not in predictor.class_names:
        raise unknown_name("class", given.name, predictor.class_names)
    label = None if given.name is None else predictor.class_names.index(given.name)
    out = RunFolder.claim(given.out, "explain")
    options.mark_results(out, "explain", model=given.model)
    sections = {}
    for number, shot in enumerate(shots, 1):
        stem = f"{number}_" + re.sub(r"[^\w-]+", "_", Path(shot.name).stem)[:60]
        sections[shot.name] = [partial(explanation, predictor, shot, stem, label)]
    write_page(out / PAGE, f"What {Path(given.model).resolve().name} sees", sections, [])
    print(f"Written to {out}: {PAGE}, figures/")
