"""Light heads on frozen maps: one that finds objects, and one that names whole photos."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from lightning_plants.app.learning.features import STRIDE, FrozenMaps, grid_of
from lightning_plants.app.learning.messages import Example
from lightning_plants.app.learning.mirroring import CELLS_TO_FIT, mirror_matrix
from lightning_plants.core.boxes import centres, sizes
from lightning_plants.core.images import Size
from lightning_plants.core.losses import divided
from lightning_plants.core.points import are_points, centres_of, spacing
from lightning_plants.core.samples import evenly
from lightning_plants.core.structures import Features, FeatureSpec, Targets
from lightning_plants.heads.agnostic import AgnosticHead
from lightning_plants.heads.pca import PcaNeck
from lightning_plants.inference.frames import Frame

LOWEST = 0.05

_SIDES = 256, 384, 512, 640, 960, 1280
_OBJECT_SIDE = 32  # px, that four in five objects should have
_POINT_BOX = 0.8  # of the points' spacing
_LEAST_WINDOW, _MOST_WINDOW = 12, 24  # cells; between them, three of the larger objects
_BATCH, _ON_AN_OBJECT = 4, 0.7  # windows, and the share that is sure to show one
_COMPONENTS, _PCA_CELLS, _LR = 256, 6000, 6e-3
_GROWTH = 5
_FEWEST_STEPS, _STEPS_A_PHOTO, _MOST_STEPS = 400, 30, 1000


class Namer:
    """Logistic regression on each photo's mean features."""

    side, finds_points, outgrown_at = _SIDES[0], False, 0

    def __init__(self, maps: FrozenMaps, examples: Sequence[Example], _: Any) -> None:
        # Slow to import, and of no use to the finder.
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        self._maps, self._examples = maps, examples
        self.names = sorted({example.names[0] for example in examples})
        self._fit = make_pipeline(
            StandardScaler(), LogisticRegression(alpha=10, class_weight="balanced")
        )

    def _pooled(self, frame: Frame, size: Size) -> np.ndarray:
        return self._maps(frame, size, self.side).mean((1, 2)).cpu().numpy()

    def learn(self) -> Iterator[None]:
        """Train, and yield often, so that photos can be answered meanwhile."""
        rows = []
        for example in self._examples:
            rows.append(self._pooled(example.frame, example.size))
            yield
        self._fit.fit(rows, [example.names[0] for example in self._examples])

    def propose(self, frame: Frame, size: Size) -> dict[str, Any]:
        probs = self._fit.predict_proba([self._pooled(frame, size)])[0].tolist()
        classes = sorted(zip(self.names, probs, strict=True), key=lambda pair: -pair[1])
        return {"objects": [], "classes": classes[:5], "unknown": False}


class Finder:
    """The head of `detect`'s design for large objects, on windows of the maps.

    Photos are enlarged until the objects span a few cells. It goes on from the `earlier` finder,
    unless the classes or the size have changed, or that one's neck was fitted to far fewer photos.
    """

    def __init__(self, maps: FrozenMaps, examples: Sequence[Example], earlier: Any) -> None:
        self._maps, self._examples = maps, examples
        self.names = sorted({name for example in examples for name in example.names})
        self.finds_points = bool(
            are_points(np.concatenate([x.boxes for x in examples])).mean() > 0.5
        )
        self._point_side = _POINT_BOX * spacing(examples)  # type: ignore[arg-type]
        shares = [
            np.sqrt(np.diff(self.boxes(x).reshape(-1, 2, 2), axis=1).prod((1, 2))) / max(x.size)
            for x in examples
        ]
        small, large = np.percentile(np.concatenate(shares), (20, 90))
        wanted = next((own for own in _SIDES if small * own >= _OBJECT_SIDE), _SIDES[-1])
        is_fit = earlier and 0.7 * wanted <= earlier.side <= 1.6 * wanted  # and its maps are cached
        self.side: int = earlier.side if is_fit else wanted
        window = np.clip(round(3 * large * self.side / STRIDE), _LEAST_WINDOW, _MOST_WINDOW)
        self._window = min(int(window), self.side // STRIDE)
        self._goes_on = (
            is_fit and earlier.names == self.names and len(examples) < earlier.outgrown_at
        )
        self.outgrown_at: int = earlier.outgrown_at if self._goes_on else _GROWTH * len(examples)
        self._neck = PcaNeck([FeatureSpec(maps.channels, STRIDE)], _COMPONENTS)
        options: Any = {"width": 64, "depth": 3, "dropout": 0.5, "nms_iou": 0.4}
        self._head = AgnosticHead(self._neck.feature_specs, len(self.names), **options)
        self._known: dict[Frame, Tensor] = {}  # the narrowed maps of its examples
        if self._goes_on:
            self._neck, self._known, self._mirror = earlier._neck, earlier._known, earlier._mirror
            self._head.load_state_dict(earlier._head.state_dict())

    def boxes(self, example: Example) -> np.ndarray:
        """An example's boxes, with its points grown into boxes."""
        points, half = centres_of(example.boxes), self._point_side / 2
        grown = np.c_[points - half, points + half]
        return np.where(are_points(example.boxes)[:, None], grown, example.boxes)

    def _scale(self, size: Size) -> np.ndarray:
        return np.tile(np.multiply(grid_of(size, self.side), STRIDE) / size, 2)

    def _narrowed(self, frame: Frame, size: Size, mirrored: bool = False) -> Tensor:
        return self._neck([self._maps(frame, size, self.side, mirrored)[None]])[0][0]

    def _fit_neck(self) -> Iterator[None]:
        cells, chosen = [], evenly(self._examples, 24)
        for example in chosen:
            own = self._maps(example.frame, example.size, self.side).flatten(1).T
            cells.append(own[torch.randperm(len(own))[: _PCA_CELLS // len(chosen)]].cpu())
            yield
        self._neck.fit_to_cells([torch.cat(cells)])
        self._neck.to(self._maps.device)

    def _fit_mirror(self) -> Iterator[None]:
        flipped, mirrored = [], []
        for frame, size, *_ in self._examples:
            flipped.append(self._narrowed(frame, size).flip(2).flatten(1).T)
            mirrored.append(self._narrowed(frame, size, mirrored=True).flatten(1).T)
            yield
            if sum(map(len, flipped)) >= CELLS_TO_FIT:
                break
        self._mirror = mirror_matrix(torch.cat(flipped), torch.cat(mirrored))

    def learn(self) -> Iterator[None]:
        """Train, and yield often, so that photos can be answered meanwhile."""
        if not self._goes_on:
            yield from self._fit_neck()
            yield from self._fit_mirror()
        device, known, self._known, photos = self._maps.device, self._known, {}, []
        head = self._head.to(device).to(memory_format=torch.channels_last)
        for example in self._examples:
            frame = example.frame
            self._known[frame] = (
                known[frame] if frame in known else self._narrowed(frame, example.size)
            )
            boxes = torch.tensor(self.boxes(example) * self._scale(example.size)).float()
            labels = torch.tensor([self.names.index(name) for name in example.names]).long()
            photos.append((self._known[frame], boxes, labels))
            yield
        steps = min(_MOST_STEPS, _FEWEST_STEPS + _STEPS_A_PHOTO * len(photos) * (not self._goes_on))
        optimizer = torch.optim.AdamW(head.parameters(), _LR, weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LR, steps, pct_start=0.1)
        window, mirror = self._window, self._mirror
        for _ in range(steps):
            maps, *objects = zip(
                *(_cut(*random.choice(photos), window, mirror) for _ in range(_BATCH)), strict=True
            )
            batch = torch.stack(maps).contiguous(memory_format=torch.channels_last)
            targets = Targets(
                *(pad_sequence(list(x), batch_first=True).to(device) for x in objects)
            )
            losses = head.loss(Features((batch,), batch, (window * STRIDE,) * 2), targets)
            optimizer.zero_grad()
            torch.stack(list(divided(losses).values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(head.parameters(), 10)
            optimizer.step()
            schedule.step()
            yield
        head.eval()

    @torch.no_grad()
    def propose(self, frame: Frame, size: Size) -> dict[str, Any]:
        maps = self._narrowed(frame, size)[None]
        features = Features((maps,), maps, (maps.shape[2] * STRIDE, maps.shape[3] * STRIDE))
        found = self._head.predict(features, LOWEST)[0].to("cpu")
        boxes, objects = found.boxes.numpy() / self._scale(size), dict[Any, Any]()
        boxes = boxes if self.finds_points else boxes.clip(0, size * 2)
        for box, score, label in zip(
            boxes.round(2).tolist(), found.scores.tolist(), found.labels, strict=True
        ):
            shape = {"name": self.names[label], "box": box, "outlines": [], "score": score}
            objects.setdefault(tuple(box), shape | {"point": self.finds_points})  # its best name
        return {"objects": list(objects.values()), "classes": [], "unknown": False}


def _cut(
    maps: Tensor, boxes: Tensor, labels: Tensor, window: int, mirror: Tensor
) -> tuple[Tensor, ...]:
    """A random window of a map, perhaps mirrored; its boxes, their labels, and which are real."""
    lengths = maps.shape[2], maps.shape[1]
    if len(boxes) and random.random() < _ON_AN_OBJECT:
        centre = (centres(random.choice(boxes)) / STRIDE).int().tolist()
        starts = [place - random.randint(2, window - 3) for place in centre]
    else:
        starts = [
            random.randint(-window // 4, n - window + window // 4) if n > window else 0
            for n in lengths
        ]
    x, y = (max(0, min(start, n - window)) for start, n in zip(starts, lengths, strict=True))
    maps, side = maps[:, y : y + window, x : x + window], window * STRIDE
    maps = F.pad(maps, (0, window - maps.shape[2], 0, window - maps.shape[1]))
    inside = (boxes - torch.tensor([x, y, x, y]) * STRIDE).clamp(0, side)
    if random.random() < 0.5:
        maps = torch.einsum("chw,cd->dhw", maps.flip(2), mirror)
        inside[:, [0, 2]] = side - inside[:, [2, 0]]
    is_seen = sizes(inside).prod(1) > 0.4 * sizes(boxes).prod(1).clamp(max=side**2)
    real = torch.ones(int(is_seen.sum()), dtype=torch.bool)
    return (
        maps,
        F.pad(inside[is_seen], (0, 0, 0, 1)),
        F.pad(labels[is_seen], (0, 1)),
        F.pad(real, (0, 1)),
    )
