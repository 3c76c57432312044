"""`--model.weights`: starting a model from a trained one."""

import re
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor, nn

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.registry import BACKBONES
from lightning_plants.models.file import ModelFile
from lightning_plants.models.model import Architecture, Model


def with_backbone_of(saved: ModelFile, own: Architecture) -> Architecture:
    """`own`, with the saved backbone's name if it has none, and its options under its own."""
    theirs = saved.architecture
    name = own.backbone or saved.trusted_name("backbone")
    require(
        theirs.backbone in (name, BACKBONES.portable_name(name)),
        f"The weights in {saved.path} are those of '{theirs.backbone}', and do not fit '{name}'. "
        "Leave out --model.backbone, and it is taken from them.",
    )
    options = theirs.backbone_options | own.backbone_options
    return replace(own, backbone=name, backbone_options=options)


def carry_weights(saved: ModelFile, model: Model) -> list[str]:
    """Load the backbone, and each later part that still fits. Returns the names of those loaded."""
    state, theirs, own = saved.tensors(), saved.architecture, model.architecture
    backbone = model.encoder.backbone
    weights = _part(state, "encoder.backbone.", backbone)
    if hasattr(backbone, "adapt_weights"):
        weights = backbone.adapt_weights(weights)
    changed = [k for k, v in theirs.backbone_options.items() if own.backbone_options[k] != v]
    shapes = {name: tensor.shape for name, tensor in backbone.state_dict().items()}
    misfits = [name for name, tensor in weights.items() if tensor.shape != shapes[name]]
    require(
        bool(weights) and not misfits and not changed,
        f"The weights in {saved.path} do not fit '{own.backbone}' with the options "
        f"{own.backbone_options}: they were trained with {theirs.backbone_options}, and differ in "
        f"{comma_list(changed or misfits or ['every layer'], 3)}. Leave out "
        "--model.backbone_options.",
    )
    # Another task may have built fewer levels. Those that it lacks stay as they are.
    backbone.load_state_dict(weights, strict=False)
    carried = ["backbone" if len(weights) == len(shapes) else "most of the backbone"]
    if (theirs.neck, theirs.head) == (own.neck, own.head):
        later: dict[str, tuple[str, nn.Module | None]] = {
            "pyramid": ("encoder.pyramid.", model.encoder.pyramid),
            "neck": ("encoder.neck.", model.encoder.neck),
            "head": ("head.", model.head if saved.class_names == model.class_names else None),
        }
        for title, (prefix, part) in later.items():
            if part is not None:
                weights, wanted = _part(state, prefix, part), part.state_dict()
                if any(k not in weights or weights[k].shape != v.shape for k, v in wanted.items()):
                    break
                part.load_state_dict(weights)
                carried.append(title)
    return carried


def _part(state: Mapping[str, Tensor], prefix: str, part: nn.Module) -> dict[str, Tensor]:
    """The saved tensors under `prefix`, by the names that `part` has for them."""

    def plain(name: str) -> str:
        """timm wraps and flattens a model's layers one way for maps, another for classes."""
        return re.sub(r"^(model\.)+", "", name).replace("_", ".")

    theirs = {plain(k.removeprefix(prefix)): v for k, v in state.items() if k.startswith(prefix)}
    return {name: theirs[plain(name)] for name in part.state_dict() if plain(name) in theirs}
