"""Finding and loading MAE weights in the layout of the Hugging Face hub."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from lightning_plants.backbones.published import SCRATCH
from lightning_plants.core.errors import UserError, first_line

_FILES = ("config.json", "model.safetensors")
_ENCODER_NAMES = {
    "embed": "embeddings.patch_embeddings.projection",
    "class_token": "embeddings.cls_token",
    "positions": "embeddings.position_embeddings",
    "blocks": "encoder.layer",
    "norm": "layernorm",
}
_DECODER_NAMES = {
    "embed": "decoder.decoder_embed",
    "mask_token": "decoder.mask_token",
    "positions": "decoder.decoder_pos_embed",
    "blocks": "decoder.decoder_layers",
    "norm": "decoder.decoder_norm",
    "paint": "decoder.decoder_pred",
}
_BLOCK_NAMES = {
    "attention_norm": ["layernorm_before"],
    "qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "project": ["attention.output.dense"],
    "mlp_norm": ["layernorm_after"],
    "expand": ["intermediate.dense"],
    "reduce": ["output.dense"],
}


def find_weights(name: str, hub_id: str | None, pretrained: bool | str) -> Path:
    """The folder that holds the weights: the one given, or the hub's, downloaded once."""
    if isinstance(pretrained, str):
        folder = Path(pretrained).expanduser()
        folder = folder.parent if folder.is_file() else folder
        if not all((folder / file).is_file() for file in _FILES):
            raise UserError(
                f"--model.pretrained {pretrained}: expected a folder that holds "
                f"{' and '.join(_FILES)}, as on the Hugging Face hub; or give true or false."
            )
        return folder
    if hub_id is None:
        raise UserError(
            f"'{name}' has no published weights. Pass --model.backbone vit_base_mae, "
            f"--model.pretrained FOLDER with weights of your own, or {SCRATCH}."
        )
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(hub_id, file) for file in _FILES]
        if not all(isinstance(path, str) for path in paths):
            paths = [hf_hub_download(hub_id, file) for file in _FILES]
    except Exception as error:  # the hub's client raises its own, its transport's and the disk's
        cause = first_line(error)
        hint = "  --model.backbone vit_base_mae for the smaller encoder\n"
        raise UserError(
            f"'{name}' needs the weights {hub_id} from huggingface.co, which cannot be had "
            f"({cause}). Connect and run again, or pass one of:\n"
            f"  --model.pretrained FOLDER with a copy of its {' and '.join(_FILES)}\n"
            f"{hint if 'large' in name else ''}  {SCRATCH}"
        ) from error
    return Path(str(paths[-1])).parent


def load_encoder(encoder: Any, folder: Path) -> None:
    """Fill every parameter of a `VisionTransformer` from a ViTMAE checkpoint."""
    way_out = "Choose the --model.backbone of their size"
    _load(encoder, folder, _ENCODER_NAMES, "", f"this ViT ({{}}). {way_out}")


def load_decoder(decoder: Any, folder: Path) -> None:
    """Fill every parameter of a `MaeDecoder` from a ViTMAE checkpoint."""
    way_out = "Give a whole MAE's weights and their sizes in --model.head_options"
    _load(decoder, folder, _DECODER_NAMES, "decoder_", f"this decoder ({{}}). {way_out}")


def _load(module: Any, folder: Path, names: dict[str, str], prefix: str, misfit: str) -> None:
    try:
        config = json.loads((folder / _FILES[0]).read_bytes())
        saved = {k.removeprefix("vit."): v for k, v in load_file(folder / _FILES[1]).items()}
        # transformers 5 saves the decoder's blocks under another name than the hub's files have.
        saved = {k.replace("decoder_encoder.layer", "decoder_layers"): v for k, v in saved.items()}
        # Checked in the config, as no tensor's shape shows other heads or surplus blocks.
        saved_sizes = config[f"{prefix}num_hidden_layers"], config[f"{prefix}num_attention_heads"]
        expected = len(module.blocks), module.blocks[0].num_heads
        if saved_sizes != expected:
            raise ValueError(f"they have (blocks, heads) {saved_sizes}, not {expected}")
        module.load_state_dict({name: _tensor(name, saved, names) for name in module.state_dict()})
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        cause = " ".join(f"{'no ' if isinstance(error, KeyError) else ''}{error}".split())[:200]
        raise UserError(
            f"The weights in {folder} do not fit {misfit.format(cause)}, or pass {SCRATCH}."
        ) from error


def _tensor(name: str, saved: dict[str, Tensor], names: dict[str, str]) -> Tensor:
    if block := re.fullmatch(r"blocks\.(\d+)\.(\w+)\.(\w+)", name):
        index, layer, kind = block.groups()
        parts = (f"{names['blocks']}.{index}.{part}.{kind}" for part in _BLOCK_NAMES[layer])
        return torch.cat([saved[part] for part in parts])
    layer, dot, kind = name.partition(".")
    return saved[names[layer] + dot + kind]
