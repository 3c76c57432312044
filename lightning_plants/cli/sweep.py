"""`lightning sweep`: a run for each choice of settings and seed, and then their comparison."""

import argparse
import re
import sys
from pathlib import Path

from lightning_plants.cli import options
from lightning_plants.cli.fit import config_parser, read_settings
from lightning_plants.configs import shipped
from lightning_plants.core.errors import comma_list, require
from lightning_plants.runs import series
from lightning_plants.runs.sweep_plan import parse_axis, read_sweep


def _seeds(text: str) -> list[int]:
    if not re.fullmatch(r"\[?\s*\d+([\s,]+\d+)*\s*\]?", text):
        raise argparse.ArgumentTypeError(f"give them as 0,1,2, not '{text}'")
    return list(map(int, re.findall(r"\d+", text)))


def main(args: list[str]) -> int:
    parser = config_parser("sweep", "the folder (default: runs/<config>-sweep-<n>)")
    parser.description += f". -c also takes a sweep file: {', '.join(shipped('sweeps'))}"  # type: ignore[operator]
    add, about = parser.add_argument, "a setting and its values; repeat it for each axis"
    add("--grid", action="extend", nargs="+", default=[], metavar="KEY=A,B", help=about)
    add("--seeds", type=_seeds, nargs="+", default=[], metavar="0,1,2", help="run each with these")
    add("--resume", action="store_true", help="has no effect: it always goes on")
    own, common = parser.parse_known_args(args)
    if own.help or not own.config:
        read_settings(parser, own, common)
        return 0
    series.refuse_launchers("sweep")
    sweep = read_sweep(own.config)
    sweep.grid |= dict(map(parse_axis, own.grid))
    sweep.seeds = list(dict.fromkeys([seed for part in own.seeds for seed in part] or sweep.seeds))
    variants, own.config = sweep.variants(common), sweep.configs
    if (settings := read_settings(parser, own, common)) is None:
        return 0

    from lightning_plants.runs.compare import RESULT, compare

    plan = series.read_data(settings) | {"runs": variants}
    folder = series.claim(own.out, f"{sweep.name}-sweep", "sweep", settings.dump(), plan, RESULT)
    # Not the resolved config, in which another backbone would not drop the first one's options.
    shared = [*(f"--config={config}" for config in sweep.configs), *common]
    arms: dict[str, list[Path]] = {}
    failed, seeds = [], sweep.seeds or [settings.config.seed_everything]
    with folder.locked():
        for number, (title, overrides) in enumerate(variants.items(), 1):
            stem = f"{number}-{re.sub(r'[^0-9A-Za-z.=]+', '_', title)[:60]}"
            for seed in seeds:
                run, heading = folder.path / f"{stem}-seed{seed}", f"{title}, seed {seed}"
                arguments = [*shared, *overrides, f"--seed_everything={seed}"]
                if series.fit(run, f"{number} of {len(variants)}: {heading}", arguments):
                    failed.append(heading)
                else:
                    arms[title] = [*arms.get(title, ()), run]
        require(bool(arms), "Every run of the sweep has failed, for the causes above.")
        print()
        compare(arms, folder.path, failed=failed)
    if failed:
        print(
            f"These failed, and the same command tries them again: {comma_list(failed)}",
            file=sys.stderr,
        )
    return options.INCOMPLETE if failed else 0
