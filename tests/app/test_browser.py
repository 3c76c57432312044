"""The page, in Chromium."""

import shutil
from pathlib import Path

import pytest

import lightning_plants as lp
from helpers import (
    labelled_folder,
    narrow_model,
    noise,
    objects,
    save_turned,
    serving,
    table,
    write,
)
from lightning_plants.datamodules.synthetic.scenes import draw_scene

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
SHOWN = "page.editor.objects.map(({name, box}) => [name, box.map(Math.round)])"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    own, faults = browser.new_page(), []
    own.on("pageerror", lambda error: faults.append(error))
    own.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    expect.set_options(timeout=30_000)
    yield own
    own.close()
    assert not faults


def on_screen(page, x, y):
    view = "const {view} = page, at = view.canvas.getBoundingClientRect()"
    place = f"[at.left + view.left + {x} * view.zoom, at.top + view.top + {y} * view.zoom]"
    return page.evaluate(f"() => {{ {view}; return {place}; }}")


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@pytest.mark.parametrize(("kind", "turned"), [("yolo", False), ("voc", True)])
def test_proposals_are_accepted_edited_saved_and_found_again(page, run, tmp_path, kind, turned):
    photo = draw_scene(1).image.resize((300, 300)).crop((0, 0, 300, 240))
    (save_turned if turned else write)(tmp_path / "data/<b>a.jpg", photo)
    write(tmp_path / "data/b.jpg", noise(0))
    (found,) = lp.load(run).predict("data/<b>a.jpg")
    with serving(run, "--data.root=data") as (link, _):
        page.goto(link)
        page.select_option("#format", kind)
        expect(page.locator("#accept-all")).to_be_enabled()
        expect(page.locator("#title")).to_have_text("<b>a.jpg (300 × 240)")  # noqa: RUF001
        assert page.evaluate(SHOWN) == []
        page.click("#accept-all")
        assert [name for name, _ in page.evaluate(SHOWN)] == found.names
        assert page.evaluate(SHOWN)[0][1] == pytest.approx(found.boxes[0], abs=0.6)

        press(page, "Escape")
        page.fill("#new-name", "<i>moss")
        press(page, "Enter", "w")
        drag(page, (2, 3), (12, 13))
        drag(page, (7, 8), (9, 9))
        drag(page, (14, 14), (20, 22))
        press(page, "Delete", "Control+z")
        edited = page.evaluate(SHOWN)
        assert edited[-1] == ["<i>moss", [4, 4, 20, 22]] and len(edited) == len(found) + 1
        press(page, "d")
        expect(page.locator("#title")).to_contain_text("b.jpg")
        press(page, "e")
        expect(page.locator("#status")).to_have_text("Saved as empty")
        press(page, "a")
        expect(page.locator("#title")).to_contain_text("a.jpg")
        page.reload()
        expect(page.locator("#progress-text")).to_contain_text("2 of 2")
        expect(page.locator("#status")).to_have_text("Saved")
        assert page.evaluate(SHOWN) == edited
    assert objects(lp.read_dataset("data"), "<b>a.jpg") == list(map(tuple, edited))


def test_polygons_zoom_and_a_change_on_disk(page, tmp_path):
    root = labelled_folder(tmp_path / "data", "labelme")
    with serving("--data.root=data") as (link, _):
        page.goto(link)
        expect(page.locator("#status")).to_have_text("Saved")
        page.mouse.move(*on_screen(page, 55, 40))
        page.mouse.wheel(0, -200)
        press(page, "p")
        for corner in ((45, 30), (70, 30), (60, 50)):
            page.mouse.click(*on_screen(page, *corner))
        press(page, "Enter")
        drag(page, (60, 50), (62, 52))
        page.mouse.dblclick(*on_screen(page, 58, 31))
        (root / "a.json").write_text((root / "a.json").read_text() + " ")
        press(page, "Control+s")
        page.click("#conflict button[value=mine]")
        expect(page.locator("#status")).to_have_text("Saved")
    (outline,) = lp.read_dataset(root).samples[0].shapes[2]
    assert outline.tolist() == [[45, 30], [58, 31], [70, 30], [62, 52]]


def test_a_classifier_recognises_an_upload_and_proposes_a_class(page, tmp_path):
    lp.save_model(narrow_model("resnet_light", "linear"), "model.safetensors")
    (found,) = lp.load("model.safetensors").predict(write(tmp_path / "data/a.jpg", noise(0)))
    with serving("model.safetensors", "--data.root=data", "--data.format=csv") as (link, _):
        page.goto(link)
        expect(page.locator("#results")).to_contain_text(found.name)
        press(page, "Enter", "Control+s")
        expect(page.locator("#status")).to_have_text("Saved")
        page.click("#recognise")
        page.set_input_files("#upload", write(tmp_path / "=own.png", noise(1)))
        expect(page.locator("#title")).to_contain_text("=own.png")
        page.check("#explain")
        with page.expect_download() as download:
            page.click("#download-table")
        rows = table(Path(download.value.path()))
    assert [row["image"] for row in rows] == ["'=own.png"] * 3
    assert table("data/image_classes.csv") == [{"image": "a.jpg", "class": found.name}]
