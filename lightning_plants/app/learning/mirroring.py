"""The feature map of a mirrored image, from the image's own map and with no second encoding.

Reversing the columns is not enough, since channels also tell where in a cell an edge lies and which
way it faces. For DINOv2, that leaves two thirds of the true map's variance as error. One linear map
of the channels brings it to a sixth.
"""

import torch
from torch import Tensor

CELLS_TO_FIT = 4096
_RIDGE = 10.0  # cells' worth of weight on leaving the channels as they are


def mirror_matrix(flipped: Tensor, mirrored: Tensor) -> Tensor:
    """The (C, C) matrix for which `flipped @ matrix` is nearest to `mirrored`.

    Both are (..., C) cells with a variance of about 1: of maps whose columns were reversed, and of
    the mirror images' own maps.
    """
    source, target = (cells.flatten(0, -2).cpu().double() for cells in (flipped, mirrored))
    prior = _RIDGE * torch.eye(source.shape[1])
    matrix = torch.linalg.solve(source.T @ source + prior, source.T @ target + prior)
    return matrix.float().to(flipped.device)
