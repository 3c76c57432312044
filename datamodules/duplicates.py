"""Copies of one picture, and pictures that are nearly alike, found from their thumbnails.

Copies may be resized, recompressed, mirrored, turned by right angles or a little brighter.
"""

import numpy as np

_NEIGHBOURS = 6
# Of the pictures' detail. On real sets a shift of 3% gives about 0.9, and other photos under 0.8.
_NEAR_CORRELATION = 0.85
_SEARCH_RADIUS = 0.35
_COPY_ERROR = 8  # grey levels, in the thumbnail's worst cell
_PAIRS_AT_ONCE = 4096


def find_alike(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (P, 2) arrays of indices into (N, S, S) thumbnails: copies, and near duplicates."""
    first_of: dict[bytes, int] = {}
    firsts = np.array([first_of.setdefault(t.tobytes(), i) for i, t in enumerate(thumbnails)])
    is_first = firsts == np.arange(len(firsts))
    distinct = np.flatnonzero(is_first)
    copies = [np.column_stack([firsts, np.arange(len(firsts))])[~is_first]]
    near = [np.zeros((0, 2), int)]
    candidates = distinct[_candidates(thumbnails, distinct)]
    for start in range(0, len(candidates), _PAIRS_AT_ONCE):
        pairs = candidates[start : start + _PAIRS_AT_ONCE]
        is_copy, is_near = _compare(*(thumbnails[side].astype(np.float32) for side in pairs.T))
        copies.append(pairs[is_copy])
        near.append(pairs[is_near & ~is_copy])
    return np.concatenate(copies), np.concatenate(near)


def _candidates(thumbnails: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Pairs of neighbours by the strength of their coarse waves, which turns and mirrors keep."""
    from scipy.spatial import KDTree

    side = thumbnails.shape[1]
    waves = np.cos(np.pi * np.arange(6)[:, None] * (np.arange(side) + 0.5) / side, dtype=np.float32)
    rows, columns = (axis[1:] for axis in np.triu_indices(len(waves)))
    parts = []
    for block in np.array_split(chosen, len(chosen) // _PAIRS_AT_ONCE + 1):
        spectrum = waves @ thumbnails[block].astype(np.float32) @ waves.T
        # Finer waves are weaker in any photo, and would otherwise hardly count.
        parts.append(
            np.hypot(spectrum[:, rows, columns], spectrum[:, columns, rows]) * (rows + columns)
        )
    features = _unit(np.concatenate(parts))
    _, found = KDTree(features).query(
        features, _NEIGHBOURS, eps=1, distance_upper_bound=_SEARCH_RADIUS, workers=-1
    )
    pairs = np.column_stack([np.arange(len(chosen)).repeat(_NEIGHBOURS), found.ravel()])
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 1] < len(chosen))]
    return np.unique(np.sort(pairs, 1), axis=0)


def _compare(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each pair is a copy, and whether it is near, in the best of its eight turns."""
    views = [np.rot90(side, turns, (1, 2)) for side in (b, b.mT) for turns in range(4)]
    detail_a, detail_b = _detail(a), _detail(b)
    turned = [
        np.rot90(side, turns, (1, 2)) for side in (detail_b, detail_b.mT) for turns in range(4)
    ]
    correlations = np.array([(detail_a * view).sum((1, 2)) for view in turned])
    is_near = correlations.max(0) > _NEAR_CORRELATION
    is_copy = np.zeros_like(is_near)
    for pair in np.flatnonzero(is_near):
        x, y = (
            side - side.mean() for side in (a[pair], views[correlations[:, pair].argmax()][pair])
        )
        gain = np.clip((x * y).sum() / (y * y).sum(), 0.7, 1.4)
        is_copy[pair] = np.abs(x - gain * y).max() <= min(_COPY_ERROR, x.std() / 2)
    return is_copy, is_near


def _detail(pictures: np.ndarray) -> np.ndarray:
    """Half-size pictures less their local means, so that lighting and plain ground do not match."""
    from scipy.ndimage import uniform_filter

    count, side = len(pictures), pictures.shape[1] // 2
    small = pictures.reshape(count, side, 2, side, 2).mean((2, 4))
    return _unit((small - uniform_filter(small, (1, 5, 5))).reshape(count, -1)).reshape(small.shape)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3)
