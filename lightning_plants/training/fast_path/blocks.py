"""What is done to a model's transformer blocks one by one: compiling, recomputing, sharding."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from lightning_plants.core.errors import require
from lightning_plants.models.folding import shadowing
from lightning_plants.models.model import Model

# Multiply-adds of one device's whole run, as if every block saw every 16 px patch. On a recent
# GPU this is a few minutes, of which the first 15 s or so go to the compiler.
_REPAYS_COMPILING = 5e16


def transformer_blocks(module: nn.Module) -> list[nn.Module]:
    """The innermost members of lists and sequences that have LayerNorm, and no BatchNorm."""
    blocks = []
    for child in module.children():
        kinds = [isinstance(layer, nn.Linear) for layer in child.modules()]
        normed = any(isinstance(layer, nn.LayerNorm) for layer in child.modules())
        has_statistics = any(hasattr(layer, "running_mean") for layer in child.modules())
        if inner := transformer_blocks(child):
            blocks += inner
        elif isinstance(module, nn.ModuleList | nn.Sequential) and sum(kinds) > 1 and normed:
            blocks += [] if has_statistics else [child]
    return blocks


def recompute_activations(model: Model, undo: ExitStack) -> None:
    """Keep only each block's input for the backward pass, at the cost of a second forward one."""
    blocks = transformer_blocks(model)
    require(
        bool(blocks),
        f"--model.checkpoint_activations is for transformer blocks, and "
        f"'{model.architecture.backbone}' has none. Use a smaller --data.batch_size with "
        "--trainer.accumulate_grad_batches.",
    )
    for block in blocks:
        recomputed = partial(checkpoint, block.forward, use_reentrant=False)
        undo.enter_context(shadowing(block, "forward", recomputed))


def repays_compiling(model: Model, images: int) -> bool:
    """Whether a run is long enough. It is judged by the work, so that a seed gives the same run."""
    weights = sum(p.numel() for block in transformer_blocks(model) for p in block.parameters())
    work = 3 * images * weights * (model.preprocessing.image_size / 16) ** 2
    return work > _REPAYS_COMPILING


def compile_blocks(model: Model, undo: ExitStack) -> None:
    """Compile each block. Equal ones share the work, which takes seconds and not minutes."""
    from torch import _dynamo

    # Without a working compiler, it then warns and runs eagerly.
    undo.enter_context(_dynamo.config.patch(suppress_errors=True))
    for block in transformer_blocks(model):
        undo.enter_context(shadowing(block, "forward", torch.compile(block.forward, dynamic=False)))


def shard(model: Any, mesh: Any) -> None:
    """Apply FSDP: each rank keeps a part of every weight, and a block gathers them to run."""
    from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method

    model.to(memory_format=torch.contiguous_format)
    for part in (*transformer_blocks(model), model):
        fully_shard(part, mesh=mesh)
    register_fsdp_forward_method(model, "loss_terms")
