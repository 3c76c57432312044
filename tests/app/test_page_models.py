"""Proposals, uploads, outlines and training, in Chromium."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

import lightning_plants as lp
from browsing import bare_folder, expect
from helpers import narrow_model, noise, objects, save_turned, snapshot, table, write
from lightning_plants.datamodules.synthetic.sample import sample_folder
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.inference.drawing import colour_of

OPEN = "page.editor.proposals.map(({box}) => box)"


def scene(name="a.jpg", save=write):
    save(Path("data", name), draw_scene(1).image.resize((300, 300)).crop((0, 0, 300, 240)))


def needs_weights(load):
    try:
        load()
    except lp.UserError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(("kind", "save"), [("yolo", write), ("voc", save_turned)])
def test_proposals_are_accepted_edited_saved_and_recorded(user, start, run, kind, save):
    scene("<b>a.jpg", save)
    (found,) = lp.load(run).predict("data/<b>a.jpg")
    user.open(start(model=run, format=kind)).until("page.photo.answer")
    user.sees("#title", "<b>a.jpg (300")
    assert [name for name, _ in user.press("Enter").wait().shown] == found.names
    assert user.shown[0][1] == pytest.approx(found.boxes[0], abs=0.6)
    user.add_class("<i>moss").draw(2, 3, 12, 13)
    user.click((7, 8))
    user.drag((7, 8), (9, 9))
    user.drag((14, 14), (20, 22))
    assert user.press("Control+s").wait().shown[-1] == ("<i>moss", [4, 4, 20, 22])
    dataset = lp.read_dataset("data")
    assert objects(dataset, "<b>a.jpg") == user.shown
    assert dataset.samples[0].assisted == len(found)


def test_rejected_and_corrected_proposals_stay_away(user, start, run):
    scene()
    scene("b.jpg")
    page = user.open(app := start(model=run, format="yolo")).page
    user.until("page.photo.answer")
    page.focus("#threshold")
    user.press("Home", "ArrowRight")
    expect(page.locator("#threshold")).to_be_focused()
    user.press("x").wait()
    app.close()
    app.start()
    user.open(app).until("page.photo.answer")
    assert page.evaluate(OPEN) == [] and page.inner_text("#status") == "Still to do"

    user.press("d").wait().until("page.photo.answer")
    x1, y1, x2, y2 = user.press("Enter").wait().shown[0][1]
    user.drag(((x1 + x2) / 2, (y1 + y2) / 2), (5, 5))
    before = user.wait().shown
    user.press("a", "d").wait().until("page.photo.answer")
    assert user.press("Enter").wait().shown == before


def test_a_models_names_are_matched_or_asked_about(user, start, run):
    scene()
    (found,) = lp.load(run).predict("data/a.jpg")
    write(Path("data/classes.txt"), "other\nCLOVER\nGRASS")
    write(Path("data/a.txt"), "")
    user.open(start(model=run)).until("page.photo.answer")
    user.press("Enter")
    if "rosette" in found.names:
        user.page.select_option("#match", "other")
        user.answer("ok")
    own = {"clover": "CLOVER", "grass": "GRASS", "rosette": "other"}
    assert [name for name, _ in user.wait().shown] == [own[name] for name in found.names]
    user.press("Control+s").wait()
    assert lp.read_dataset("data").class_names == ["other", "CLOVER", "GRASS"]


def test_ranking_opens_no_photo_and_shows_what_disagrees(user, start, run):
    Path("data").mkdir()
    for file in sample_folder(256).glob("val/val0000[0-3].*"):
        shutil.copy(file, "data")
    write(Path("data/classes.txt"), "clover\ngrass\nrosette")
    write(Path("data/val00002.txt"), "0 0.01 0.01 0.02 0.02")
    user.open(start(model=run)).until("page.state.model")
    user.page.select_option("#order", "disagreement")
    user.until("page.list.order.length && !document.getElementById('ranking').textContent")
    user.sees("#title", "val00000.jpg")
    user.press("d").sees("#title", "val00002.jpg")
    user.sees("#dispute", "red frames")


def test_uploads_are_named_listed_and_downloaded_as_they_show(user, start, run):
    scene()
    page = user.open(app := start(model=run)).page
    page.click("#recognise")
    cut = write(Path("cut.jpg"), Path("data/a.jpg").read_bytes()[:2000])
    own = shutil.copy("data/a.jpg", "=own.jpg")
    for _ in range(2):
        page.set_input_files("#upload", [own, cut, write(Path("text.jpg"), "x")])
        user.sees("#title", "=own.jpg (300 × 240), 1 of 3")  # noqa: RUF001
        user.press("d").sees("#message", "cut.jpg cannot be used")
        assert page.inner_text("#title") == "cut.jpg, 2 of 3" and not page.inner_text("#results")
    user.press("a").wait().until("page.photo.answer")
    with page.expect_download() as download:
        page.click("#download-table")
    rows = table(Path(download.value.path()))
    assert {row["image"] for row in rows} == {"'=own.jpg"}

    def picture():
        with page.expect_download() as download:
            page.click("#download-picture")
        return np.asarray(Image.open(download.value.path()), float)

    plain, label = picture(), lp.load(run).class_names.index(rows[0]["class"])
    assert (abs(plain - ImageColor.getrgb(colour_of(label))).max(2) < 30).sum() > 50
    for seed in range(5):  # in another tab
        app.session.photos.upload(write(Path("other.png"), noise(seed)).read_bytes())
    page.check("#explain")
    user.sees("#explain-key", "most")
    user.until("page.view.overlay")
    assert abs(picture() - plain).mean() > 10


def test_a_classifier_proposes_and_says_what_it_knows(user, start):
    lp.save_model(narrow_model("resnet_light", "linear"), "model.safetensors")
    (found,) = lp.load("model.safetensors").predict(bare_folder(1))
    user.delay_replies(300)
    user.open(start(model="model.safetensors", format="csv")).sees("#working", "at work")
    user.sees("#results", "It knows only its 3 classes")
    user.press("Enter", "Control+s").wait()
    assert table("data/image_classes.csv") == [{"image": "p0.jpg", "class": found.name}]
    assert lp.read_dataset("data").samples[0].assisted == 1


def test_without_sam_the_page_says_so_and_all_else_works(user, start, monkeypatch):
    def refuse(*_):
        raise lp.UserError("The weights cannot be had.")

    monkeypatch.setattr("lightning_plants.inference.sam.Sam", refuse)
    user.open(start(bare_folder(), format="yolo")).add_class("a").press("s").click((20, 20))
    user.sees("#outline-error", "cannot be had")
    user.wait().draw(2, 2, 12, 12)
    user.press("Control+s").sees("#status", "Saved")


@pytest.mark.slow
def test_clicks_and_boxes_give_outlines_on_the_part_in_view(user, start):
    from lightning_plants.inference.sam import Sam

    needs_weights(Sam)
    y, x = np.mgrid[:3000, :4000]
    discs = (np.hypot(x - 3000, y - 2000) < 40) | (np.hypot(x - 3200, y - 2050) < 30)
    write(
        Path("data/a.jpg"),
        Image.fromarray(np.where(discs[..., None], (200, 40, 40), (30, 90, 30)).astype(np.uint8)),
    )
    user.open(start(format="labelme")).add_class("fruit")
    user.page.mouse.move(*user.on_screen(3050, 2000))
    user.page.mouse.wheel(0, -900)
    user.until("page.view.zoom > 0.8")
    user.press("s").click((3000, 2000))
    user.wait().draw(3160, 2010, 3240, 2090)
    user.press("o", "Control+s").wait()
    sample = lp.read_dataset("data").samples[0]
    np.testing.assert_allclose(
        sample.boxes, [[2960, 1960, 3040, 2040], [3170, 2020, 3230, 2080]], atol=4
    )
    assert all(len(outline) > 8 for (outline,) in sample.shapes) and sample.assisted == 2


@pytest.mark.slow
def test_from_labels_to_proposals_a_trained_model_and_a_table(user, start, monkeypatch):
    from lightning_plants.app.learning.features import FrozenMaps

    needs_weights(lambda: FrozenMaps("cpu"))
    Path("data").mkdir()
    for file in sorted(sample_folder(256).glob("train/*"))[:32]:
        if file.suffix == ".jpg" or file.stem < "train00012":
            shutil.copy(file, "data")
    write(Path("data/classes.txt"), "clover\ngrass\nrosette")
    progress = {"format_version": 2, "to_do": [], "empty": [], "model_assisted": {}}
    progress["model_assisted"] = {file.name: 1 for file in Path("data").glob("*.jpg")}
    write(Path("data/labelling_progress.json"), json.dumps(progress))
    page = user.open(app := start(source="learner")).page
    user.sees("#model-title", "Learnt from 12 photos")
    user.until("page.editor.proposals.length")
    user.press("g").wait()

    def train():
        page.click("#train")
        page.select_option("#config", "detect_fast")
        page.fill("#epochs", "1")
        user.answer("ok")
        user.sees("#training-job", "Running")

    train()
    page.click("#stop-training")
    user.sees("#training-job", "Stopped")
    before = snapshot(Path("data"))
    train()
    app.session.jobs["training"]._process.kill()
    user.sees("#training-job", "Failed")
    assert snapshot(Path("data")) == before
    train()
    user.sees("#training-job", "Finished: ")
    assert app.session.jobs["training"].describe()["epoch"].startswith("Epoch 1 of 1: val map 0.")
    with page.context.expect_page() as opened:
        page.click("#report")
    expect(opened.value.locator("body")).to_contain_text("held-out labels are model-assisted")
    user.sees("#model-title", "The model proposes")
    page.click("#tabulate-results")
    page.click("#table-files >> text=counts.csv", timeout=120_000)
    expect(page.locator("#table tr")).to_have_count(17)
    assert len(app.session.desk.labelled()) == 13
