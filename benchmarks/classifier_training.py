"""ShuffleNetV2's training images a second, beside torchvision's with a DataLoader."""

import argparse
from pathlib import Path

import torch
from torch.nn import functional as F
from torchvision.models import shufflenet_v2_x1_0

import lightning_plants as lp
from benchmarks import common, usual_loop
from lightning_plants.core.hardware import default_device


def peer(root: Path, batch: int, epochs: int) -> float:
    dataset, device = lp.read_dataset(root, "classify"), default_device()
    model = shufflenet_v2_x1_0(num_classes=len(dataset.class_names)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=4e-5)
    batches = usual_loop.loader(usual_loop.Crops(dataset.subset("train"), 224), batch)

    def loss_of(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(model(images.to(device)), labels.to(device))

    return usual_loop.train(model, loss_of, batches, optimizer, epochs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a folder for each class")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=20 if torch.cuda.is_available() else 4)
    given = parser.parse_args()
    print(common.describe_machine("torchvision"))
    run = common.fit(
        "shufflenet",
        data__root=given.root,
        model__backbone="shufflenet_v2",
        data__batch_size=given.batch,
        trainer__max_epochs=given.epochs,
    )
    theirs = usual_loop.apart(peer, given.root, given.batch, given.epochs)
    common.print_rates(run.steady_rate, "torchvision", theirs)


if __name__ == "__main__":
    main()
