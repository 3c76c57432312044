"""Training images a second, beside Ultralytics' YOLOv5s at the same MACs."""

import argparse
from pathlib import Path

import torch

import lightning_plants as lp
from benchmarks import common
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.models import Architecture, Model


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a YOLO folder with a data.yaml, train and val")
    parser.add_argument("--size", type=int, default=640 if on_gpu else 320)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=12 if on_gpu else 3)
    given = parser.parse_args()
    job = given.root.resolve(), given.size, given.batch, given.epochs

    dataset = lp.read_dataset(given.root)
    parts = Architecture(common.EQUAL_BACKBONE, "yolo")
    model = Model(parts, dataset.class_names, Preprocessing(given.size)).eval()
    macs = common.count_macs(torch.nn.Sequential(model.encoder, model.head), given.size)
    count = len(dataset.subset("train"))
    filled = count + -count % min(given.batch, count)

    print(common.describe_machine("ultralytics"))
    print(f"An epoch has {count} images; we train on {filled}, as we fill the last batch.")
    ours = common.steady_rate(common.train_ours(*job))
    print(f"lightning_plants, {common.EQUAL_BACKBONE}: {ours:.1f} images/s, {macs / 1e9:.2f} GMACs")
    for title, options in (("defaults", {}), ("RAM cache", {"cache": "ram"})):
        peer = common.train_peer(*job, **options)
        rate = common.steady_rate(peer["epochs"])
        print(
            f"YOLOv5s, {title}: {rate:.1f} images/s, {peer['macs'] / 1e9:.2f} GMACs; "
            f"we are {ours / rate:.2f}x as fast",
            flush=True,
        )
        if abs(macs / peer["macs"] - 1) > 0.1:
            raise SystemExit("The two models' MACs differ by more than 10%.")


if __name__ == "__main__":
    main()
