import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from helpers import noise, objects, said, write
from lightning_plants import UserError, read_dataset
from lightning_plants.core.images import load_image


def encoded(picture):
    png = io.BytesIO()
    picture.save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()


def shape(kind, points, label="leaf", **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def labelme(*shapes, **more):
    shapes = shapes or [shape("polygon", [[10, 15], [30, 15], [20, 45]])]
    return json.dumps({"shapes": shapes, "imageWidth": 80, "imageHeight": 60, **more})


def test_every_kind_of_shape(tmp_path):
    write(tmp_path / "a.jpg", noise(0))
    text = labelme(
        shape("polygon", [[1, 1], [5, 1], [5, 5]], group_id=0),
        shape("rectangle", [[30, 45], [10, 15]], "flower"),
        shape("circle", [[60, 20], [63, 24]], "fruit", group_id=0),
        shape("mask", [[70, 50], [73, 52]], mask=encoded(Image.new("1", (4, 3), 1)), group_id=0),
        shape("linestrip", [[1, 1], [5, 9], [9, 1]], "stem"),
        shape("polygon", [[1, 1], [5, 1], [5, 5]], "__ignore__"),
    )
    dataset = read_dataset(write(tmp_path / "a.json", text).parent, "segment")
    assert objects(dataset, "a.jpg") == [
        ("leaf", [1, 1, 74, 53]),
        ("flower", [10, 15, 30, 45]),
        ("fruit", [55, 15, 65, 25]),
    ]
    assert "shape 5" in said(dataset) and "shape 6" in said(dataset)


def test_images_are_found_by_stem_by_path_or_inside_the_file(tmp_path):
    write(tmp_path / "images/a.jpg", noise(0))
    write(tmp_path / "images/b.jpg", noise(1))
    write(tmp_path / "annotations/a.json", labelme(imagePath="..\\gone\\b.jpg"))
    write(tmp_path / "annotations/renamed.json", labelme(imagePath="..\\images\\b.jpg"))
    write(tmp_path / "annotations/c.json", labelme(imagePath="c.png", imageData=encoded(noise(2))))
    dataset = read_dataset(tmp_path)
    assert [sample.name for sample in dataset.samples] == [
        "annotations/c.png",
        "images/a.jpg",
        "images/b.jpg",
    ]
    assert all(sample.boxes.tolist() == [[10, 15, 30, 45]] for sample in dataset.samples)
    assert np.array_equal(load_image(dataset.samples[0].source())[0], noise(2))


@pytest.mark.parametrize(
    "text", [labelme()[:5], labelme(imageWidth=99), labelme(shape("circle", [[1, 1]])), labelme({})]
)
def test_faults_are_named(tmp_path, text):
    for seed, (name, content) in enumerate({"a": labelme(), "b": text}.items()):
        write(tmp_path / f"{name}.jpg", noise(seed))
        write(tmp_path / f"{name}.json", content)
    with pytest.raises(UserError, match="(?s)1 fault.*b.json"):
        read_dataset(tmp_path)
