"""The peers as they are usually trained: a DataLoader with a worker on each core, and a loop."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_start_method
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from lightning_plants.core.samples import Sample
from lightning_plants.core.system.hardware import default_device, has_bf16
from lightning_plants.core.system.threads import cores

_NORMALISE = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Crops(Dataset):
    """Random resized crops and flips, from the files."""

    def __init__(self, samples: Sequence[Sample], size: int) -> None:
        self.samples = samples
        crop = v2.RandomResizedCrop(size, scale=(0.2, 1))
        to_float = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), _NORMALISE
        self.change = v2.Compose([crop, v2.RandomHorizontalFlip(), *to_float])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        sample = self.samples[index]
        return self.change(Image.open(sample.path).convert("RGB")), sample.label or 0


def loader(dataset: Dataset, batch: int, **options: Any) -> DataLoader:
    on_gpu = default_device().type == "cuda"
    workers = {"num_workers": min(cores(), 16), "persistent_workers": True, "pin_memory": on_gpu}
    return DataLoader(dataset, batch, shuffle=True, **workers, **options)


def train(
    model: nn.Module,
    loss_of: Callable[..., Tensor],
    batches: DataLoader,
    optimizer: torch.optim.Optimizer,
    epochs: int,
    bf16: bool,
    steps: int | None = None,
    after_step: Callable[[], Any] = lambda: None,
) -> float:
    """Train, and return the images a second: the median after the first epoch."""
    device, rates = default_device(), []
    model.train()
    for _ in range(epochs):
        started, images = time.perf_counter(), 0
        for _, batch in zip(range(steps or len(batches)), batches, strict=False):
            with torch.autocast(device.type, torch.bfloat16, bf16):
                loss = loss_of(*batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            after_step()
            images += len(batch[0])
        loss.item()
        rates.append(images / (time.perf_counter() - started))
    return statistics.median(rates[1:])


def precisions() -> dict[str, bool]:
    """The precisions to time a peer in: a title, and whether it is bf16.

    On a GPU a peer has bf16 as we do. On a CPU it is usually left in fp32, so both are timed.
    """
    device = default_device().type
    mixed = {"the peer given bf16": True} if has_bf16(device) else {}
    return mixed if mixed and device == "cuda" else {"the peer in fp32": False, **mixed}


def _fork_workers() -> None:
    """Restore the default start method, so that DataLoader workers start as in a user's script.

    A spawned process would otherwise spawn its workers too.
    """
    set_start_method(None, force=True)


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run a peer in a process of its own, which frees the GPU when it ends."""
    with ProcessPoolExecutor(1, get_context("spawn"), _fork_workers) as pool:
        return pool.submit(job, *arguments).result()
