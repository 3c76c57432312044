"""Pictures that show the same thing: candidates are found cheaply, and then confirmed.

Candidates come from names, thumbnails and a search among keypoints. A pair is confirmed where many
keypoints match all over it, or where some do and the textures then agree too.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image

from lightning_plants.core.system.threads import map_ahead
from lightning_plants.datamodules.splits import keypoints
from lightning_plants.datamodules.splits.clusters import Clusters
from lightning_plants.datamodules.splits.keypoints import Warps

_SEARCHED = 500_000  # keypoints of all images; a large set gives its strongest
_DIMENSIONS, _NEIGHBOURS, _RADIUS = 12, 4, 0.3
_PARTNERS = 6  # of each image, that are tried
_SURE_MATCHES, _SURE_SPREAD = 9, 22  # a colour card or a ruler matches in one corner alone
# Turned and cropped copies have textures that correlate above 0.6, and other leaves under 0.25.
_CORRELATION = 0.4
_TEXTURE_CHECKS = 1000  # that fail in a row, after which weak candidates are chance alone
_BLOCK = 256


def matching_pairs(
    points: np.ndarray, candidates: np.ndarray, load: Callable[[int], Image.Image]
) -> np.ndarray:
    """(P, 2) indices of pictures that show the same thing; enough of them to join each cluster.

    Args:
        points: The pictures' (N, K) keypoints.
        candidates: (C, 2) pairs to try, beside those that the keypoints suggest.
        load: Decodes a picture at twice `keypoints.size_for`, in grey.
    """
    pairs = np.unique(np.sort(np.concatenate([candidates, _suggested(points)]), 1), axis=0)
    if not len(pairs):
        return pairs
    blocks = np.array_split(pairs, len(pairs) // _BLOCK + 1)
    parts = map_ahead(lambda block: keypoints.best_warps(*points[block.T]), blocks)
    warps = Warps(*map(np.concatenate, zip(*parts, strict=True)))
    is_match = (warps.matches >= _SURE_MATCHES) & (warps.spread >= _SURE_SPREAD)
    joined = Clusters(pairs[is_match].tolist())
    texture = lru_cache(1024)(lambda index: keypoints.texture(load(index)))
    checks = 0
    for place in np.argsort(-warps.matches, kind="stable").tolist():
        # Past the budget only good candidates are tried, and those are nearly always confirmed.
        if warps.matches[place] < (3 if checks < _TEXTURE_CHECKS else 7):
            break
        a, b = pairs[place].tolist()
        if not joined.are_joined(a, b):
            warp = warps.factor[place], warps.shift[place], warps.mirrored[place]
            if keypoints.correlation(texture(a), texture(b), *warp) > _CORRELATION:
                joined.join(a, b)
                is_match[place], checks = True, 0
            else:
                checks += 1
    return pairs[is_match]


def _suggested(points: np.ndarray) -> np.ndarray:
    """For each picture, those that hold the nearest neighbours of two or more of its keypoints."""
    from scipy.spatial import KDTree

    strongest = points[:, : max(4, _SEARCHED // len(points))]
    images = np.nonzero(strongest["sign"])[0]
    if len(images) < 2 * _DIMENSIONS:
        return np.zeros((0, 2), int)
    descriptors = strongest["descriptor"][strongest["sign"] != 0].astype(np.float32) / 127
    axes = np.linalg.eigh(np.cov(descriptors[:: 1 + len(images) // 20_000].T))[1]
    keys = descriptors @ axes[:, -_DIMENSIONS:].astype(np.float32)
    tree = KDTree(keys, balanced_tree=False)
    _, nearest = tree.query(keys, 1 + _NEIGHBOURS, eps=2, distance_upper_bound=_RADIUS, workers=-1)
    own, other = images.repeat(1 + _NEIGHBOURS), np.append(images, -1)[nearest.ravel()]
    is_vote = (other >= 0) & (other != own)
    codes, votes = np.unique(own[is_vote] * len(points) + other[is_vote], return_counts=True)
    pairs, votes = np.column_stack(divmod(codes, len(points)))[votes > 1], votes[votes > 1]
    pairs = pairs[np.lexsort([-votes, pairs[:, 0]])]
    return pairs[np.arange(len(pairs)) - pairs[:, 0].searchsorted(pairs[:, 0]) < _PARTNERS]
