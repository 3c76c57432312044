"""Frames of videos and cameras, through mmcv-lite and its OpenCV, which only this imports."""

import itertools
import os
import time
from collections.abc import Generator
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lightning_plants.core.errors import UserError, first_line, require
from lightning_plants.core.images import UnreadableImage
from lightning_plants.core.system.files import CannotWrite
from lightning_plants.inference.containers import is_whole
from lightning_plants.inference.frames import Frame
from lightning_plants.inference.sources import Camera, Video

REPAIR = (
    "pip install mmcv-lite && pip uninstall -y opencv-python && "
    "pip install --force-reinstall --no-deps opencv-python-headless"
)
_USUAL_RATE = 25.0  # where a source states none
_SETTLING_FRAMES = 10  # a camera that has just been opened is still finding its exposure


def libraries(purpose: str = "Video") -> tuple[Any, Any]:
    """Import mmcv and OpenCV, or refuse with the repair."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # our messages name the cause
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        import cv2
        import mmcv
    except ImportError as error:
        raise UserError(
            f"{purpose} needs mmcv-lite, which cannot be imported ({first_line(error)}). "
            f"On a machine without a screen, run: {REPAIR}"
        ) from error
    return mmcv, cv2


def frames(source: Video | Camera, every: int = 1, most: int | None = None) -> Generator[Frame]:
    """Each `every`-th frame, upright. A source that breaks off ends with an unreadable one."""
    require(every > 0, f"`every` is {every}. Give 1 or more.")
    require(most is None or most > 0, f"`frames` is {most}. Give 1 or more.")
    decoded = _of_video(source, every) if isinstance(source, Video) else _of_camera(source, every)
    with closing(decoded):
        yield from itertools.islice(decoded, most)


def _of_video(video: Video, every: int) -> Any:
    (mmcv, cv2), number, seconds = libraries(), 0, 0.0
    frame = partial(Frame, video.name, home=video.home)
    reader = mmcv.VideoReader(str(video.path.absolute())) if video.path.is_file() else None
    if reader is not None:
        reader.vcap.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        rate = reader.fps if reader.fps > 0 else _USUAL_RATE
        try:
            # The reader's own `read` decodes frames that are skipped, and seeks on a varying rate.
            while reader.vcap.grab():
                seconds = reader.vcap.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if number % every == 0:
                    rgb = mmcv.bgr2rgb(reader.vcap.retrieve()[1])
                    reload = partial(_frame_at, video.path.absolute(), number)
                    yield frame(rgb, number, round(seconds, 3), rate=rate / every, reload=reload)
                number += 1
            # Frames that follow a failure show damage in the middle of the file.
            resumes = any(reader.vcap.grab() for _ in range(min(reader.frame_cnt - number, 500)))
        finally:
            reader.vcap.release()
    if reader is None or not number:
        cause = "it is damaged, or not a video" if reader is not None else "it does not exist"
        yield frame(UnreadableImage(f"{video.path}: cannot be read ({cause})."))
        return
    if (whole := is_whole(video.path)) is None:
        whole = max(number, seconds * rate) >= 0.97 * reader.frame_cnt - 3
    if resumes or not whole:
        stated = f" of its {reader.frame_cnt}" if reader.frame_cnt > number else ""
        cause = f"{video.path}: breaks off after {number}{stated} frames."
        yield frame(UnreadableImage(f"{cause} Copy it again."), number)


def _frame_at(path: Path, number: int) -> np.ndarray:
    """Decode one frame of a video again."""
    mmcv, cv2 = libraries()
    with mmcv.VideoReader(str(path)) as reader:
        reader.vcap.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return mmcv.bgr2rgb(reader.get_frame(number))


def _of_camera(camera: Camera, every: int) -> Any:
    (mmcv, cv2), started = libraries(), time.monotonic()
    capture = cv2.VideoCapture(camera.address)  # mmcv's reader takes files alone
    try:
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        rate = max(capture.get(cv2.CAP_PROP_FPS), 0) or _USUAL_RATE
        for number in itertools.count():
            works, bgr = capture.read()
            if not works:
                cause = "has stopped sending" if number else "cannot be opened"
                error = UnreadableImage(f"The camera {cause}. Check its number or address.")
                yield Frame(camera.name, error, number)
                return
            if number % every == 0:
                now = datetime.now().astimezone().isoformat(timespec="milliseconds")
                seconds = round(time.monotonic() - started, 3)
                yield Frame(camera.name, mmcv.bgr2rgb(bgr), number, seconds, now, rate / every)
    finally:
        capture.release()


def still(camera: Camera) -> Image.Image:
    """One fresh picture. The camera is opened for it, so that none comes from a buffer."""
    *_, last = frames(camera, most=_SETTLING_FRAMES)
    return last.load()[0]


class VideoWriter:
    """An MP4 file, at the size of its first picture."""

    def __init__(self, path: Path, rate: float, size: tuple[int, int]) -> None:
        self._mmcv, cv2 = libraries()
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self.size, code = (size[0] + size[0] % 2, size[1] + size[1] % 2), cv2.VideoWriter_fourcc
        self._writer = cv2.VideoWriter(
            str(path.absolute()), code(*"mp4v"), round(rate, 2), self.size
        )
        require(self._writer.isOpened(), f"{path} cannot be written. Give another --out.")

    def add(self, picture: Image.Image) -> None:
        self._writer.write(self._mmcv.rgb2bgr(np.asarray(picture.resize(self.size))))

    def close(self) -> None:
        """Finish the file. OpenCV reports no failed write, so the file itself is checked."""
        self._writer.release()
        if not is_whole(self._path):
            self._path.unlink()
            raise CannotWrite(f"{self._path} cannot be written. Make room on its disk.")
