"""Each config's score and time on its synthetic sample, offline and with a cold cache."""

import argparse
import os

from benchmarks import common
from lightning_plants.configs import shipped

HEADLINES = ("mask_map50", "map50", "acc1", "miou")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    scored = [name for name in shipped() if name not in ("mae_pretrain", "mae_probe")]
    parser.add_argument(
        "configs", nargs="*", default=scored, help="by default, all but the MAE pair"
    )
    os.environ["HF_HUB_OFFLINE"] = "1"
    print(common.describe_machine())
    for config in parser.parse_args().configs:
        metrics = common.fit(config).metrics
        name = next((name for name in HEADLINES if name in metrics["val"]), "loss")
        scores = f"val {metrics['val'][name]:.3f}, test {metrics['test'][name]:.3f}"
        print(f"{config:16}{name:11}{scores} in {metrics['seconds']:.0f} s", flush=True)


if __name__ == "__main__":
    main()
