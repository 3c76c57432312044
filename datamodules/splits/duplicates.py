"""Copies of one picture, and pictures that are nearly alike, found from their thumbnails.

Copies may be resized, recompressed, mirrored, turned by right angles or a little brighter.
"""

import hashlib

import numpy as np

from lightning_plants.core.lineage import LOOK_BYTES

_NEIGHBOURS = 6
# The correlation of two pictures' detail. On real sets a shift of 3% gives about 0.9, and
# different photos give under 0.8.
_NEAR_CORRELATION = 0.85
_SEARCH_RADIUS = 0.35
_COPY_ERROR = 8  # grey levels, in the thumbnail's worst cell
_BLOCK = 1024  # images or pairs at once


def find_alike(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (P, 2) arrays of indices into (N, S, S) thumbnails: copies, and those that look alike."""
    first_of: dict[bytes, int] = {}
    firsts = np.array([first_of.setdefault(t.tobytes(), i) for i, t in enumerate(thumbnails)])
    is_first = firsts == np.arange(len(firsts))
    distinct = np.flatnonzero(is_first)
    copies = [np.column_stack([firsts, np.arange(len(firsts))])[~is_first]]
    near = [np.zeros((0, 2), int)]
    candidates = distinct[_candidates(thumbnails, distinct)]
    details = np.concatenate([_detail(block).astype(np.float16) for block in _blocks(thumbnails)])
    for pairs in _blocks(candidates):
        correlation, turn = _best_turn(*(details[side].astype(np.float32) for side in pairs.T))
        is_near = correlation > _NEAR_CORRELATION
        is_copy = is_near.copy()
        for i in np.flatnonzero(is_near):
            a, b = thumbnails[pairs[i]].astype(np.float32)
            is_copy[i] = _is_copy(a, _turns(b)[turn[i]])
        copies.append(pairs[is_copy])
        near.append(pairs[is_near & ~is_copy])
    return np.concatenate(copies), np.concatenate(near)


def look_hashes(thumbnails: np.ndarray) -> list[bytes | None]:
    """For each thumbnail, the signs of fixed random projections of its detail; None if it is plain.

    Model files hold these, so they must never change.
    """
    bits = np.frombuffer(hashlib.shake_128(b"look").digest(LOOK_BYTES * 256), np.uint8)
    directions = np.unpackbits(bits).reshape(256, -1).astype(np.float32) * 2 - 1
    hashes: list[bytes | None] = []
    for block in _blocks(thumbnails):
        rows = np.packbits(_detail(block).reshape(len(block), 256) @ directions > 0, axis=1)
        hashes += [
            row.tobytes() if x.std() > 2 else None for row, x in zip(rows, block, strict=True)
        ]
    return hashes


def _candidates(thumbnails: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Pairs of nearest neighbours by low-frequency DCT magnitudes, which turns and mirrors keep."""
    from scipy.spatial import KDTree

    side = thumbnails.shape[1]
    basis = np.cos(np.pi * np.arange(6)[:, None] * (np.arange(side) + 0.5) / side, dtype=np.float32)
    rows, columns = (axis[1:] for axis in np.triu_indices(len(basis)))
    parts = []
    for block in _blocks(chosen):
        spectrum = basis @ thumbnails[block].astype(np.float32) @ basis.T
        # Higher frequencies are weaker in any photo, and would otherwise hardly count.
        parts.append(
            np.hypot(spectrum[:, rows, columns], spectrum[:, columns, rows]) * (rows + columns)
        )
    features = _unit(np.concatenate(parts))
    _, neighbours = KDTree(features).query(
        features, _NEIGHBOURS, eps=3, distance_upper_bound=_SEARCH_RADIUS, workers=-1
    )
    pairs = np.column_stack([np.arange(len(chosen)).repeat(_NEIGHBOURS), neighbours.ravel()])
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 1] < len(chosen))]
    return np.unique(np.sort(pairs, 1), axis=0)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _BLOCK + 1)


def _turns(pictures: np.ndarray) -> list[np.ndarray]:
    """The eight ways to turn and mirror (..., S, S) pictures."""
    return [np.rot90(side, n, (-2, -1)) for side in (pictures, pictures.mT) for n in range(4)]


def _best_turn(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of details, the highest correlation and which of `_turns` gives it."""
    correlations = np.array([np.einsum("pij,pij->p", a, view) for view in _turns(b)])
    return correlations.max(0), correlations.argmax(0)


def _is_copy(a: np.ndarray, b: np.ndarray) -> bool:
    a, b = a - a.mean(), b - b.mean()
    gain = np.clip((a * b).sum() / (b * b).sum(), 0.7, 1.4)
    return np.abs(a - gain * b).max() <= min(_COPY_ERROR, a.std() / 2)


def _detail(pictures: np.ndarray) -> np.ndarray:
    """Half-size pictures less their local means, so that lighting and plain ground do not match."""
    from scipy.ndimage import uniform_filter

    count, side = len(pictures), pictures.shape[1] // 2
    small = pictures.reshape(count, side, 2, side, 2).mean((2, 4), np.float32)
    return _unit((small - uniform_filter(small, (1, 5, 5))).reshape(count, -1)).reshape(small.shape)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3)
