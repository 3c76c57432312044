import pytest
import torch

import lightning_plants as lp
from helpers import count
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.models.autoencoder import Autoencoder
from lightning_plants.models.model import Architecture

ENCODER = {"width": 32, "depth": 2, "num_heads": 2}
DECODER = {"width": 16, "depth": 1, "num_heads": 4}


def autoencoder(backbone="vit_tiny_mae", pretrained=False, encoder=ENCODER, decoder=DECODER):
    parts = Architecture(backbone, "mae", backbone_options=encoder, head_options=decoder)
    return Autoencoder(parts, [], Preprocessing(224), pretrained)


@pytest.mark.parametrize(
    ("backbone", "everything", "trainable"),
    [("vit_large_mae", 329_541_888, 329_239_296), ("vit_base_mae", 111_907_840, 111_655_680)],
)
def test_the_papers_parameter_counts(backbone, everything, trainable):
    with torch.device("meta"):
        model = autoencoder(backbone, encoder={}, decoder={})
    assert count(model) == everything
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == trainable


def assert_same_loss(ours, theirs):
    images, noise = torch.randn(2, 3, 224, 224), torch.rand(2, 196)
    expected, made = theirs(images, noise=noise), ours.reconstruct(images, noise)
    torch.testing.assert_close(made.errors.mean(), expected.loss, atol=0, rtol=1e-5)
    assert expected.mask.gather(1, made.hidden).all() and made.hidden.shape == (2, 147)
    expected.loss.backward()
    made.errors.mean().backward()
    first = theirs.vit.embeddings.patch_embeddings.projection.weight.grad
    torch.testing.assert_close(ours.encoder.backbone.embed.weight.grad, first, atol=1e-5, rtol=1e-3)


@pytest.fixture
def saved(tmp_path):
    """Saves a small, random MAE of transformers' in the working folder."""
    transformers = pytest.importorskip("transformers")

    def save(**settings):
        for prefix, sizes in (("", ENCODER), ("decoder_", DECODER)):
            names = "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"
            values = *sizes.values(), 4 * sizes["width"]
            settings |= {prefix + name: value for name, value in zip(names, values, strict=True)}
        model = transformers.ViTMAEForPreTraining(transformers.ViTMAEConfig(**settings))
        for parameter in model.parameters():
            parameter.data += torch.randn_like(parameter) * 0.1
        model.save_pretrained(tmp_path)
        return model.eval()

    return save


@pytest.mark.parametrize("normalise", [False, True])
def test_the_loss_equals_transformers(saved, normalise):
    theirs = saved(norm_pix_loss=normalise)
    assert_same_loss(
        autoencoder(pretrained=".", decoder=DECODER | {"normalise_patches": normalise}), theirs
    )


@pytest.mark.slow
def test_the_loss_equals_transformers_on_the_hubs_weights():
    transformers = pytest.importorskip("transformers")
    try:
        ours = autoencoder("vit_base_mae", True, {}, {})
    except lp.UserError as error:
        if "cannot be had" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")
    theirs = transformers.ViTMAEForPreTraining.from_pretrained("facebook/vit-mae-base")
    assert_same_loss(ours, theirs.eval())


def test_a_decoder_of_another_size_is_refused(saved):
    saved()
    with pytest.raises(lp.UserError, match="do not fit this decoder.*head_options"):
        autoencoder(pretrained=".", decoder=DECODER | {"num_heads": 2})


def test_hidden_patches_never_reach_the_painting():
    model, images, noise = autoencoder(), torch.randn(2, 3, 64, 96), torch.rand(2, 24)
    made = model.reconstruct(images, noise)
    spoilt = model.pasted(images, made.hidden, torch.randn_like(made.painted))
    assert (spoilt != images).float().mean() == pytest.approx(0.75, abs=1e-3)
    torch.testing.assert_close(model.reconstruct(spoilt, noise).painted, made.painted)
    error = (model.pasted(images, made.hidden, made.painted) - images).square().mean((1, 2, 3))
    torch.testing.assert_close(error / 0.75, made.errors)


@pytest.mark.parametrize("backbone", ["shufflenet_v2", "timm/resnet18"])
def test_a_backbone_that_cannot_be_masked_is_refused(backbone):
    with pytest.raises(lp.UserError, match="encode_visible.*vit_base_mae"):
        autoencoder(backbone, encoder={})
