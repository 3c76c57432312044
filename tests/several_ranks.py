"""One step and one validation of each task. Run as a script, it is a rank of a torchrun job."""

import sys
import warnings

import lightning
import torch
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import nn

import lightning_plants as lp
from lightning_plants.runs.training.devices import leave_job

VIT = {"backbone": "vit_tiny_mae", "backbone_options": {"width": 16, "depth": 2, "num_heads": 2}}


@lp.register_backbone("without_batchnorm")
class Plain(nn.Module):
    feature_specs = tuple(lp.FeatureSpec(8, stride) for stride in (8, 16, 32))
    size_multiple = 32

    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(nn.Conv2d(3, 8, s, s) for _, s in self.feature_specs)

    def forward(self, images):
        return lp.Features.from_maps([level(images).tanh() for level in self.levels], images)


@lp.register_neck("nothing")
class Nothing(nn.Identity):
    def __init__(self, feature_specs):
        super().__init__()
        self.feature_specs = feature_specs


TASKS = {
    "classify": lambda **more: lp.Classifier(**VIT, **more),
    "probe": lambda **more: lp.Classifier(**VIT, freeze=True, **more),
    "detect": lambda **more: lp.Detector("without_batchnorm", "yolo", "nothing", **more),
    "gfl": lambda **more: lp.Detector(
        "without_batchnorm", "gfl", head_options={"depth": 1}, neck_options={"width": 8}, **more
    ),
    "pretrain": lambda **more: lp.MaskedAutoencoder(
        **VIT, head_options=VIT["backbone_options"], **more
    ),
}


class Recorder(lightning.Callback):
    def on_before_backward(self, trainer, task, loss):
        self.noise = torch.rand(4)

    def on_before_optimizer_step(self, trainer, task, optimizer):
        own = {name: p.grad for name, p in task.model.named_parameters() if p.requires_grad}
        whole = {k: v.full_tensor() if hasattr(v, "full_tensor") else v for k, v in own.items()}
        self.gradients = {name: gradient.clone() for name, gradient in whole.items()}


def one_step(name, folders, ranks=1, strategy="auto"):
    torch.manual_seed(0)
    recorder = Recorder()
    task = TASKS[name](pretrained=False, optimizer="sgd", lr=0.1 * (name != "pretrain"))
    root = f"{folders}/{'scenes' if task.task.labels.has_objects else 'close_ups'}"
    data = lp.PlantData(root, image_size=64, batch_size=8 // ranks)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=ranks,
        strategy=ModelParallelStrategy(ranks, 1) if strategy == "fsdp" else strategy,
        max_epochs=1,
        limit_train_batches=1,
        callbacks=[recorder],
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(task, data)
    return {"gradients": recorder.gradients, "scores": task.val_metrics, "noise": recorder.noise}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in TASKS:
        for strategy in ("ddp", "fsdp"):
            result = one_step(name, sys.argv[1], 2, strategy)
            torch.save(result, f"{sys.argv[1]}/{name}-{strategy}-{torch.distributed.get_rank()}.pt")
    leave_job(0)
