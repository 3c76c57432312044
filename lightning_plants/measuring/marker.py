"""The printed marker that gives a photo its scale and perspective: its page, and finding it."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lightning_plants.core.images import within
from lightning_plants.inference.video import libraries
from lightning_plants.measuring.traits import mapped

PIXELS_A_MM = 20
LARGEST = 120  # mm: its card then fits both A4 and Letter paper

_ID, _CELLS = 0, 8  # in ArUco's 6x6 dictionary, whose codes do not occur by chance
_PAGE = 210, 279  # mm, which both papers cover
_CARD = 0.3  # its white margin, as a share of the side
_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
_SEARCHED = 1600, 4000  # px along the photo, in turn
_LEAST_SIDE = 40  # px; a smaller marker would give no sound perspective


def opencv() -> Any:
    return libraries("The marker")[1]


def _dictionary() -> Any:
    aruco = opencv().aruco
    return aruco.getPredefinedDictionary(aruco.DICT_6X6_250)


def card(side: int, caption: str = "") -> Image.Image:
    """The marker with its white margin, at `side` pixels across the black square."""
    margin = round(_CARD * side)
    picture = Image.new("L", (side + 2 * margin,) * 2, 255)
    cells = Image.fromarray(opencv().aruco.generateImageMarker(_dictionary(), _ID, _CELLS))
    picture.paste(cells.resize((side, side), Image.Resampling.NEAREST), (margin, margin))
    place, font = (
        (picture.width / 2, picture.height - margin / 3),
        ImageFont.load_default(side / 14),
    )
    ImageDraw.Draw(picture).text(place, caption, 0, font, "mm")
    return picture


def page(side: float) -> Image.Image:
    """A page with the card in a corner, which leaves the rest as a plain background."""
    sheet = Image.new("L", (_PAGE[0] * PIXELS_A_MM, _PAGE[1] * PIXELS_A_MM), 255)
    sheet.paste(card(round(side * PIXELS_A_MM), f"marker:{side:g}mm"), (8 * PIXELS_A_MM,) * 2)
    return sheet


def find(photo: Image.Image, side: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The homography from a photo to millimetres on the marker's plane, and the card's corners."""
    cv2, grey = opencv(), photo.convert("L")
    detector = cv2.aruco.ArucoDetector(_dictionary())
    for longest in sorted({min(x, max(photo.size)) for x in _SEARCHED}):
        small = grey.resize(within(longest)(photo.size), Image.Resampling.BOX)
        quads, ids, _ = detector.detectMarkers(np.asarray(small))
        scale, numbers = np.divide(photo.size, small.size), np.ravel(ids) if quads else ()
        ours = [
            (q.reshape(4, 2) + 0.5) * scale for q, i in zip(quads, numbers, strict=True) if i == _ID
        ]
        if ours and _shortest_side(corners := max(ours, key=_shortest_side)) >= _LEAST_SIDE:
            for _ in range(2):
                corners = _on_its_edges(corners, np.asarray(grey))
            to_mm = cv2.getPerspectiveTransform(corners.astype(np.float32), _SQUARE * side)
            to_mm *= np.sign(to_mm[2] @ (*corners[0], 1))
            around = (_SQUARE * (1 + 2 * _CARD) - _CARD) * side
            return to_mm, mapped(around, np.linalg.inv(to_mm))
    return None


def _shortest_side(corners: np.ndarray) -> float:
    return float(np.hypot(*(corners - np.roll(corners, 1, 0)).T).min())


def _on_its_edges(corners: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The corners where lines through the square's four edges meet.

    An error here grows with an object's distance from the marker, and a whole edge is known far
    better than a corner's own pixels.
    """
    reach, lines = 0.6 * _shortest_side(corners) / _CELLS, []
    offsets = np.linspace(-reach, reach, max(41, round(4 * reach)))
    for start, end in zip(corners, np.roll(corners, -1, 0), strict=True):
        outwards = (end - start)[::-1] * (1, -1) / np.hypot(*(end - start))
        along = start + np.linspace(0.08, 0.92, 200)[:, None] * (end - start)
        x, y = (along[:, None] + offsets[:, None] * outwards - 0.5).transpose(2, 0, 1)
        profiles = ndimage.map_coordinates(grey, (y, x), float, 1, "nearest")
        dark, light = profiles[:, :6].mean(), profiles[:, -6:].mean()
        darkness = (1.5 - 2 * (profiles - dark) / max(light - dark, 1)).clip(0, 1)
        points = along + (np.trapezoid(darkness, offsets) - reach)[:, None] * outwards
        normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
        lines.append([*normal, -normal @ points.mean(0)])
    meetings = np.cross(np.roll(lines, 1, 0), lines)
    return meetings[:, :2] / meetings[:, 2:]
