"""The fixed position tables of the masked autoencoder's encoder and decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

TABLE_SIDE = 14  # that of a 224 px image in 16 px patches


def sincos_positions(width: int, side: int = TABLE_SIDE) -> Tensor:
    """(1, 1 + side², width) fixed positions, with a row of zeros for the class token."""
    frequencies = 10000 ** -(torch.arange(width // 4) / (width // 4))
    rows, columns = torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij")
    x, y = (axis.reshape(-1, 1) * frequencies for axis in (columns, rows))
    return F.pad(torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], 1), (0, 0, 1, 0))[None]


def patch_positions(table: Tensor, grid: Sequence[int]) -> Tensor:
    """(rows * columns, width): a table's patch positions, stretched to another grid."""
    square = table[:, 1:].unflatten(1, (TABLE_SIDE, TABLE_SIDE)).permute(0, 3, 1, 2)
    if tuple(grid) != square.shape[2:]:
        square = F.interpolate(square, tuple(grid), mode="bicubic")
    return square[0].flatten(1).T
