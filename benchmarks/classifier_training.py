"""ShuffleNetV2's training images a second, beside torchvision's with a DataLoader."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.nn import functional as F
from torchvision.models import shufflenet_v2_x1_0

import lightning_plants as lp
from benchmarks import common, usual_loop
from benchmarks.common import Figure
from lightning_plants.core.system.hardware import default_device

PEER = "torchvision"


def peer(root: Path, batch: int, epochs: int, bf16: bool) -> float:
    """Train torchvision's model, and return its images a second."""
    dataset, device = lp.read_dataset(root, "classify"), default_device()
    model = shufflenet_v2_x1_0(num_classes=len(dataset.class_names)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=4e-5)
    batches = usual_loop.loader(usual_loop.Crops(dataset.subset("train"), 224), batch)

    def loss_of(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(model(images.to(device)), labels.to(device))

    return usual_loop.train(model, loss_of, batches, optimizer, epochs, bf16)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", type=Path, help="a folder for each class")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=20 if torch.cuda.is_available() else 4)


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    run = common.fit(
        "shufflenet",
        *args.fit_options,
        data__root=args.root,
        model__backbone="shufflenet_v2",
        model__score_training=0,
        data__batch_size=args.batch,
        trainer__max_epochs=args.epochs,
    )
    for title, bf16 in usual_loop.precisions().items():
        peer_rate = usual_loop.apart(peer, args.root, args.batch, args.epochs, bf16)
        yield Figure(f"Images a second, {title}", run.steady_rate, peer_rate)
