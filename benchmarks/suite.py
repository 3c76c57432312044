"""One config on many real sets: each score and time, then their mean and the worst.

Options that it does not know go to `lightning fit`. Each run starts with a cold cache.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import lightning_plants as lp
from benchmarks import common


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("roots", type=Path, nargs="+", help="the data sets' folders")
    parser.add_argument("-c", "--config", default="detect")
    parser.add_argument("--seeds", type=int, default=2, help="how many (default: 2)")
    args, options = parser.parse_known_args()

    print(common.describe_machine(), flush=True)
    means, sign = {}, 1
    for root in args.roots:
        best, last, seconds = [], [], []
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory() as name:
                out = Path(name, "run")
                run = common.fit(
                    args.config, *options, out=out, data__root=root, seed_everything=seed
                )
                model = lp.load(out).model
            score, sign = model.task.monitor, model.task.scores[model.task.monitor].sign
            best.append(run.metrics["val"][score])
            last.append(run.epochs[-1][f"val/{score}"])
            seconds.append(run.metrics["seconds"])
        means[root.resolve().name] = statistics.fmean(best)
        print(
            f"{root.resolve().name}: validation {score} {statistics.fmean(best):.3f} "
            f"({', '.join(f'{x:.3f}' for x in best)}), last epoch {statistics.fmean(last):.3f}, "
            f"{statistics.fmean(seconds):.0f} s, {model.architecture.head} head, "
            f"{model.preprocessing.image_size} px",
            flush=True,
        )
    worst = min(means, key=lambda name: sign * means[name])
    print(f"Mean {statistics.fmean(means.values()):.3f}; worst {means[worst]:.3f}, on {worst}")


if __name__ == "__main__":
    main()
