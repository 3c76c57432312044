import json

import pytest
import torch
from safetensors.torch import save_file

import lightning_plants as lp
from lightning_plants.core.ops.positions import sincos_positions


def reference(source):
    transformers = pytest.importorskip("transformers")
    return transformers.ViTMAEModel.from_pretrained(source, mask_ratio=0.0).eval()


@torch.no_grad()
def assert_same_features(ours, theirs, height, width):
    images = torch.randn(1, 3, height, width)
    in_order = torch.arange(height * width // 256.0)[None]
    resized = (height, width) != (224, 224)
    tokens = theirs(images, noise=in_order, interpolate_pos_encoding=resized).last_hidden_state
    features = ours(images)
    assert features.maps[0].shape[2:] == (height // 16, width // 16)
    joined = torch.cat([features.pooled[:, None], features.maps[0].flatten(2).mT], 1)
    torch.testing.assert_close(joined, tokens, atol=1e-4, rtol=0)


def write_checkpoint(folder, width, depth, heads):
    """Random weights under the names that the hub's files use."""
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 197, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 16, 16), "layernorm": (width,)}
    for i in range(depth):
        block = {f"attention.attention.{p}": (width, width) for p in ("query", "key", "value")}
        block |= {"attention.output.dense": (width, width), "output.dense": (width, 4 * width)}
        block |= {"intermediate.dense": (4 * width, width)}
        block |= {"layernorm_before": (width,), "layernorm_after": (width,)}
        layers |= {f"encoder.layer.{i}.{name}": shape for name, shape in block.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {
        f"vit.{name}": (torch.rand(shape) - 0.5) * 0.07 + ("norm" in name and "weight" in name)
        for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": "vit_mae", "hidden_size": width, "intermediate_size": 4 * width}
    config |= {"num_hidden_layers": depth, "num_attention_heads": heads}
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.slow
def test_vit_base_equals_transformers_on_the_hubs_weights():
    try:
        ours = lp.create_backbone("vit_base_mae", pretrained=True).eval()
    except lp.UserError as error:
        if "cannot be had" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")
    theirs = reference("facebook/vit-mae-base")
    for size in ((224, 224), (320, 320), (160, 288)):
        assert_same_features(ours, theirs, *size)
    torch.testing.assert_close(sincos_positions(768, 14), ours.positions.data, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("vit_tiny_mae", (192, 12, 3)),
        pytest.param("vit_large_mae", (1024, 24, 16), marks=pytest.mark.slow),
    ],
)
def test_a_generated_checkpoint_loads_from_a_folder(tmp_path, name, shape):
    write_checkpoint(tmp_path, *shape)
    ours, theirs = lp.create_backbone(name, pretrained=str(tmp_path)).eval(), reference(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    assert_same_features(ours, theirs, 224, 224)
    assert_same_features(ours, theirs, 96, 160)


@pytest.mark.parametrize("shape", [(96, 12, 3), (192, 13, 3), (192, 12, 6)])
def test_weights_of_another_shape_are_refused(tmp_path, shape):
    write_checkpoint(tmp_path, *shape)
    with pytest.raises(lp.UserError, match="do not fit"):
        lp.create_backbone("vit_tiny_mae", pretrained=str(tmp_path))


def test_missing_weights_stop_with_the_ways_out(monkeypatch):
    def unreachable(*_):
        raise OSError("no route to host")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    ways = "(?s)vit-mae-large.*no route.*pretrained` FOLDER.*vit_base_mae.*pretrained=False"
    with pytest.raises(lp.UserError, match=ways):
        lp.create_backbone("vit_large_mae", pretrained=True)
    with pytest.raises(lp.UserError, match="no published weights"):
        lp.create_backbone("vit_tiny_mae", pretrained=True)
    with pytest.raises(lp.UserError, match="expected a folder"):
        lp.create_backbone("vit_base_mae", pretrained="nowhere")
