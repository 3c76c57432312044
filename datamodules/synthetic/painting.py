"""What the synthetic pictures share: outlines, colours and light."""

import numpy as np
from PIL import Image

FINE = 2  # pictures are drawn this many times as large, for smooth edges


def light(rng: np.random.Generator, picture: Image.Image) -> Image.Image:
    """Apply random exposure, a colour cast, the soft edge of a shadow, and sensor noise."""
    axis = np.linspace(-1, 1, picture.width, dtype=np.float32)
    angle = rng.uniform(0, 2 * np.pi)
    across = axis * np.cos(angle) + axis[:, None] * np.sin(angle) + rng.uniform(-1, 1)
    shadow = 1 - rng.uniform(0, 0.4) / (1 + np.exp(-8 * across))
    gain = rng.uniform(0.75, 1.25) * rng.uniform(0.92, 1.08, 3) * shadow[..., None]
    lit = np.asarray(picture) * gain + rng.normal(0, 3, (*shadow.shape, 1))
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8))


def points(outline: np.ndarray) -> list[float]:
    """A complex outline as the flat list of x and y that Pillow draws."""
    return outline.astype(np.complex128).view(np.float64).tolist()


def ink(colour: np.ndarray) -> tuple[int, ...]:
    """A float colour as Pillow's integers, capped at 255."""
    return tuple(min(255, int(value)) for value in colour)
