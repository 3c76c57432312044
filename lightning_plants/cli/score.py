"""`lightning validate` and `lightning test`."""

import json
from functools import partial

from lightning_plants.cli.main import Parser
from lightning_plants.core.errors import require


def _score(command: str, split: str, args: list[str]) -> None:
    parser = Parser(command)
    parser.add_argument("model", metavar="MODEL", help="a run folder or a model file")
    parser.add_argument(
        "--data.root", dest="root", metavar="DIR", help="other data than the run's own"
    )
    parser.add_argument("--data.batch_size", dest="batch_size", metavar="N", type=int, default=8)
    for kind in ("backbone", "neck", "head"):
        about = f"where to find a {kind} of your own"
        parser.add_argument(f"--model.{kind}", dest=kind, metavar="MODULE:FACTORY", help=about)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    given = parser.parse_args(args)
    require(given.batch_size > 0, f"--data.batch_size is {given.batch_size}. Give at least 1.")

    from lightning_plants.cli import summary
    from lightning_plants.cli.scored_images import images_to_score
    from lightning_plants.core.hardware import default_device, keep_freed_memory
    from lightning_plants.datamodules.loader import BatchLoader
    from lightning_plants.datamodules.pixels import Pixels
    from lightning_plants.evaluation.scoring import score_model
    from lightning_plants.model_file import load_model, model_path

    keep_freed_memory()
    model = load_model(given.model, vars(given))
    samples = images_to_score(model_path(given.model).parent, given.root, split, model.class_names)
    pixels = Pixels(samples, model.preprocessing).to(default_device())
    metrics = score_model(model, BatchLoader(samples, pixels, given.batch_size)).metrics()
    if given.json:
        print(json.dumps(metrics))
        return
    print(f"{len(samples)} images in {samples[0].root}")
    rows = {split: ""} | {f"  {name}": f"/{name}" for name in model.class_names}
    width = max(map(len, rows))
    for title, ending in rows.items():
        if f"map{ending}" in metrics:
            print(f"{title:{width}}  {summary.describe_scores(metrics, ending)}")


validate = partial(_score, "validate", "val")
test = partial(_score, "test", "test")
