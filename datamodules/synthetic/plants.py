"""The species. They share one range of colours and sizes, so only their shapes tell them apart."""

from collections.abc import Callable

import numpy as np

# Outlines are complex numbers, x + iy, around the plant's centre and within a radius of about 1.
_TURN = np.linspace(0, 2 * np.pi, 16, endpoint=False)


def leaf(reach: float, length: float, width: float, angle: float, bend: float = 0) -> np.ndarray:
    """An oval whose tip is `reach` from the centre, in the direction `angle`."""
    along = reach - length / 2 * (1 - np.cos(_TURN))
    return (along + 1j * (width / 2 * np.sin(_TURN) + bend * along**2)) * np.exp(1j * angle)


def _whorl(rng: np.random.Generator, count: int) -> np.ndarray:
    even = np.arange(count) + rng.uniform(-0.15, 0.15, count)
    return rng.uniform(0, 2 * np.pi) + even * 2 * np.pi / count


def _clover(rng: np.random.Generator) -> list[np.ndarray]:
    return [leaf(rng.uniform(0.92, 1), 0.98, rng.uniform(0.8, 0.95), a) for a in _whorl(rng, 3)]


def _grass(rng: np.random.Generator) -> list[np.ndarray]:
    angles = _whorl(rng, int(rng.integers(9, 14)))
    return [leaf(rng.uniform(0.8, 1), 1, 0.1, a, rng.uniform(-0.25, 0.25)) for a in angles]


def _rosette(rng: np.random.Generator) -> list[np.ndarray]:
    angles = _whorl(rng, int(rng.integers(5, 8)))
    return [leaf(rng.uniform(0.85, 1), 0.95, rng.uniform(0.3, 0.38), a) for a in angles]


SPECIES: dict[str, Callable[[np.random.Generator], list[np.ndarray]]] = {
    "clover": _clover,
    "grass": _grass,
    "rosette": _rosette,
}


def foliage_colour(rng: np.random.Generator) -> np.ndarray:
    """A random RGB leaf colour, from blue-green to yellow-green."""
    return rng.uniform((45, 135, 35), (140, 200, 95))
