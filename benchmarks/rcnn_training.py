"""Faster R-CNN's accuracy and training speed, beside torchvision's.

Both have the same ResNet and its weights, FPN, anchors, sampling, optimiser, schedule and flips.
Neither averages its weights, and both are scored after the last epoch, by the same evaluator.
"""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

import timm
import torch
from PIL import Image
from torchvision import models
from torchvision.models.detection import FasterRCNN, anchor_utils, backbone_utils
from torchvision.transforms.functional import to_tensor

import lightning_plants as lp
from benchmarks import common, usual_loop
from benchmarks.common import Figure
from lightning_plants.core.samples import Sample
from lightning_plants.core.system.hardware import default_device
from lightning_plants.evaluation.detection import MIN_SCORE, score_detections
from lightning_plants.training.optimizer import OptimizerRecipe
from lightning_plants.training.schedule import Schedule

LR, WEIGHT_DECAY, WARMUP = 5e-4, 0.05, 0.05

PEER = "torchvision"


class Photos(torch.utils.data.Dataset):
    """Samples as torchvision's detectors take them, with random flips."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        sample = self.samples[index]
        image, boxes = to_tensor(Image.open(sample.path).convert("RGB")), torch.tensor(sample.boxes)
        if torch.rand(()) < 0.5:
            image, boxes[:, 0::2] = image.flip(2), sample.size[0] - boxes[:, [2, 0]]
        return image, {"boxes": boxes, "labels": torch.tensor(sample.labels) + 1}


def unzipped(pairs: list[Any]) -> tuple[Any, ...]:
    """Collate (image, target) pairs into a tuple of images and a tuple of targets."""
    return tuple(zip(*pairs, strict=True))


def peer(args: argparse.Namespace, bf16: bool) -> tuple[float, dict[str, float]]:
    """Train torchvision's model, and return its images a second and its validation scores."""
    torch.manual_seed(args.seed)
    dataset, device = lp.read_dataset(args.root, "detect"), default_device()
    resnet = models.get_model(args.backbone)
    if not args.scratch:
        resnet.load_state_dict(timm.create_model(f"{args.backbone}.a1_in1k", True).state_dict())
    widths = [resnet.fc.in_features >> shift for shift in (3, 2, 1, 0)]
    levels = {f"layer{level + 1}": str(level) for level in range(4)}
    model = FasterRCNN(
        backbone_utils.BackboneWithFPN(resnet, levels, widths, args.width),
        len(dataset.class_names) + 1,
        min_size=args.size,
        max_size=args.size,
        rpn_anchor_generator=anchor_utils.AnchorGenerator(
            tuple((16 << level,) for level in range(5)), ((0.5, 1, 2),) * 5
        ),
        box_batch_size_per_image=args.rois,
        box_score_thresh=MIN_SCORE,
        box_detections_per_img=10**4,
    ).to(device)
    photos = Photos(dataset.subset("train"))
    batches = usual_loop.loader(photos, args.batch, collate_fn=unzipped)
    optimizer = OptimizerRecipe("adamw", WEIGHT_DECAY, 0.9).make(model, LR)
    rates = Schedule("cosine", args.epochs * len(batches), len(batches), WARMUP, 1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rates)

    def loss_of(images: Sequence[torch.Tensor], targets: Sequence[dict[str, Any]]) -> torch.Tensor:
        moved = [{name: value.to(device) for name, value in target.items()} for target in targets]
        return sum(model([image.to(device) for image in images], moved).values())

    rate = usual_loop.train(
        model, loss_of, batches, optimizer, args.epochs, bf16, None, schedule.step
    )
    detections, held_out = [], dataset.subset("val")
    with torch.no_grad():
        for sample in held_out:
            (output,) = model.eval()([to_tensor(Image.open(sample.path).convert("RGB")).to(device)])
            detections.append(
                lp.Detections(output["boxes"], output["scores"], output["labels"] - 1).to("cpu")
            )
    return rate, score_detections(held_out, detections, dataset.class_names).overall


def add_arguments(parser: argparse.ArgumentParser) -> None:
    on_gpu = torch.cuda.is_available()
    parser.add_argument("root", help="a folder of boxes, with photos that are stored upright")
    parser.add_argument(
        "--backbone", choices=("resnet18", "resnet50"), default="resnet50" if on_gpu else "resnet18"
    )
    parser.add_argument("--size", type=int, default=608 if on_gpu else 320)
    parser.add_argument("--width", type=int, default=256 if on_gpu else 64, help="of the FPN")
    parser.add_argument("--rois", type=int, default=512 if on_gpu else 128)
    parser.add_argument("--scratch", action="store_true", help="start both from random weights")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=12 if on_gpu else 4)


def measure(args: argparse.Namespace, seed: int) -> Iterator[Figure]:
    args.seed = seed
    run = common.fit(
        "swin_mask_rcnn",
        *args.fit_options,
        seed_everything=args.seed,
        data__root=args.root,
        data__image_size=args.size,
        data__batch_size=args.batch,
        data__augment=["flip"],
        model__backbone=f"timm/{args.backbone}.a1_in1k",
        model__pretrained=not args.scratch,
        model__neck_options={"width": args.width},
        model__head="faster_rcnn",
        model__head_options={"rois": args.rois},
        model__lr=LR,
        model__weight_decay=WEIGHT_DECAY,
        model__warmup=WARMUP,
        model__backbone_lr_scale=1,
        model__averaging=0,
        trainer__gradient_clip_val=0,
        trainer__max_epochs=args.epochs,
        trainer__check_val_every_n_epoch=args.epochs,
    )
    for title, bf16 in usual_loop.precisions().items():
        rate, scores = usual_loop.apart(peer, args, bf16)
        yield Figure(f"Images a second, {title}", run.steady_rate, rate)
        yield Figure(f"AP, {title}", run.metrics["val"]["map"], scores["map"], "points")
