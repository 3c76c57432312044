import json

import pytest
import yaml

from helpers import python, write


@pytest.fixture
def settings(cli):
    def resolve(*args, config="mae_yolo"):
        printed = yaml.safe_load(cli("fit", "-c", config, "--print_config", *args))
        return printed["model"]["init_args"] | printed["data"]["init_args"] | printed["trainer"]

    return resolve


def test_the_sample_block_applies_only_without_data(settings, tmp_path):
    sample, real = settings(), settings("--data.root", "photos")
    assert (sample["backbone"], sample["pretrained"]) == ("vit_tiny_mae", False)
    assert (real["backbone"], real["pretrained"]) == ("vit_large_mae", True)
    assert (real["image_size"], real["max_epochs"], real["neck_options"]) == (224, 300, None)
    assert real["root"] == str(tmp_path / "photos")


def test_the_command_line_and_later_configs_win_over_the_sample(settings, tmp_path):
    more = write(tmp_path / "more.yaml", "data: {batch_size: 5}\ntrainer: {max_epochs: 7}\n")
    got = settings("--data.image_size", 96, "-c", more, "--trainer.max_epochs=3")
    assert (got["image_size"], got["batch_size"], got["max_epochs"]) == (96, 5, 3)
    assert got["backbone"] == "vit_tiny_mae"


def test_another_backbone_does_not_inherit_options(settings):
    assert settings("--model.backbone_options.depth=1")["backbone_options"]["width"] == 96
    other = settings("--model.backbone", "timm/resnet18")
    assert not other["backbone_options"] and other["neck_options"]
    own = settings("--model.backbone_options.depth=2", "--model.backbone", "vit_base_mae")
    assert own["backbone_options"] == {"depth": 2}


def test_interpolation_sees_the_command_line(settings, tmp_path):
    text = "model: {class_path: Detector, init_args: {backbone: vit_tiny_mae, head: yolo}}\n"
    text += "trainer:\n  max_epochs: ${data.init_args.batch_size}\n"
    text += "  max_steps: ${data.image_size}\n"
    got = settings(
        "--data.batch_size=7", "--data.image_size=96", config=write(tmp_path / "a.yaml", text)
    )
    assert (got["max_epochs"], got["max_steps"]) == (7, 96)


def test_list_and_help(cli):
    names = json.loads(cli("list", "--json"))
    assert {"vit_tiny_mae", "vit_base_mae", "vit_large_mae"} <= set(names["backbones"])
    assert "yolo" in names["heads"] and "mae_yolo" in names["configs"]
    assert "--model.layer_decay" in cli("fit", "-c", "configs/mae_yolo.yaml", "--help")


def test_help_imports_no_torch():
    script = "import sys; from lightning_plants.cli.main import main\n"
    script += "main(['--help']); main(['fit', '--help']); sys.exit('torch' in sys.modules)"
    assert "--data.root" in python("-c", script)
