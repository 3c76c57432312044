import os

import pytest
import torch

from helpers import REPO, free_port, python, write
from lightning_plants.datamodules.synthetic.sample import write_labels
from lightning_plants.datamodules.synthetic.scenes import CLASS_NAMES, draw_scene
from several_ranks import TASKS, one_step

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two ranks' results. Nine validation images leave the second rank's last step empty."""
    root = tmp_path_factory.mktemp("ranks")
    for index in range(25):
        split, scene = "train" if index < 16 else "val", draw_scene(index, 64)
        photo = write(root / f"scenes/{split}/a{index}.png", scene.image)
        write_labels(scene, photo.with_suffix(".txt"))
        close_up = draw_scene(index, 64, species=index % 3).image
        write(root / f"close_ups/{split}/{CLASS_NAMES[index % 3]}/a{index}.png", close_up)
    launch = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    job = f"--master-port={free_port()}", REPO / "tests/several_ranks.py", root
    python(*launch, *job, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=300)
    return root


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
@pytest.mark.parametrize("name", TASKS)
def test_two_ranks_equal_one_process_on_the_joined_batch(folders, name, strategy):
    alone = one_step(name, folders)
    first, second = (torch.load(folders / f"{name}-{strategy}-{rank}.pt") for rank in (0, 1))
    assert first["scores"] == second["scores"] and not torch.equal(first["noise"], second["noise"])
    torch.testing.assert_close(first["gradients"], second["gradients"])
    if name != "pretrain":  # whose masks are each rank's own
        torch.testing.assert_close(first["gradients"], alone["gradients"], atol=1e-5, rtol=1e-4)
    # A detector's loss is a mean within each batch, and so follows the batch size.
    same = [
        key
        for key in alone["scores"]
        if name in ("classify", "probe", "pretrain") or "loss" not in key
    ]
    assert [first["scores"][k] for k in same] == pytest.approx(
        [alone["scores"][k] for k in same], abs=1e-5
    )
    assert any(alone["scores"][key] > 0 for key in same)
