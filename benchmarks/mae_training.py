"""Masked-autoencoder training images a second, beside transformers' with a DataLoader.

Further options go to `lightning fit`, such as --trainer.devices 2 or --trainer.strategy fsdp.
The peer stays on one device.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks import common, usual_loop
from benchmarks.common import Figure
from lightning_plants.core.system.hardware import default_device
from lightning_plants.datamodules.options import Options
from lightning_plants.datamodules.pretraining import open_folder

SIZES = {"base": (768, 12, 12), "large": (1024, 24, 16)}

PEER = "transformers"


def peer(root: Path, size: str, batch: int, epochs: int, steps: int | None, bf16: bool) -> float:
    """Train transformers' model, and return its images a second."""
    from transformers import ViTMAEConfig, ViTMAEForPreTraining

    (width, depth, heads), device = SIZES[size], default_device()
    config = ViTMAEConfig(
        hidden_size=width,
        num_hidden_layers=depth,
        num_attention_heads=heads,
        intermediate_size=4 * width,
    )
    model = ViTMAEForPreTraining(config).to(device)
    samples = open_folder(root, Options("pretrain")).finish().subset("train")
    batches = usual_loop.loader(usual_loop.Crops(samples, 224), batch)
    optimizer = torch.optim.AdamW(model.parameters(), 1.5e-4, fused=True)

    def loss_of(images: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        return model(images.to(device)).loss

    return usual_loop.train(model, loss_of, batches, optimizer, epochs, bf16, steps)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    on_gpu = torch.cuda.is_available()
    parser.add_argument("root", type=Path, help="any folder of photos")
    parser.add_argument("--size", choices=SIZES, default="large" if on_gpu else "base")
    parser.add_argument("--batch", type=int, default=64 if on_gpu else 8)
    parser.add_argument("--epochs", type=int, default=12 if on_gpu else 3)
    parser.add_argument("--steps", type=int, default=None if on_gpu else 2, help="in an epoch")


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    run = common.fit(
        "mae_pretrain",
        *args.fit_options,
        data__root=args.root,
        model__backbone=f"vit_{args.size}_mae",
        model__pretrained=False,
        model__compile=torch.cuda.is_available(),  # as a run of the config's length is
        data__batch_size=args.batch,
        trainer__max_epochs=args.epochs,
        trainer__limit_train_batches=args.steps or 1.0,
        trainer__limit_val_batches=0,
        trainer__enable_checkpointing=False,
    )
    job = args.root, args.size, args.batch, args.epochs, args.steps
    for title, bf16 in usual_loop.precisions().items():
        yield Figure(
            f"Images a second, {title}", run.steady_rate, usual_loop.apart(peer, *job, bf16)
        )
