"""Instance and semantic masks on the canvas, drawn once and kept while there is room."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.samples import IGNORE, Sample
from lightning_plants.core.system.threads import map_ahead
from lightning_plants.datamodules.shapes import instance_map, semantic_map

_MOST_BYTES = 2 << 30  # of masks in memory; those that come later are drawn at each use


class TruthMaps:
    """Gives samples' (B, S, S) ground-truth masks, each where its photo lies on the canvas."""

    def __init__(
        self, samples: Sequence[Sample], preprocessing: Preprocessing, instances: bool
    ) -> None:
        self._tiles_of: dict[Sample, list[Sample]] = defaultdict(list)
        for sample in samples:
            if sample.photo and sample.mask:
                self._tiles_of[sample.photo].append(sample)
        self.preprocessing, self.instances = preprocessing, instances
        self._kept: dict[Sample, np.ndarray] = {}
        self._bytes = 0

    def __call__(self, samples: Sequence[Sample]) -> np.ndarray:
        missing = list(dict.fromkeys(sample for sample in samples if sample not in self._kept))
        if self._bytes < _MOST_BYTES:  # a mask file is opened once for all its tiles
            related = (self._tiles_of.get(s.photo or s, [s]) for s in missing)
            missing = list(dict.fromkeys(chain.from_iterable(related)))
        drawn = dict(zip(missing, map_ahead(self._draw, missing), strict=True))
        if self._bytes < _MOST_BYTES:
            self._kept |= drawn
            self._bytes += sum(mask.nbytes for mask in drawn.values())
        masks = [drawn[s] if s in drawn else self._kept[s] for s in samples]
        return np.stack(masks, dtype=np.int64 if self.instances else np.uint8)

    def _draw(self, sample: Sample) -> np.ndarray:
        draw, fill = (instance_map, 0) if self.instances else (semantic_map, IGNORE)
        mask = draw(sample, self.preprocessing.fitted(sample.size))
        padding = [(0, self.preprocessing.image_size - length) for length in mask.shape]
        return np.pad(mask.astype(np.min_scalar_type(mask.max())), padding, constant_values=fill)
