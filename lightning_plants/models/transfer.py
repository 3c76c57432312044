"""`--model.weights`: starting a model from a trained one."""

import re
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor, nn

from lightning_plants.core.errors import comma_list, require
from lightning_plants.core.protocols import AdaptsWeights
from lightning_plants.core.registry import BACKBONES, NECKS
from lightning_plants.models.bands import widened
from lightning_plants.models.file import ModelFile
from lightning_plants.models.model import Architecture, Model


def with_backbone_of(saved: ModelFile, parts: Architecture) -> Architecture:
    """The parts, with the saved backbone if they name none, and with its options under theirs."""
    name = parts.backbone or saved.trusted_name("backbone")
    require(
        saved.architecture.backbone in (name, BACKBONES.portable_name(name)),
        f"The weights in {saved.path} are those of '{saved.architecture.backbone}', and do not fit "
        f"'{name}'. Leave out --model.backbone, and it is taken from them.",
    )
    options = saved.architecture.backbone_options | parts.backbone_options
    return replace(parts, backbone=name, backbone_options=options)


def with_head_of(saved: ModelFile, parts: Architecture) -> Architecture:
    """The parts, with the saved head and, unless they name another, the saved neck."""
    old = saved.architecture
    neck = parts.neck or saved.trusted_name("neck")
    is_same_neck = NECKS.portable_name(neck or "") == (old.neck or "")
    return replace(
        parts,
        head=saved.trusted_name("head"),
        neck=neck,
        head_options=old.head_options | parts.head_options,
        neck_options=(old.neck_options if is_same_neck else {}) | parts.neck_options,
    )


def carry_weights(saved: ModelFile, model: Model) -> list[str]:
    """Load the backbone, and each later part that still fits. Returns the names of those loaded."""
    state, old, new = saved.tensors(), saved.architecture, model.architecture
    backbone = model.encoder.backbone
    weights = _part(state, "encoder.backbone.", backbone)
    if isinstance(backbone, AdaptsWeights):
        weights = backbone.adapt_weights(weights)
    changed = [k for k, v in old.backbone_options.items() if new.backbone_options[k] != v]
    shapes = {name: tensor.shape for name, tensor in backbone.state_dict().items()}
    old_bands, new_bands = saved.preprocessing.channels, model.preprocessing.channels
    require(
        old_bands in (3, new_bands),
        f"The weights in {saved.path} read {old_bands} bands, and this model {new_bands}. "
        f"Pick {old_bands} with --data.bands.",
    )
    if old_bands != new_bands:
        first = next(name for name, tensor in weights.items() if tensor.ndim == 4)
        weights[first] = widened(weights[first], new_bands)
    misfits = [name for name, tensor in weights.items() if tensor.shape != shapes[name]]
    require(
        bool(weights) and not misfits and not changed,
        f"The weights in {saved.path} do not fit '{new.backbone}' with the options "
        f"{new.backbone_options}: they were trained with {old.backbone_options}, and differ in "
        f"{comma_list(changed or misfits or ['every layer'], 3)}. Leave out "
        "--model.backbone_options.",
    )
    # Another task may have built fewer levels. Those that it lacks stay as they are.
    backbone.load_state_dict(weights, strict=False)
    carried = ["backbone" if len(weights) == len(shapes) else "most of the backbone"]
    if (old.neck, old.head) == (new.neck, new.head):
        later: dict[str, tuple[str, nn.Module | None]] = {
            "pyramid": ("encoder.pyramid.", model.encoder.pyramid),
            "neck": ("encoder.neck.", model.encoder.neck),
            "head": ("head.", model.head if saved.class_names == model.class_names else None),
        }
        for title, (prefix, part) in later.items():
            if part is not None:
                weights, needed = _part(state, prefix, part), part.state_dict()
                if any(k not in weights or weights[k].shape != v.shape for k, v in needed.items()):
                    break
                part.load_state_dict(weights)
                carried.append(title)
    return carried


def _part(state: Mapping[str, Tensor], prefix: str, part: nn.Module) -> dict[str, Tensor]:
    """The saved tensors under `prefix`, by the names that `part` has for them."""

    def plain(name: str) -> str:
        """timm wraps and flattens a model's layers one way for maps, another for classes."""
        return re.sub(r"^(model\.)+", "", name).replace("_", ".")

    saved = {plain(k.removeprefix(prefix)): v for k, v in state.items() if k.startswith(prefix)}
    return {name: saved[plain(name)] for name in part.state_dict() if plain(name) in saved}
