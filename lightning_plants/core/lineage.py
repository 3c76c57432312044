"""What a model keeps of the images that trained it and its ancestors. It needs no torch.

An image is known by a hash of its file, and a resized or recompressed copy by a hash of its look.
No picture can be rebuilt from either.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_plants.core.samples import Sample

LOOK_BYTES = 32
_DIGEST_BYTES = 8
_MOST_LOOKS = 100_000  # beyond which a model file would grow by more than 4 MB
_DIFFERING_BITS = 12  # at most, between copies; different leaves on one sheet differ in over 25
_BLOCK = 512


@dataclass(frozen=True)
class Lineage:
    """The hashes of the training images' files, and of their looks, each joined."""

    digests: bytes = b""
    looks: bytes = b""

    def __bool__(self) -> bool:
        return bool(self.digests)

    def extended(self, samples: Sequence[Sample]) -> Lineage:
        """This lineage with more images, which must have been checked."""
        digests = {*_rows(self.digests, _DIGEST_BYTES), *map(_digest, samples)}
        looks = {
            *_rows(self.looks, LOOK_BYTES),
            *(sample.look for sample in samples if sample.look),
        }
        return Lineage(b"".join(sorted(digests)), b"".join(sorted(looks)[:_MOST_LOOKS]))

    def holds(self, samples: Sequence[Sample]) -> list[bool]:
        """Whether each checked image, or a copy of it, is one of these."""
        digests = set(_rows(self.digests, _DIGEST_BYTES))
        is_known = [_digest(sample) in digests for sample in samples]
        places = [i for i, sample in enumerate(samples) if sample.look and not is_known[i]]
        known = _signs(self.looks)
        for start in range(0, len(places) if self.looks else 0, _BLOCK):
            block = places[start : start + _BLOCK]
            agreement = _signs(b"".join(samples[i].look or b"" for i in block)) @ known.T
            for place, best in zip(block, agreement.max(1).tolist(), strict=True):
                is_known[place] = best >= 8 * LOOK_BYTES - 2 * _DIFFERING_BITS
        return is_known

    def as_json(self) -> dict[str, str]:
        return {name: base64.b64encode(value).decode() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, content: dict[str, str]) -> Lineage:
        return cls(**{name: base64.b64decode(text) for name, text in content.items()})


def _digest(sample: Sample) -> bytes:
    return bytes.fromhex(sample.digest or "")[:_DIGEST_BYTES]


def _rows(joined: bytes, length: int) -> list[bytes]:
    return [joined[start : start + length] for start in range(0, len(joined), length)]


def _signs(looks: bytes) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(looks, np.uint8)).reshape(-1, 8 * LOOK_BYTES)
    return bits.astype(np.float32) * 2 - 1
