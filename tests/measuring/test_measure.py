"""`lightning measure` and `lp.measure`, from photos to tables."""

import io
import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFilter

import lightning_plants as lp
from helpers import SHARED, needs_shared, noise, python, save_turned, snapshot, table, write
from lightning_plants.cli.main import main
from lightning_plants.measuring import marker
from lightning_plants.measuring.scales import read_scale
from lightning_plants.measuring.traits import mapped

SEED = math.pi * 40 * 20  # the pixels of each of a tray's seeds


def tray(seeds=((60, 60), (200, 70), (90, 170)), background=(235, 232, 225), colour=(90, 60, 30)):
    """A 400x300 scan with seeds of 80x40 px, a speck of dust, and a shadow along two sides."""
    picture = Image.new("RGB", (1600, 1200), background)
    pen = ImageDraw.Draw(picture)
    for x, y in seeds:
        pen.ellipse((4 * x, 4 * y, 4 * x + 319, 4 * y + 159), colour)
    pen.ellipse((1300, 1000, 1318, 1016), (70, 70, 70))
    pen.polygon([(0, 0), (1600, 0), (1600, 4), (24, 24), (0, 900)], (60, 60, 60))
    return picture.reduce(4)


def column(path, name):
    return [float(row[name]) for row in table(path)]


@needs_shared
def test_scanned_leaves_have_imagejs_areas():
    found = lp.measure(SHARED / "data/leaf_scans", scale="dpi").objects
    imagej = [109.472, 116.799, 124.069, 184.773, 123.151, 110.549, 43.328, 47.558, 41.427, 44.875]
    imagej += [158.065, 124.784, 102.070]
    assert sorted(found.area_mm2 / 100) == pytest.approx(sorted(imagej), 0.015)


@pytest.mark.parametrize(
    "colours",
    [{}, {"background": (15, 15, 18), "colour": (220, 190, 120)}, {"background": (40, 70, 170)}],
)
def test_seeds_on_a_plain_background_without_its_dust_and_shadow(colours):
    found = lp.measure(tray(**colours), scale="0,5 mm/px")
    seeds = found.objects
    assert seeds[["x", "y"]].to_numpy() == pytest.approx(
        np.array([(100, 80), (240, 90), (130, 190)]), abs=0.3
    )
    assert list(seeds.area_mm2) == pytest.approx([SEED / 4] * 3, 0.015)
    assert [*seeds.length_mm, *seeds.width_mm] == pytest.approx([40] * 3 + [20] * 3, 0.025)
    assert found.images["count"].item() == found["totals"]["count"] == 3
    assert Image.open(found.path / "drawn/0.jpg").size[0] >= 400


def test_uneven_light_an_empty_scan_and_a_least_area():
    shade = np.linspace(1, 0.6, 400)[:, None] * np.linspace(1, 0.8, 300)[:, None, None]
    shaded = (np.asarray(tray()) * shade).astype(np.uint8)
    assert list(lp.measure([shaded, tray(())]).images["count"]) == [3, 0]
    assert lp.measure(tray(), min_area=5)["totals"]["count"] == 4


def test_groups_and_objects_that_the_edge_cuts(cli, tmp_path):
    write(tmp_path / "scans/=plot1_a.png", tray())
    write(tmp_path / "scans/=plot1_b.png", tray([(100, 100), (360, 200)]))
    write(tmp_path / "scans/plot2_a.png", tray([(100, 100)]))
    before = snapshot(tmp_path / "scans")
    cli("measure", "scans", "--out=m", r"--group_by=plot\d")
    assert [row["cut_by_edge"] for row in table("m/objects.csv")].count("true") == 1
    first, second = table("m/groups.csv")
    assert [first[key] for key in ("group", "images", "count")] == ["plot1", "2", "5"]
    assert second["count"] == "1"
    assert float(first["mean_area_px"]) == pytest.approx(SEED, 0.01)
    assert float(first["total_area_px"]) == pytest.approx(4.5 * SEED, 0.01)
    assert table("m/images.csv")[0]["image"] == "'=plot1_a.png"
    assert lp.measure("scans").images.image[0] == "=plot1_a.png"
    assert snapshot(tmp_path / "scans") == before


@pytest.mark.parametrize(
    "text", ["0.1mm/px", "0,1 mm/px", "0,100mm per pixel", "100µm/px", "10 px/mm", " 254 DPI"]
)
def test_ways_to_write_a_scale(text):
    assert read_scale(text).mm_a_pixel == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--scale=0.1"], "is no scale"),
        (["--scale=1,200dpi"], "two ways"),
        (["--scale=1.200dpi"], "two ways"),
        (["--scale=0mm/px"], "over 0"),
        (["--scale=coin:24mm"], "two classes"),
        (["--within=leaf"], "two classes"),
        (["--group_by=("], "not a valid regex"),
        (["--threshold=0.5"], "for a --model"),
    ],
)
def test_refusals_leave_no_folder(refusal, tmp_path, words, cause):
    write(tmp_path / "a.png", tray())
    assert cause in refusal("measure", "a.png", *words) and not Path("runs").exists()


def test_a_background_that_is_not_plain_is_refused_with_the_way_out(refusal, tmp_path):
    write(tmp_path / "field/a.png", noise(0, (400, 300)))
    assert "--model" in refusal("measure", "field")
    write(tmp_path / "field/b.png", tray())
    assert main(["measure", "field", "--out=m"]) == 3
    assert [row["error"] for row in table("m/images.csv")] == ["its background is not plain", ""]


def test_each_file_has_its_own_dpi_and_a_cameras_is_no_scale(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    camera = Image.Exif()
    camera.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FNumber] = 2.8
    tray().save(folder / "a.jpg", dpi=(254, 254), quality=95)
    tray().save(folder / "b.tif", dpi=(127, 127))
    tray().save(folder / "c.jpg", dpi=(72, 72))
    tray().save(folder / "d.jpg", dpi=(300, 300), exif=camera)
    tray().save(folder / "e.png")
    write(folder / "f.jpg", b"cut off")
    assert main(["measure", "scans", "--scale=dpi", "--out=m"]) == 3
    areas = column("m/objects.csv", "area_mm2")
    assert areas == pytest.approx([SEED / 100] * 3 + [SEED / 25] * 3, 0.015)
    causes = "nominal", "camera", "states no dpi", "cannot be read"
    for row, cause in zip(table("m/images.csv")[2:], causes, strict=True):
        assert cause in row["error"] and row["count"] == row["total_area_mm2"] == ""


def tilted_sheet(tilt, turn, size=(2000, 1500)):
    """A phone's JPEG of the marker's page with four discs of 15 mm radius, on a white table."""
    sheet = marker.page(50).convert("RGB")
    for x, y in np.array([(150, 50), (60, 140), (160, 160), (110, 230)]) * 20:
        ImageDraw.Draw(sheet).circle((x, y), 300, (50, 110, 40))
    sheet, (a, b) = sheet.reduce(2), np.radians([tilt, turn])
    spin = np.array([[np.cos(b), -np.sin(b), 0], [np.sin(b), np.cos(b), 0], [0, 0, 1]])
    lean = np.array([[1, 0, 0], [0, np.cos(a), 0], [0, np.sin(a), 450]])
    lens = np.array([[size[0], 0, size[0] / 2], [0, size[0], size[1] / 2], [0, 0, 1]])
    to_photo = lens @ lean @ spin @ np.array([[0.1, 0, -105], [0, 0.1, -140], [0, 0, 1]])
    back = np.linalg.inv(np.diag([2, 2, 1]) @ to_photo)
    terms = (back / back[2, 2]).ravel()[:8]
    photo = sheet.transform(
        (2 * size[0], 2 * size[1]), Image.PERSPECTIVE, terms, 2, fillcolor="white"
    )
    pixels = np.asarray(photo.reduce(2).filter(ImageFilter.GaussianBlur(0.8))) * 0.8 + 20
    pixels += np.random.default_rng(0).normal(0, 3, pixels.shape[:2])[..., None]
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=88)
    assert abs(mapped(np.array([[1050.0, 1400]]), to_photo) - np.divide(size, 2)).max() < 1e-6
    return file.getvalue()


@pytest.mark.parametrize(("tilt", "turn"), [(30, 80), (-30, 200)])
def test_the_marker_corrects_a_tilt_and_a_photo_without_one_gets_no_scale(tilt, turn):
    found = lp.measure([tilted_sheet(tilt, turn), tray()], scale="marker:5cm")
    print("errors", list(found.objects.area_mm2 / (math.pi * 15**2) - 1))
    assert list(found.objects.area_mm2) == pytest.approx([math.pi * 15**2] * 4, 0.03)
    assert list(found.objects.width_mm) == pytest.approx([30] * 4, 0.02)
    assert found["failed"] == {"the marker was not found": ["1"]} and not found.is_complete


def test_the_markers_page_prints_at_its_stated_size(cli, refusal):
    cli("marker", "--side=4cm", "--out=page.png")
    to_mm, _ = marker.find(page := Image.open("page.png"), 40)
    assert to_mm[0, 0] / to_mm[2, 2] == pytest.approx(25.4 / page.info["dpi"][0], 2e-3)
    cli("marker")
    assert b"/MediaBox [ 0 0 595.27" in Path("marker.pdf").read_bytes()
    assert "exists already" in refusal("marker")


def outlined(root, stem, shapes):
    """A 200x100 photo that is stored on its side, with rectangles as LabelMe polygons."""
    save_turned(root / f"{stem}.jpg", noise(len(stem), (200, 100)))
    polygons = [
        {"label": name, "shape_type": "polygon", "points": [[x, y], [X, y], [X, Y], [x, Y]]}
        for name, (x, y, X, Y) in shapes
    ]
    write(root / f"{stem}.json", json.dumps({"shapes": polygons, "imagePath": f"{stem}.jpg"}))


def test_a_folders_own_labels_with_severity_and_an_object_of_known_length(tmp_path):
    leaf = [("leaf", (10, 10, 110, 60)), ("rust", (20, 20, 30, 30)), ("rust", (50, 30, 65, 40))]
    outlined(tmp_path / "leaves", "a", [*leaf, ("stick", (120, 80, 180, 90))])
    outlined(tmp_path / "leaves", "bb", leaf)
    found = lp.measure("leaves", within="leaf", scale="stick: 3 cm")
    (row,) = found.objects.to_dict("records")
    assert (row["class"], row["rust_percent"], row["rust_count"]) == ("leaf", 5, 2)
    assert (row["area_mm2"], row["length_mm"]) == pytest.approx((1250, 50))
    assert found.images.rust_percent[0] == 5 and "stick_percent" not in found.images
    assert found["failed"] == {"the reference, stick, was not found": ["bb.jpg"]}
    assert list(lp.measure("leaves").images["total_area_px/rust"]) == [250, 250]
    with pytest.raises(lp.UserError, match="Unknown class in `within` 'Leaf'. Did you mean"):
        lp.measure("leaves", within="Leaf")


def test_a_plain_background_needs_no_torch(tmp_path):
    write(tmp_path / "a.png", tray())
    script = "import sys, lightning_plants as lp; lp.measure('a.png'); print(*sys.modules)"
    assert not {"torch", "cv2", "pandas"} & set(python("-c", script).split())


def test_boxes_without_sam_are_refused_with_the_way_out(run, refusal, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "sam extra" in refusal("measure", write(tmp_path / "a.png", tray()), "--model", run)


@pytest.mark.slow
def test_sam_outlines_labelled_boxes(tmp_path):
    write(tmp_path / "boxes/a.png", tray([(60, 60), (200, 150)]))
    write(
        tmp_path / "boxes/a.txt", f"0 0.25 {80 / 300} 0.2 {40 / 300}\n0 0.6 {170 / 300} 0.21 0.14"
    )
    try:
        found = lp.measure("boxes")
    except lp.UserError as error:
        if "cannot be had" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")
    assert list(found.objects.area_px) == pytest.approx([SEED] * 2, 0.05)
