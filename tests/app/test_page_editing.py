"""Labelling in Chromium: nothing is lost, and no label changes unasked."""

import json
from pathlib import Path

import pytest

import lightning_plants as lp
from browsing import bare_folder, expect
from helpers import labelled_folder, noise, objects, table, write

WEED, CROP = ("weed", [10, 15, 30, 45]), ("crop", [40, 6, 72, 18])


def saved(name="p0.jpg", task=None):
    return objects(lp.read_dataset("data", task), name)


def test_undo_reaches_across_photos_and_a_restart_and_e_asks(user, start):
    before = (labelled_folder(Path("data"), "coco") / "instances.json").read_text()
    user.open(app := start()).click((20, 30))
    assert user.press("Delete", "d", "a", "Control+z").wait().shown == [WEED, CROP]
    user.press("e", "Enter", "Escape")
    assert user.wait().shown == [WEED, CROP]
    user.press("e").answer("ok")
    user.sees("#status", "Saved as empty")
    user.press("d").wait()
    app.close()
    app.start()
    assert user.open(app).press("d", "Control+z", "Control+s").wait().shown == [WEED, CROP]
    by_id = [
        sorted(json.loads(text)["annotations"], key=lambda own: own["id"])
        for text in (before, Path("data/instances.json").read_text())
    ]
    assert by_id[0] == by_id[1]


def test_a_class_that_is_chosen_after_drawing_is_for_the_next_object(user, start):
    user.open(start(bare_folder(), format="yolo")).add_class("orange").draw(2, 2, 12, 12)
    user.add_class("apple").draw(20, 2, 30, 12)
    user.press("1").drag((40, 2), (50, 12))
    user.press("Control+s").wait()
    assert [name for name, _ in saved()] == ["orange", "apple", "orange"]
    user.sees("#file", "Saves to p0.txt")


def test_quick_keys_through_a_slow_tunnel_land_on_their_photos(user, start):
    user.delay_replies(60)
    user.open(start(bare_folder(10), format="csv")).add_class("NA").add_class("b")
    assert user.page.evaluate("page.editor.labels.label") is None
    user.press(*"1d2d" * 4, "1", "1", "d", "2", "Control+s").wait()
    assert [row["class"] for row in table("data/image_classes.csv")] == ["NA", "b"] * 5
    assert lp.read_dataset("data").class_names == ["NA", "b"]


def test_classes_keep_their_keys_and_colours(user, start):
    user.open(app := start(bare_folder(), format="voc"))
    user.add_class("z").add_class("unused").add_class("a").draw(2, 2, 12, 12)
    before = user.press("Control+s").wait().page.inner_html("#classes")
    app.close()
    app.start()
    user.open(app).press("a", "3")
    assert user.wait().page.inner_html("#classes") == before


def test_work_outlives_a_stopped_server_and_a_closed_tab(new_user, start):
    app = start(bare_folder(), format="yolo")
    user = new_user().open(app).add_class("a")
    app.close()
    user.draw(2, 2, 12, 12)
    user.press("d", "e").sees("#message", "does not answer")
    app.start()
    user.press("Control+s").sees("#status", "Saved")
    assert saved() == [("a", [2, 2, 12, 12])]

    app.close()
    user.draw(20, 2, 30, 12)
    user.press("p").click((40, 5), (60, 5), (50, 30))
    user.page.goto("about:blank")
    app.start()
    user = new_user().open(app).press("a").wait()
    assert len(user.shown) == 3
    user.press("Control+s").wait()
    assert len(saved()) == 3


def test_an_edit_waits_while_the_journal_cannot_be_written(user, start):
    user.open(app := start(bare_folder(), format="yolo")).add_class("a")
    journal = app.session.desk.journal
    journal._run("PRAGMA query_only = ON")
    user.draw(2, 2, 12, 12)
    user.sees("#message", "Make room")
    journal._run("PRAGMA query_only = OFF")
    user.wait().press("Control+s").wait()
    assert saved() == [("a", [2, 2, 12, 12])]


def test_a_save_that_fails_behind_the_next_photo_is_named_and_kept(user, start):
    write(bare_folder() / "p0.png", noise(9))
    user.open(start(format="yolo")).add_class("a").draw(2, 2, 12, 12)
    user.press("d").wait().sees("#title", "p0.png")
    user.sees("#message", "Rename the photo")
    user.sees("#drafts", "1 other photo")


def test_another_format_keeps_the_work_or_is_refused(new_user, start):
    app = start(bare_folder())
    user, other = new_user().open(app), new_user().open(app)
    user.page.select_option("#format", "yolo")
    user.wait().add_class("a").press("p").click((40, 5), (60, 5), (50, 30))
    user.page.select_option("#format", "labelme")
    assert len(user.wait().shown) == 1
    for unfit in ("csv", "voc"):
        other.page.select_option("#format", unfit)
        other.sees("#message", f"The {unfit} format holds")
    user.press("Control+s").wait()
    assert len(saved()) == 1 and Path("data/p0.json").exists()
    other.sees("#progress-text", "1 of 3")


def test_a_polygons_corners_are_taken_back_and_leaving_keeps_it(user, start):
    user.open(start(bare_folder(), format="labelme")).add_class("a").press("p")
    user.click((5, 5), (25, 5), (15, 25))
    user.press("Enter").click((40, 5), (60, 5), (70, 50), (70, 30))
    user.press("Backspace", "Control+z").click((50, 30))
    user.press("d").wait()
    shapes = lp.read_dataset("data").samples[0].shapes
    assert len(shapes) == 2 and shapes[1][0].tolist() == [[40, 5], [60, 5], [50, 30]]


def test_the_selected_polygon_and_its_nearest_corner_are_edited(user, start):
    user.open(start(bare_folder(), format="labelme")).add_class("a").press("p")
    user.page.mouse.move(*user.on_screen(40, 30))
    user.page.mouse.wheel(0, 300)
    user.until("page.view.zoom < 7")
    user.click((10, 10), (60, 10), (60, 50), (58, 50), (10, 50))
    user.press("Enter").click((60, 20), (70, 20), (70, 30), (60, 30))
    user.press("Enter", "v").click((30, 30))
    user.page.mouse.dblclick(*user.on_screen(60.2, 25))
    user.drag((58.9, 50), (40, 55))
    user.press("Control+s").wait()
    (large,), (small,) = lp.read_dataset("data").samples[0].shapes
    assert large.tolist() == [[10, 10], [60, 10], [60, 25], [60, 50], [40, 55], [10, 50]]
    assert len(small) == 4


def test_an_undone_empty_photo_is_still_to_do(user, start):
    user.open(start(bare_folder(), format="voc")).press("e").sees("#status", "Saved as empty")
    user.press("Control+z", "Control+s").sees("#status", "Still to do")
    assert not Path("data/p0.xml").exists()


def test_points_are_clicked_moved_and_counted(user, start):
    user.open(start(bare_folder(), format="labelme")).add_class("plant").press("c")
    user.click((10.5, 10.5), (30.5, 20.5), (50.5, 40.5))
    user.click((30.5, 20.5), button="right")
    user.drag((50.5, 40.5), (55.5, 41.5))
    user.press("Control+s").wait()
    shapes = json.loads(Path("data/p0.json").read_text())["shapes"]
    assert [(x["shape_type"], x["points"]) for x in shapes] == [
        ("point", [[10.5, 10.5]]),
        ("point", [[55.5, 41.5]]),
    ]
    assert len(saved(task="count")) == 2


def test_a_change_on_disk_or_in_another_tab_is_asked_about(new_user, start):
    root = labelled_folder(Path("data"), "labelme")
    app = start()
    user, other = new_user().open(app), new_user().open(app)
    user.draw(2, 2, 8, 8)
    user.wait()
    other.draw(50, 40, 60, 50)
    other.answer("theirs")
    other.until("page.editor.objects.at(-1).box[0] === 2")
    (root / "a.json").write_text((root / "a.json").read_text() + " ")
    user.press("Control+s").answer("mine")
    user.sees("#status", "Saved")
    assert len(saved("a.jpg")) == 3


def test_a_class_is_merged_with_a_preview_and_strays_are_relabelled(user, start):
    labelled_folder(Path("data"), "yolo")
    page = user.open(start()).page
    page.click("[title^='Rename'][title$=weed]")
    page.fill("#typed-name", "Crop")
    user.press("Enter").sees("#question-text", "merged into “crop”, in 3 labels on 3 photos")
    user.answer("ok")
    user.until("page.editor.objects[0].name === 'crop'")
    assert lp.read_dataset("data").class_names == ["crop"]
    assert user.wait().press("Control+z").wait().shown == [WEED, CROP]

    page.click("[title^='Rename'][title$=weed]")
    user.answer("crops")
    expect(page.locator("#crops img")).to_have_count(3)
    user.until("document.querySelector('#crops img').naturalWidth")
    for place in (1, 2):
        page.locator("#crops button").nth(place).click()
    page.click("#grid-relabel")
    user.sees("#grid-count", "0 of 1")
    assert [saved(f"{x}.jpg")[0][0] for x in "abc"] == ["weed", "crop", "crop"]


def test_the_list_has_paths_marks_a_search_and_a_memory(user, start):
    for number in range(400):
        write(Path(f"data/images/{'ab'[number % 2]}/{number // 2}.jpg"), noise(0, (8, 8)))
        if number > 5:
            write(Path(f"data/images/{'ab'[number % 2]}/{number // 2}.txt"), "0 .5 .5 .5 .5")
    page = user.open(start()).page
    user.sees("#progress-text", "394 of 400 photos are labelled, and 6 count as empty")
    user.sees("#photos", "more photos")
    page.fill("#search", "B/199")
    expect(page.locator("#photos option")).to_have_text(["✓ b/199.jpg"])
    page.fill("#search", "nothing")
    user.sees("#ranking", "No photo has")
    page.fill("#search", "")
    page.select_option("#order", "unlabelled")
    page.reload()
    expect(page.locator("#photos option")).to_have_count(6)


@pytest.mark.parametrize("width", [390, 768])
def test_a_narrow_screen_and_a_cyrillic_keyboard(user, start, width):
    user.page.set_viewport_size({"width": width, "height": 844})
    user.open(start(bare_folder(), format="yolo"))
    assert user.page.evaluate("page.view.zoom * 80") > 0.6 * width
    user.page.dispatch_event("body", "keydown", {"key": "\u0432", "code": "KeyD"})
    user.sees("#title", "p1.jpg")
