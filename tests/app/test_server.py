import io
import os
import shutil
import threading
import time

import httpx
import numpy as np
import pytest
import tifffile
from fastapi.testclient import TestClient
from PIL import Image

import lightning_plants as lp
from helpers import SMALL, labelled_folder, noise, objects, serving, write
from lightning_plants.app.guard import Access
from lightning_plants.app.server import make_app
from lightning_plants.app.session import Session
from lightning_plants.app.workspace import Workspace
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.models.model import Model

ACCESS = Access("key", "salt")
OWN = {"Authorization": f"Bearer {ACCESS.token}"}


def client_of(root, run=None, headers=OWN):
    session = Session(Workspace(root), run, device="cpu")
    session.choose_source("none")
    session.start()
    return TestClient(make_app(session, ACCESS), "http://localhost:9", headers=headers)


def ranked(client, by):
    while (answer := client.get(f"/api/order?by={by}").json())["judged"] < answer["of"]:
        time.sleep(0.05)
    return answer


def test_only_its_user_and_its_page_get_in(tmp_path):
    client = client_of(labelled_folder(tmp_path, "yolo"), headers={})
    for route in client.app.routes[2:]:
        path = route.path.format(number=0, kind="drawing", name="a")
        assert client.request(min(route.methods), path).status_code == 401, path
        foreign = OWN | {"Origin": "http://evil.example"}
        assert client.request(min(route.methods), path, headers=foreign).status_code == 403, path
    assert client.get("/api/state?token=kez").status_code == client.get("/docs").status_code == 401
    assert client.get(f"/api/state?token={ACCESS.token}").status_code == 200
    assert "key" not in client.get("/api/start").json()
    for header in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}, {"Origin": "null"}):
        assert client.get("/api/state", headers=OWN | header).status_code == 403
    page = client.get("/")
    assert (
        "a.jpg" not in page.text and "default-src 'self'" in page.headers["content-security-policy"]
    )
    assert client.get("/static/main.js").status_code == 200
    assert client.get("/static/%2e%2e/server.py", headers=OWN).status_code == 404


def test_nothing_outside_the_folder_is_served_and_uploads_have_a_limit(tmp_path):
    root = labelled_folder(tmp_path / "data", "yolo")
    (root / "z.jpg").symlink_to(write(tmp_path / "private.jpg", noise(7)))
    client = client_of(root)
    assert "leads out of" in client.get("/api/photos/3/picture").json()["error"]
    assert {client.get(f"/api/photos/{n}/picture").status_code for n in (4, -1, "x")} == {400, 410}
    assert client.post("/api/uploads", content=b"text").status_code == 400
    large = client.post("/api/uploads", content=b"", headers={"Content-Length": "100000001"})
    assert (large.status_code, "100 MB" in large.text) == (413, True)
    window = client.get("/api/photos/0/picture", params={"window": [10, 10, 30, 999]})
    assert Image.open(io.BytesIO(window.content)).size == (20, 50)


def test_an_upload_gets_the_models_result_and_its_explanation(run, tmp_path):
    client, photo = (
        client_of(labelled_folder(tmp_path, "yolo"), run),
        sample_folder(256) / "val/val00001.jpg",
    )
    number = client.post("/api/uploads", content=photo.read_bytes()).json()["number"]
    proposed = client.get(f"/api/photos/{number}/found").json()["objects"]
    (found,) = lp.load(run).predict(photo, 0.05)
    np.testing.assert_allclose([own["box"] for own in proposed], found.boxes, atol=0.011)
    for kind in ("drawing", "explanation"):
        assert (
            client.get(f"/api/photos/{number}/overlays/{kind}?threshold=0.1").content[:2]
            == b"\xff\xd8"
        )


def test_the_photo_with_wrong_labels_comes_first(run, tmp_path):
    for file in sample_folder(256).glob("val/val0000[0-5].*"):
        shutil.copy(file, tmp_path)
    write(tmp_path / "classes.txt", "clover\ngrass\nrosette")
    write(
        tmp_path / "val00003.txt", "".join(f"0 0.{n:02} 0.5 0.02 0.02\n" for n in range(5, 95, 3))
    )
    (tmp_path / "val00005.txt").unlink()
    client = client_of(tmp_path, run)
    assert ranked(client, "doubt")["order"] == [5]
    assert 3 in ranked(client, "disagreement")["order"][:2]
    assert len(client.get("/api/photos/3/disputes").json()["boxes"]) > 10
    write(tmp_path / "val00001.txt", "0 what")
    answer = ranked(client_of(tmp_path, run), "disagreement")
    assert answer["order"][0] == 1 and "cannot be edited" in answer["reasons"]["1"]


def test_a_model_of_bands_proposes_and_explains(tmp_path):
    preprocessing = Preprocessing(64, bands=(4, 1, 2, 3), band_count=5, value_range=(0, 4095))
    lp.save_model(Model(SMALL, ["a"], preprocessing, threshold=0.001), "model.safetensors")
    pixels = np.random.default_rng(0).integers(4096, size=(60, 80, 5), dtype=np.uint16)
    (tmp_path / "data").mkdir()
    tifffile.imwrite("data/a.tif", pixels, photometric="minisblack", planarconfig="contig")
    client = client_of(tmp_path / "data", "model.safetensors")
    (found,) = lp.load("model.safetensors").predict("data/a.tif")
    proposed = client.get("/api/photos/0/found").json()["objects"]
    assert len(found) and len(proposed) == len(found)
    np.testing.assert_allclose([own["box"] for own in proposed], found.boxes, atol=0.011)
    for path in ("picture", "overlays/explanation?threshold=0.001"):
        assert client.get(f"/api/photos/0/{path}").content[:2] == b"\xff\xd8"


def test_a_restart_has_a_new_token_and_the_same_private_key(tmp_path):
    first, second = (Access.fresh(tmp_path / "key") for _ in range(2))
    assert first.key == second.key and first.token != second.token
    assert os.name == "nt" or (tmp_path / "key").stat().st_mode & 0o077 == 0


def test_a_drawn_scale_gives_traits_in_millimetres(tmp_path):
    client = client_of(labelled_folder(tmp_path, "labelme"))
    drawn = {"line": [0, 0, 30, 40], "length": "2,5 cm"}
    assert client.post("/api/photos/0/scale", json=drawn).json()["text"] == "0.5mm/px"
    assert client.get("/api/photos/0/labels").json()["scale"]["length"] == "2,5 cm"
    assert client.get("/api/photos/1/labels").json()["scale"] is None
    assert "no length" in client.post("/api/photos/0/scale", json=drawn | {"length": "5"}).text
    corners = [[10, 10], [50, 10], [50, 30], [10, 30]]
    shape = {"name": "leaf", "box": [10, 10, 50, 30], "outlines": [corners]}
    asked = {"objects": [shape], "scale": "0.5mm/px"}
    row = dict(zip(*client.post("/api/photos/0/traits", json=asked).json(), strict=True))
    assert (row["area_mm2"], row["length_mm"]) == pytest.approx((200, 20), rel=0.03)


def test_refusals(refusal, tmp_path):
    assert "Give a MODEL" in refusal("app")
    assert "holds no images" in refusal("app", "--data.root", tmp_path)
    assert "damaged" in refusal("app", write(tmp_path / "m.safetensors", "x"), "--port=0")


@pytest.mark.parametrize("kind", ["yolo", "voc", "coco", "labelme"])
@pytest.mark.parametrize("kills", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_a_kill_during_saves_leaves_every_file_whole(tmp_path, kind, kills):
    root = labelled_folder(tmp_path / "data", kind)
    for delay in np.random.default_rng(kills).uniform(0, 0.2, kills):
        with serving("--data.root", root) as (link, server), pytest.raises(httpx.TransportError):
            url = link.replace("/?", "/api/{}?").format
            with httpx.Client(trust_env=False) as client:
                sheet = client.get(url("photos/0/labels")).json()
                for turn in range(10**6):
                    boxes = [{"name": "weed", "box": [1, 1, 9 + turn % 50, 9]}] * 300
                    edit = {"key": sheet["key"], "id": f"{delay} {turn}"}
                    edit["labels"] = sheet["labels"] | {"objects": boxes}
                    assert client.post(url("edit"), json=edit).status_code == 200
                    assert client.post(url("save"), json={"overwrites": True}).status_code == 200
                    if not turn:
                        threading.Timer(delay, server.kill).start()
        assert len(Workspace(root).load("a.jpg").objects) == 300
        assert len(objects(lp.read_dataset(root), "b.jpg")) == 2
