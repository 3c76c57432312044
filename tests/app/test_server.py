import io
import shutil
import threading
import time

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import lightning_plants as lp
from helpers import labelled_folder, noise, objects, serving, write
from lightning_plants.app.recogniser import Recogniser
from lightning_plants.app.server import make_app
from lightning_plants.app.session import Session
from lightning_plants.app.workspace import Workspace
from lightning_plants.datamodules.synthetic.sample import sample_folder

OWN = {"Authorization": "Bearer key"}


def client_of(root, run=None, headers=OWN):
    session = Session(Workspace(root), run and (lambda: Recogniser(run, {}, "cpu")))
    session.start()
    return TestClient(make_app(session, "key"), "http://localhost:9", headers=headers)


def test_only_its_user_and_its_page_get_in(tmp_path):
    client = client_of(labelled_folder(tmp_path, "yolo"), headers={})
    for route in client.app.routes[2:]:
        path = route.path.format(number=0, kind="drawing")
        assert client.request(min(route.methods), path).status_code == 401, path
    assert client.get("/api/state?token=kez").status_code == client.get("/docs").status_code == 401
    assert client.get("/api/state?token=key").status_code == 200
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
    assert {client.get(f"/api/photos/{n}/picture").status_code for n in (4, -1, "x")} == {400}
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
    proposed = client.get(f"/api/photos/{number}/proposals").json()["objects"]
    (found,) = lp.load(run).predict(photo, 0.05)
    np.testing.assert_allclose([own["box"] for own in proposed], found.boxes, atol=0.011)
    for kind in ("drawing", "explanation"):
        assert client.get(f"/api/photos/{number}/{kind}?threshold=0.1").content[:2] == b"\xff\xd8"


def test_the_photo_with_wrong_labels_comes_first(run, tmp_path):
    for file in sample_folder(256).glob("val/val0000[0-5].*"):
        shutil.copy(file, tmp_path)
    write(tmp_path / "classes.txt", "clover\ngrass\nrosette")
    write(
        tmp_path / "val00003.txt", "".join(f"0 0.{n:02} 0.5 0.02 0.02\n" for n in range(5, 95, 3))
    )
    (tmp_path / "val00005.txt").unlink()
    client = client_of(tmp_path, run)
    for by, first, count in (("disagreement", 3, 5), ("doubt", 5, 1)):
        while len(order := client.get(f"/api/order?by={by}").json()["order"]) < count:
            time.sleep(0.05)
        assert order[0] == first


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
            url = link.replace("/?", "/api/photos/0/labels?")
            labels = httpx.get(url, trust_env=False).json() | {"overwrite": True}
            with httpx.Client(trust_env=False) as client:
                for turn in range(10**6):
                    labels["objects"] = [{"name": "weed", "box": [1, 1, 9 + turn % 50, 9]}] * 300
                    assert client.put(url, json=labels).status_code == 200
                    if not turn:
                        threading.Timer(delay, server.kill).start()
        assert len(Workspace(root).load("a.jpg").objects) == 300
        assert len(objects(lp.read_dataset(root), "b.jpg")) == 2
