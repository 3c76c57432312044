"""`lightning validate` and `lightning test`."""

import json
from functools import partial

from lightning_plants.cli.data_options import add_data_options, given_data_options
from lightning_plants.cli.main import Parser
from lightning_plants.cli.options import add_model
from lightning_plants.core.errors import require


def _score(command: str, split: str, args: list[str]) -> None:
    parser = Parser(command)
    add_model(parser, "a run folder, a model file or an .onnx file")
    parser.add_argument(
        "--data.root", dest="root", metavar="DIR", help="other data than the run's own"
    )
    parser.add_argument(
        "--data.batch_size", dest="batch_size", metavar="N", type=int, help="by default, the run's"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_data_options(parser)
    given = parser.parse_args(args)
    batch_size = given.batch_size
    require(
        batch_size is None or batch_size > 0, f"--data.batch_size is {batch_size}. Give at least 1."
    )

    from lightning_plants.cli import summary
    from lightning_plants.cli.scored_images import RunData, images_to_score
    from lightning_plants.core.hardware import default_device, keep_freed_memory
    from lightning_plants.evaluation.scoring import score_samples
    from lightning_plants.inference.predictor import open_model
    from lightning_plants.model_file import model_path

    keep_freed_memory()
    model = open_model(given.model, vars(given))
    run = RunData.read(model_path(given.model).parent)
    options = given_data_options(vars(given))
    batch_size = batch_size or run.settings.get("batch_size", 8)  # losses are means within a batch
    samples = images_to_score(run, given.root, options, split, model)
    metrics = score_samples(model, samples, default_device(), batch_size).metrics()
    if given.json:
        print(json.dumps(metrics))
        return
    print(f"{len(samples)} images in {samples[0].root}")
    width = max([len(split), *(len(name) + 2 for name in model.class_names)])
    print(f"{split:{width}}  {summary.describe_overall(metrics)}")
    for name in model.class_names:
        if scores := summary.describe_scores(metrics, "{}/" + name):
            print(f"  {name:{width - 2}}  {scores}")


validate = partial(_score, "validate", "val")
test = partial(_score, "test", "test")
