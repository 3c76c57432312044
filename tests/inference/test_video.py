import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lightning_plants as lp
from helpers import table, write
from lightning_plants.cli.main import main
from lightning_plants.datamodules.synthetic.scenes import draw_scene
from lightning_plants.inference import video
from lightning_plants.inference.sources import Video

FRAMES = 60


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    try:
        video.libraries()
    except lp.UserError as error:
        pytest.skip(str(error))
    path = tmp_path_factory.mktemp("video") / "row.avi"
    writer = video.VideoWriter(path, 10, (160, 128))
    for seed in range(FRAMES):
        writer.add(draw_scene(seed).image)
    writer.close()
    return path


def test_pipelined_results_equal_serial_ones_in_order(run, clip):
    serial, *others = (lp.load(run).predict(clip, 0.05, threads=count) for count in (1, 2, 4))
    assert [one.frame for one in serial] == list(range(FRAMES))
    assert len({len(one) for one in serial}) > 3
    for other in others:
        for a, b in zip(serial, other, strict=True):
            assert a.frame == b.frame and np.array_equal(a.boxes, b.boxes)
    assert [one.frame for one in lp.load(run).predict(clip, every=7, frames=3)] == [0, 7, 14]


def test_the_command_reports_stages_and_both_rates_and_draws_a_video(cli, run, clip):
    printed = cli("predict", run, clip, "--out=two", "--draw")
    assert all(word in printed for word in ("serial", "pipelined", "preprocess", "model"))
    figures = json.loads(Path("two/made_by.json").read_text())["videos"]["row.avi"]
    assert figures["frames"] == FRAMES and min(figures["serial_fps"], figures["pipelined_fps"]) > 0
    assert len(list(video.frames(Video("", Path("two/drawn/row.mp4"))))) == FRAMES
    cli("predict", run, clip, "--out=one", "--threads=1")
    assert table("one/objects.csv") == table("two/objects.csv")
    assert table("one/counts.csv")[20]["seconds"] == "2.0"


def test_a_damaged_video_gives_what_it_has_and_says_so(run, clip, tmp_path):
    write(tmp_path / "cut.avi", clip.read_bytes()[: clip.stat().st_size // 2])
    write(tmp_path / "text.mp4", "no video")
    assert main(["predict", str(run), "cut.avi", "text.mp4", "--out=out"]) == 3
    *good, cut, text = table("out/counts.csv")
    assert len(good) > 10 and "breaks off" in cut["error"] and "not a video" in text["error"]


def test_a_camera_gives_timed_frames_and_its_password_is_never_shown(cli, run, clip, monkeypatch):
    cv2 = video.libraries()[1]
    monkeypatch.setattr(cv2, "VideoCapture", lambda _, real=cv2.VideoCapture: real(str(clip)))
    printed = cli("predict", run, "rtsp://me:secret@camera.invalid/1", "--frames=5", "--out=out")
    assert len({row["time"] for row in table("out/counts.csv")} - {""}) == 5
    assert "secret" not in printed + "".join(path.read_text() for path in Path("out").iterdir())
    with pytest.raises(lp.UserError, match="no end"):
        lp.load(run).predict(0)


def test_without_mmcv_the_repair_is_printed(refusal, run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mmcv", None)
    assert "opencv-python-headless" in refusal("predict", run, write(tmp_path / "a.mp4", ""))


def test_a_videos_total_says_that_it_is_a_sum_over_frames(cli, run, clip):
    printed = cli("predict", run, clip, "--frames=9", "--out=out")
    most = max(int(row["count"]) for row in table("out/counts.csv"))
    assert "summed over the frames" in printed and f"at most {most} in one" in printed


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)
    return Path(arguments[-1])


def errors_in(path):
    return [x.image for x in video.frames(Video("", path)) if isinstance(x.image, lp.UserError)]


def test_trimmed_videos_and_longer_sound_are_whole_and_cut_files_are_not(clip):
    whole = ffmpeg("-i", clip, "-c:v", "mpeg4", "-g", 99, "-movflags", "faststart", "whole.mp4")
    files = [
        ffmpeg("-ss", 1.5, "-i", whole, "-c", "copy", "-movflags", "faststart", "trimmed.mp4"),
        ffmpeg(
            "-i", whole, "-f", "lavfi", "-i", "sine=d=20", "-c:a", "flac", "-c:v", "copy", "a.mkv"
        ),
        ffmpeg("-i", whole, "-c:v", "mpeg2video", "-r", 25, "a.mts"),
    ]
    for file in files:
        assert not errors_in(file)
        write(file, file.read_bytes()[: file.stat().st_size // 2 + 1])
        assert len(errors_in(file)) == 1


def test_a_drawn_video_that_the_disk_cannot_hold_is_refused_and_removed(tmp_path, clip):
    writer = video.VideoWriter(path := tmp_path / "a.mp4", 10, (160, 128))
    writer.add(draw_scene(0).image)
    writer._writer.release()
    write(path, path.read_bytes()[:100])
    with pytest.raises(lp.UserError, match="a.mp4 cannot be written"):
        writer.close()
    assert not path.exists()
