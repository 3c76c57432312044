"""`lightning validate` and `lightning test`."""

import json
from functools import partial

from lightning_plants.cli import options
from lightning_plants.cli.data_options import add_data_options, given_data_options, structured
from lightning_plants.cli.main import Parser
from lightning_plants.datamodules.options import checked_area_limits
from lightning_plants.training.run_folder import RunFolder


def _score(command: str, split: str, args: list[str]) -> None:
    parser = Parser(command)
    add = parser.add_argument
    options.add_model(parser, "a run folder, a model file or an .onnx file")
    add("--data.root", dest="root", metavar="DIR", help="other data than the run's own")
    about = "by default, the run's"
    add(
        "--data.batch_size", dest="batch_size", metavar="N", type=options.number(int, 1), help=about
    )
    add("--data.area_limits", dest="area_limits", metavar="[A,B]", type=structured, help=about)
    about = "for precision, recall, F1 and counts (default: the one that fit chose)"
    add("--threshold", type=options.number(float, 0, 1), metavar="T", help=about)
    about = "write a report, figures and tables to this new or empty folder"
    add("--out", "--report", type=options.path, metavar="DIR", help=about)
    add("--json", action="store_true", help="print one JSON object")
    options.add_device(parser)
    add_data_options(parser)
    given = parser.parse_args(args)
    limits = checked_area_limits(given.area_limits)
    if given.out:
        RunFolder.check_free(given.out)

    from lightning_plants.core.system.hardware import chosen_device, keep_freed_memory
    from lightning_plants.evaluation.scoring import score_samples
    from lightning_plants.inference.predictor import open_model
    from lightning_plants.models.file import model_path
    from lightning_plants.runs import summary
    from lightning_plants.runs.scored_images import RunData, images_to_score

    keep_freed_memory()
    model, device = open_model(given.model, vars(given)), chosen_device(given.device)
    model.threshold = model.threshold if given.threshold is None else given.threshold
    run = RunData.read(model_path(given.model).parent)
    dataset = images_to_score(run, given.root, given_data_options(vars(given)), split, model)
    # The run's batch size, as losses are means within a batch.
    batch_size = given.batch_size or run.settings.get("batch_size", 8)
    scorer = score_samples(model, dataset.samples, device, batch_size)
    metrics = scorer.metrics()
    if given.out:
        from lightning_plants.runs.run_results import write_metrics, write_report, write_tables

        folder = RunFolder(RunFolder.claim(given.out, command))
        options.mark_results(folder.path, command, model=given.model, data=str(dataset.root))
        write_tables(folder, {split: scorer}, predictions=True)
        write_metrics(folder, {split: scorer})
        write_report(
            folder,
            name=f"{model_path(given.model).resolve().parent.name} on {dataset.root.name}",
            dataset=dataset,
            scorers={split: scorer},
            is_synthetic=not (given.root or run.settings.get("root")),
            area_limits=limits or run.settings.get("area_limits"),
        )
    if given.json:
        print(json.dumps(metrics))
        return
    print(f"{len(dataset.samples)} images in {dataset.root}")
    summary.print_scores({split: scorer})
    width = max(map(len, model.class_names), default=0)
    for name in model.class_names:
        if scores := summary.describe_scores(metrics, "{}/" + name):
            print(f"  {name:{width}}  {scores}")
    if given.out:
        print(f"Written to {folder.path}: {', '.join(folder.written())}")


validate = partial(_score, "validate", "val")
test = partial(_score, "test", "test")
