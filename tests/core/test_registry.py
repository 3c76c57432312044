import pytest
from torch import nn

import lightning_plants as lp
from helpers import write
from lightning_plants.core.registry import REGISTRIES, Registry

FACTORY = "def make(image_size, depth=1):\n    return 'mine', image_size, depth\n"


@pytest.fixture(params=REGISTRIES)
def registry(request):
    return Registry(request.param, "lightning_plants.core")


def test_a_decorated_factory_gets_only_the_arguments_that_it_names(registry):
    registry.register("mine")(lambda image_size, depth=1: (image_size, depth))
    assert registry.create("mine", {"depth": 3}, image_size=64, pretrained=True) == (64, 3)
    with pytest.raises(lp.UserError, match="option 'dept'. Did you mean 'depth'"):
        registry.create("mine", {"dept": 3}, image_size=64)


def test_an_installed_package_adds_a_name(registry, tmp_path, monkeypatch):
    module = f"plugin_{registry.kind}"
    write(tmp_path / f"{module}.py", FACTORY)
    write(tmp_path / "plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1\n")
    entry = f"[lightning_plants.{registry.kind}s]\nmine = {module}:make\n"
    write(tmp_path / "plugin-1.dist-info/entry_points.txt", entry)
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.names() == ["mine"]
    assert registry.create("mine", {}, image_size=32) == ("mine", 32, 1)


def test_a_file_in_the_working_folder_needs_no_packaging(registry, tmp_path):
    write(tmp_path / f"own_{registry.kind}.py", FACTORY)
    assert registry.create(f"own_{registry.kind}:make", {}, image_size=32) == ("mine", 32, 1)
    with pytest.raises(lp.UserError, match="Cannot import .*nowhere"):
        registry.find("nowhere:make")


def test_a_shipped_name_cannot_be_taken():
    with pytest.raises(lp.UserError, match="is taken"):
        lp.register_backbone("vit_base_mae")(nn.Identity)
