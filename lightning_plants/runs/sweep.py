"""`lp.sweep`: a run for each choice of settings and seed, and then their comparison."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.messages import spelling, warn
from lightning_plants.core.outcome import Outcome
from lightning_plants.core.run_folder import RunFolder
from lightning_plants.core.system.output_folder import PathLike
from lightning_plants.runs import series
from lightning_plants.runs.compare import RESULT, compare_arms
from lightning_plants.runs.sweep_plan import read_sweep
from lightning_plants.runs.training.request import Configs, Request, config_list


@spelling("dicts")
def sweep(
    config: Configs,
    root: PathLike | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    seeds: Sequence[int] = (),
    out: PathLike | None = None,
    **settings: Any,
) -> Outcome:
    """Train a grid of settings and seeds on one split, and return `comparison.json`.

    The same call goes on after a stop, and tries failed runs again.

    Args:
        config: As for `fit`; or a sweep file.
        root: As for `fit`.
        grid: The values of each setting, as `{"model.lr": [0.001, 0.003]}`.
        seeds: Each choice is run with all of these.
        out: The folder; by default runs/<config>-sweep-<n>.
        settings: `model`, `data`, `trainer` and `dataset`, as for `fit`, in plain data.
    """
    series.refuse_launchers("sweep")
    plan = read_sweep(config_list(config))
    for key, values in (grid or {}).items():
        require(not isinstance(values, str) and len(values) > 0, f"--grid needs a list for {key}.")
        plan.grid[key] = list(values)
    plan.seeds = list(dict.fromkeys(map(int, seeds or plan.seeds)))
    request = Request.of(plan.configs, root, **settings)
    # Not the resolved config, in which another backbone would not drop the first one's options.
    shared, variants = request.words, plan.variants(request.options)
    series.read_data(resolved := request.settings())
    folder = series.claim(out, plan.name, RESULT, resolved, "sweep", {"runs": variants})
    arms: dict[str, list[RunFolder]] = {}
    failed = []
    with folder.locked():
        for number, (title, options) in enumerate(variants.items(), 1):
            stem = f"{number}-{re.sub(r'[^0-9A-Za-z.=]+', '_', title)[:60]}"
            for seed in plan.seeds or [resolved.config.seed_everything]:
                run = RunFolder(folder.path / f"{stem}-seed{seed}")
                heading = f"{title}, seed {seed}"
                arguments = [*shared, *options, f"--seed_everything={seed}"]
                if series.train(run, f"{number} of {len(variants)}: {heading}", arguments):
                    arms.setdefault(title, []).append(run)
                else:
                    failed.append(heading)
        require(bool(arms), "Every run of the sweep has failed, for the causes above.")
        if failed:
            warn(f"These failed, and the same job tries them again: {comma_list(failed)}")
        return compare_arms(arms, lambda: folder, failed=failed)
