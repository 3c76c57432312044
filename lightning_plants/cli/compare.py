"""`lightning compare`: its arguments."""

from lightning_plants.cli import options
from lightning_plants.cli.main import Parser
from lightning_plants.core.errors import require
from lightning_plants.training import run_folder as files


def main(args: list[str]) -> None:
    parser = Parser("compare")
    about = "finished run folders; the others are measured against the first"
    parser.add_argument("runs", metavar="RUN", nargs="+", type=options.path, help=about)
    about = "new or empty (default: runs/compare-<n>)"
    parser.add_argument("--out", type=options.path, metavar="DIR", help=about)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_device(parser)
    given = parser.parse_intermixed_args(args)
    runs = [run.parent if run.name == files.MODEL else run for run in given.runs]
    require(len(runs) > 1, "Give two or more runs to compare.")
    for run in runs:
        require(
            all((run / name).is_file() for name in (files.METRICS, files.MODEL)),
            f"{run} is not a finished run: it lacks {files.METRICS} or {files.MODEL}.",
        )
    if given.out:
        files.RunFolder.check_free(given.out)
    titles = [run.resolve().name for run in runs]
    if len(set(titles)) < len(titles):
        titles = [f"{number}: {run}" for number, run in enumerate(runs, 1)]

    from lightning_plants.runs.compare import compare

    arms = {title: [run] for title, run in zip(titles, runs, strict=True)}
    compare(arms, given.out, device=given.device, as_json=given.json, claims=True)
