"""Seconds from launch to the end of the third epoch on 12 MP JPEGs, beside Ultralytics."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks import common


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--photos", type=int, default=128, help="to train on; a quarter more validate"
    )
    parser.add_argument("--size", type=int, default=640 if torch.cuda.is_available() else 320)
    parser.add_argument("--batch", type=int, default=16)
    given = parser.parse_args()

    print(common.describe_machine("ultralytics"))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        counts = {"train": given.photos, "val": given.photos // 4}
        common.write_synthetic_folder(root, counts, (4000, 3000))
        sizes = [path.stat().st_size for path in root.rglob("*.jpg")]
        megabytes = sum(sizes) / len(sizes) / 1e6
        print(f"{len(sizes)} synthetic photos of 4000x3000, {megabytes:.1f} MB each")
        job = root, given.size, given.batch, 3
        ours = common.train_ours(*job)[-1]["seconds"]
        print(f"lightning_plants, cold cache: {ours:.0f} s", flush=True)
        for title, options in (("defaults", {}), ("RAM cache", {"cache": "ram"})):
            peer = common.train_peer(*job, **options)["epochs"][-1]["seconds"]
            print(f"YOLOv5s, {title}: {peer:.0f} s; we take {ours / peer:.2f} of that", flush=True)


if __name__ == "__main__":
    main()
