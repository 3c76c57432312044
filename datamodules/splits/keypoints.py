"""Local features of a small grey picture, and whether two pictures show the same thing.

They hold through turns, mirrors, crops, zooms and changes of brightness. Keypoints are blobs of
the Hessian's determinant, which avoids outlines, as different leaves have much the same one.

Shape letters: P pairs of pictures, K keypoints, D numbers in a descriptor.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

AREA = 96 * 96  # pixels, at which a picture is looked at
COUNT = 48
_LEVELS, _STEP, _SIGMA = 5, 2 ** (1 / 3), 1.3
_RADII, _ANGLES, _HARMONICS = (1.5, 3.2, 5.0, 7.0), 16, 5
_BORDER = 7
_WEAKEST = 0.4  # of a blob's response, in squared grey levels

KEYPOINT = np.dtype(
    [
        ("place", np.float16, 2),  # x and y from the picture's middle
        ("angle", np.float16),
        ("level", np.int8),
        ("sign", np.int8),  # -1 if its descriptor is mirrored, and 0 where there is no keypoint
        ("descriptor", np.int8, len(_RADII) * (2 * _HARMONICS - 1)),
    ]
)

_TURNS = np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
_RING = (np.array(_RADII)[:, None] * _TURNS).astype(np.complex64)
_FOURIER = (_TURNS.conj()[:, None] ** np.arange(_HARMONICS)).astype(np.complex64)

_MATCH, _TRIED = 0.75, 8  # the least correlation of a match; the best matches that suggest a warp
_TOLERANCE, _ANGLE_TOLERANCE = 2.0, 0.5  # pixels of a level, radians


def size_for(size: tuple[int, int]) -> tuple[int, int]:
    """The size at which a picture is looked at."""
    scale = (AREA / (size[0] * size[1])) ** 0.5
    width, height = (min(384, max(32, round(side * scale))) for side in size)
    return width, height


@lru_cache(256)
def _shrinkers(length: int) -> list[np.ndarray]:
    """For each level, the matrix that blurs and shrinks a side of this length."""
    matrices = []
    for level in range(_LEVELS):
        scale = _STEP**level
        count = int(length / scale)
        places = (np.arange(count) - (count - 1) / 2) * scale + (length - 1) / 2
        weights = np.exp(-0.5 * ((places[:, None] - np.arange(length)) / (_SIGMA * scale)) ** 2)
        weights[weights < 1e-4] = 0  # denormal numbers would slow the products down
        matrices.append((weights / weights.sum(1, keepdims=True)).astype(np.float32))
    return matrices


@lru_cache(256)
def _layout(width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tops and middles of the levels, stacked on one sheet, and where keypoints may lie."""
    sizes = np.array(
        [(len(x), len(y)) for x, y in zip(_shrinkers(width), _shrinkers(height), strict=True)]
    )
    tops = np.cumsum([0, *sizes[:, 1]])
    inside = np.zeros((tops[-1], width), bool)
    for top, (columns, rows) in zip(tops, sizes, strict=False):
        inside[top + _BORDER : top + rows - _BORDER, _BORDER : max(0, columns - _BORDER)] = True
    return tops, (sizes[:, 0] - 1) / 2 + 1j * (tops[:-1] + (sizes[:, 1] - 1) / 2), inside.ravel()


def find_keypoints(pictures: np.ndarray) -> np.ndarray:
    """The (N, COUNT) keypoints of (N, H, W) grey pictures of `size_for`, the strongest first."""
    (count, height, width), grey = pictures.shape, pictures.astype(np.float32)
    tops, middles, inside = _layout(width, height)
    sheets = np.zeros((count, tops[-1], width), np.float32)
    for top, across, down in zip(tops, _shrinkers(width), _shrinkers(height), strict=False):
        sheets[:, top : top + len(down), : len(across)] = down @ grey @ across.T
    owners, ranks, places = _blobs(flat := sheets.ravel(), width, np.tile(inside, count), count)
    points = places[:, None, None] + _RING
    x, y = np.floor(points.real), np.floor(points.imag)
    dx, dy = points.real - x, points.imag - y
    corner = (y * width + x).astype(int) + (owners * len(inside))[:, None, None]
    above, below = (
        flat.take(i, mode="clip") * (1 - dx) + flat.take(i + 1, mode="clip") * dx
        for i in (corner, corner + width)
    )
    rings = (above + (below - above) * dy).reshape(-1, _ANGLES)
    harmonics = (rings @ _FOURIER).reshape(-1, len(_RADII), _HARMONICS)
    angles = np.angle(harmonics[:, 1:, 1].sum(1))
    harmonics *= np.exp(-1j * angles[:, None, None] * np.arange(_HARMONICS))
    signs = np.where(harmonics[:, 1:, 2].imag.sum(1) < 0, -1, 1)
    means = harmonics[..., :1].real
    # All blobs have much the same profile from their middle outwards, so that counts for less.
    parts = 0.35 * (means - means.mean(1, keepdims=True)), harmonics[..., 1:].real
    descriptors = np.concatenate([*parts, harmonics[..., 1:].imag * signs[:, None, None]], 2)
    descriptors = descriptors.reshape(len(places), KEYPOINT["descriptor"].shape[0])

    keypoints = np.zeros((count, COUNT), KEYPOINT)
    found, levels = np.zeros(len(places), KEYPOINT), tops.searchsorted(places.imag, "right") - 1
    centred = (places - middles[levels]) * _STEP**levels
    found["place"] = np.column_stack([centred.real, centred.imag])
    found["angle"], found["level"], found["sign"] = -angles, levels, signs
    found["descriptor"] = (127 * descriptors / np.linalg.norm(descriptors, axis=1)[:, None]).round()
    keypoints[owners, ranks] = found
    return keypoints


def _blobs(flat: np.ndarray, width: int, inside: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The strongest blobs on `count` flattened sheets: each one's sheet, rank and complex place."""

    def shifted(values: np.ndarray, offset: int) -> np.ndarray:
        return values[width + 1 + offset : len(values) - width - 1 + offset]

    twice, response = 2 * shifted(flat, 0), np.zeros_like(flat)
    xx = shifted(flat, -1) + shifted(flat, 1) - twice
    yy = shifted(flat, -width) + shifted(flat, width) - twice
    xy = shifted(flat, width + 1) + shifted(flat, -width - 1)
    xy -= shifted(flat, width - 1) + shifted(flat, 1 - width)
    determinant = xx * yy - xy * xy / 16
    # Along an outline one curvature far exceeds the other.
    shifted(response, 0)[:] = determinant - 0.08 * (xx + yy) ** 2
    peaks = np.flatnonzero((response > _WEAKEST) & inside)
    for offset in (1, width, width + 1, width - 1):
        here = response[peaks]
        peaks = peaks[(here > response[peaks - offset]) & (here >= response[peaks + offset])]
    cells = len(flat) // count
    peaks = peaks[np.lexsort([-response[peaks], peaks // cells])]
    ranks = np.arange(len(peaks)) - (peaks // cells).searchsorted(peaks // cells)
    peaks, ranks = peaks[ranks < COUNT], ranks[ranks < COUNT]
    steps = []
    for offset in (1, width):  # the top of a parabola through each peak and its neighbours
        before, after = response[peaks - offset], response[peaks + offset]
        steps.append((after - before) / (4 * response[peaks] - 2 * before - 2 * after))
    places = peaks % width + steps[0] + 1j * (peaks % cells // width + steps[1])
    return peaks // cells, ranks, places.astype(np.complex64)


class Warps(NamedTuple):
    """For each pair, the turn, zoom and shift under which most keypoints match.

    With places as complex numbers from a picture's middle, the second picture's are
    `factor * first + shift`, where the first's are conjugated if it is `mirrored`.
    """

    matches: np.ndarray  # (P,) the number of places that match
    factor: np.ndarray
    shift: np.ndarray
    mirrored: np.ndarray
    spread: np.ndarray  # of the matches about their middle, in pixels


def best_warps(a: np.ndarray, b: np.ndarray) -> Warps:
    """Match the (P, K) keypoints of pairs of pictures."""
    rows = np.arange(len(a))[:, None]
    first, second = (x["descriptor"].astype(np.float32) / 127 for x in (a, b))
    correlations = first @ second.mT
    partners = correlations.argmax(2)
    scores = np.take_along_axis(correlations, partners[..., None], 2)[..., 0]
    order = np.argsort(-scores, 1)[:, : 2 * COUNT // 3]
    scores, a, b = scores[rows, order], a[rows, order], b[rows, partners[rows, order]]
    source, target = (x["place"].astype(np.float32).view(np.complex64)[..., 0] for x in (a, b))
    mirrors = a["sign"] * b["sign"]
    source = np.where(mirrors < 0, source.conj(), source)
    turns = np.exp(1j * (b["angle"] - mirrors * a["angle"]).astype(np.float32))

    i, j = np.triu_indices(_TRIED, 1)
    apart = source[:, i] - source[:, j]
    warps = (target[:, i] - target[:, j]) / np.where(abs(apart) > 8, apart, np.inf)
    moved = warps[..., None] * (source[:, None] - source[:, i, None]) + target[:, i, None]
    zooms = _STEP ** (b["level"] - a["level"]).astype(np.float32)
    # A match's own turn and zoom must be the warp's too.
    fits = abs(warps[..., None] / (turns * zooms)[:, None] - 1) < _ANGLE_TOLERANCE
    fits &= abs(moved - target[:, None]) < _TOLERANCE * _STEP ** b["level"][:, None].astype(
        np.float32
    )
    fits &= (mirrors[:, None] == mirrors[:, i, None]) & (scores[:, None] > _MATCH)
    inliers = fits[rows[:, 0], fits.sum(2).argmax(1)]
    # One blob is found at several levels, and counts once.
    repeats = np.tril(abs(target[:, None] - target[..., None]) < 4, -1) & inliers[:, None]
    weights = inliers / inliers.sum(1, keepdims=True).clip(min=1)
    start, end = ((places * weights).sum(1) for places in (source, target))
    source, target = source - start[:, None], target - end[:, None]
    variance = (weights * abs(source) ** 2).sum(1)
    factor = (weights * target * source.conj()).sum(1) / (variance + 1e-6)
    mirrored = (mirrors * inliers).sum(1) < 0
    matches = (inliers & ~repeats.any(2)).sum(1)
    return Warps(matches, factor, end - factor * start, mirrored, variance**0.5)


def texture(picture: Image.Image) -> Image.Image:
    """A grey picture's fine detail, with faint areas raised to count as much as its outlines."""
    from scipy.ndimage import gaussian_filter

    grey = np.asarray(picture, np.float32)
    detail = gaussian_filter(grey, 1) - gaussian_filter(grey, 2.2)
    return Image.fromarray(detail / np.sqrt(gaussian_filter(detail**2, 3) + 0.5))


def correlation(
    a: Image.Image, b: Image.Image, factor: complex, shift: complex, mirrored: bool
) -> float:
    """How alike two textures at twice `size_for` are, where a warp lays them over each other."""
    x_step, y_step = factor, factor * (-1j if mirrored else 1j)
    corner = complex(*b.size) / 2 + 2 * shift - (x_step * a.width + y_step * a.height) / 2
    matrix = x_step.real, y_step.real, corner.real, x_step.imag, y_step.imag, corner.imag
    warped = b.transform(a.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    first, second = np.asarray(a), np.asarray(warped)
    shared = (abs(first) > 1e-3) & (abs(second) > 1e-3)  # not outside, nor on a plain fill
    if shared.mean() < 0.1:
        return 0.0
    first, second = first[shared], second[shared]
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
