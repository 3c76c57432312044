"""Outlines from boxes and clicks, by SAM 2.1 tiny (Ravi et al., 2024; Apache-2.0)."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from lightning_plants.core.errors import UserError, first_line
from lightning_plants.core.preprocessing import Preprocessing
from lightning_plants.core.system.hardware import chosen_device
from lightning_plants.datamodules.shapes import extent

NAME = "facebook/sam2.1-hiera-tiny"

_INPUT = Preprocessing(1024, stretch=True)
_BOXES_ACROSS = 32  # a window is at most so many of its smallest box wide, or else 1,024 px
_AT_ONCE = 8  # prompts
_MARGIN = 0.1  # of a box, by which its outline may pass it

Window = tuple[int, ...]  # xyxy
Embeddings = list[Tensor]
Patch = tuple[np.ndarray, int, int]  # (height, width) bool pixels, their left and their top


class Sam:
    """Loads the published weights, on a GPU if there is one."""

    def __init__(self, device: torch.device | str | None = None) -> None:
        try:
            import transformers
        except ImportError as error:
            raise UserError(
                "Outlines come from SAM 2.1, which needs the sam extra: pip install transformers"
            ) from error
        transformers.logging.set_verbosity_error()  # the weights are also those of a video model
        transformers.logging.disable_progress_bar()
        try:
            model: Any = transformers.Sam2Model.from_pretrained(NAME, use_kernels=False)
        except OSError as error:
            raise UserError(
                f"The weights of {NAME}, for outlines, cannot be had ({first_line(error)}). "
                "Connect and run again, or train the config segment on outlines."
            ) from error
        self.device = chosen_device(device)
        self._model = model.eval().to(self.device)

    @torch.inference_mode()
    def encode(self, crop: Image.Image) -> Embeddings:
        """The slow part, which serves every prompt on this picture."""
        canvas = torch.tensor(_INPUT.letterbox(crop, crop.size), device=self.device)
        return self._model.get_image_embeddings(_INPUT.normalise(canvas[None].permute(0, 3, 1, 2)))

    def outline(self, photo: Image.Image, boxes: np.ndarray) -> list[Patch]:
        """The pixels of the object in each of the (N, 4) boxes."""
        patches: dict[int, Patch] = {}
        for window, places in windows_for(boxes, photo.size):
            own = self.of_boxes(self.encode(photo.crop(window)), window, boxes[places])
            patches |= dict(zip(places, own, strict=True))
        return [patches[place] for place in range(len(boxes))]

    @torch.inference_mode()
    def of_boxes(self, embeddings: Embeddings, window: Window, boxes: np.ndarray) -> list[Patch]:
        """Likewise, in an encoded window of the photo."""
        patches: list[Patch] = []
        for part in np.array_split(boxes, -(-len(boxes) // _AT_ONCE)):
            prompts = self._on_canvas(part, window).view(1, -1, 4)
            output = self._model(
                image_embeddings=embeddings, input_boxes=prompts, multimask_output=False
            )
            patches += map(_patch, output.pred_masks[0].float().cpu(), repeat(window), part)
        return patches

    @torch.inference_mode()
    def of_clicks(
        self,
        embeddings: Embeddings,
        window: Window,
        box: Sequence[float] | None,
        clicks: np.ndarray,
        earlier: Tensor | None = None,
    ) -> tuple[Patch, Tensor]:
        """One object's pixels, and the logits that are `earlier` for its next click.

        The (N, 3) `clicks` are x, y, and 1 on the object or 0 beside it.
        """
        prompts = {"input_masks": earlier}
        if box is not None:
            prompts["input_boxes"] = self._on_canvas(box, window).view(1, 1, 4)
        if len(clicks):
            prompts["input_points"] = self._on_canvas(clicks[:, :2], window)[None, None]
            prompts["input_labels"] = torch.tensor(clicks[None, None, :, 2]).int().to(self.device)
        is_ambiguous = box is None and len(clicks) == 1  # a part, or the whole
        output = self._model(image_embeddings=embeddings, multimask_output=is_ambiguous, **prompts)
        logits = output.pred_masks[0, :, output.iou_scores.argmax()].float()
        cells = np.array(extent((logits[0] > 0).cpu().numpy())).reshape(2, 2) + np.array(
            [[-1], [1]]
        )
        around = window[:2] + cells / logits.shape[1] * np.subtract(window[2:], window[:2])
        return _patch(logits.cpu(), window, around.ravel()), logits[None]

    def _on_canvas(self, points: Any, window: Window) -> Tensor:
        shares = (np.reshape(points, (-1, 2)) - window[:2]) / np.subtract(window[2:], window[:2])
        return torch.tensor(shares * _INPUT.image_size, dtype=torch.float32).to(self.device)


def windows_for(boxes: np.ndarray, size: tuple[int, int]) -> Iterator[tuple[Any, np.ndarray]]:
    """Parts of a photo in which its boxes are large enough to outline, and the boxes of each."""
    sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
    reach, is_left = np.maximum(_INPUT.image_size, _BOXES_ACROSS * sides), np.ones(len(boxes), bool)
    while is_left.any():
        first = min(np.flatnonzero(is_left), key=lambda i: boxes[i, :2].sum())
        span = np.minimum(size, reach[first])
        low = (boxes[first, :2] - sides[first]).clip(0, size - span)
        window = np.r_[np.floor(low), np.minimum(np.ceil(low + span), size)].astype(int)
        inside = (boxes[:, :2] >= window[:2]).all(1) & (boxes[:, 2:] <= window[2:]).all(1)
        chosen = is_left & inside & (1.5 * reach >= span.max())
        chosen[first] = True
        is_left &= ~chosen
        yield tuple(window.tolist()), np.flatnonzero(chosen)


def _patch(logits: Tensor, window: Window, box: np.ndarray) -> Patch:
    """(1, S, S) logits over a window, as the pixels in and just around a box."""
    margin = (box[2:] - box[:2]) * _MARGIN + 1
    low, high = np.maximum(box[:2] - margin, window[:2]), np.minimum(box[2:] + margin, window[2:])
    x, y = (
        (torch.arange(int(a), int(b)) + 0.5 - start) / (end - start) * 2 - 1
        for a, b, start, end in zip(low, high, window[:2], window[2:], strict=True)
    )
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None]
    pixels = F.grid_sample(logits[None], grid, padding_mode="border", align_corners=False)
    return (pixels[0, 0] > 0).numpy(), int(low[0]), int(low[1])
