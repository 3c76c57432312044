"""How far a model's totals are from the labels', as fitted on held-out images.

A total's error has three parts: the model's bias, which is known only so well; each image's own
error; and the error that the images of one group share, as those of one tree do.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

LEAST_GROUPS = 3
_GROWTHS = (0.0, 0.5, 1.0)


def t_quantile(degrees: float) -> float:
    """Student's factor for a 95% interval."""
    from scipy.special import stdtrit  # which most jobs of `predict` never need

    return float(stdtrit(degrees, 0.975))


class ErrorModel(NamedTuple):
    """The error of one quantity that adds up over images, such as a count or an area."""

    ratio: float  # of the labelled total to the predicted one
    ratio_variance: float
    variance: float  # of an image's error, over the square of its `spread`
    floor: float
    growth: float
    correlation: float  # between the errors of one group's images
    group_size: float  # in images, among the held-out ones
    degrees: float  # of freedom

    def spread(self, predicted: float) -> float:
        """What the error of an image with this prediction is proportional to."""
        return (max(predicted, 0) + self.floor) ** self.growth

    def margin(
        self, total: float, spreads: float, squares: float, images: int, group_size: float
    ) -> float:
        """Half the 95% interval about `ratio * total`.

        Args:
            total: The sum of the images' predictions.
            spreads: The sum of their `spread`s.
            squares: The sum of those squared.
            images: How many there are.
            group_size: The images in the group of an average one among them.
        """
        together = (min(group_size, images) - 1) / max(1, images - 1)
        shared = self.correlation * together * (spreads**2 - squares)
        variance = total**2 * self.ratio_variance + self.variance * (squares + shared)
        return t_quantile(self.degrees) * math.sqrt(max(0, variance))

    @classmethod
    def fitted(
        cls,
        predicted: np.ndarray,
        labelled: np.ndarray,
        groups: Sequence[Hashable],
        step: float = 0,
    ) -> ErrorModel | None:
        """Fit on each image's pair of values. None where they cannot tell.

        `step` is the least error that there can be, such as one object. A few images without any
        error are thus not taken for proof that there never is one.
        """
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        group_of = np.array([numbers[group] for group in groups], int)
        totals = np.bincount(group_of, predicted)
        if np.count_nonzero(totals) < LEAST_GROUPS:
            return None
        ratio, floor = labelled.sum() / totals.sum(), predicted.mean() / 4
        shares = totals / totals.sum()
        # A group pulls the ratio towards itself, which hides this much of its error.
        errors = (labelled - ratio * predicted) / np.sqrt(1 - shares[group_of])
        unseen = step**2 / len(errors)
        ratio_variance = ((np.bincount(group_of, errors) ** 2).sum() + step**2) / totals.sum() ** 2

        def fit_at(growth: float) -> tuple[float, float, float, np.ndarray]:
            spreads = (predicted + floor) ** growth
            variance = ((errors**2 + unseen) / spreads**2).mean() + 1e-30
            return (
                math.log(variance) + 2 * np.log(spreads).mean(),
                growth,
                variance,
                errors / spreads,
            )

        _, growth, variance, scaled = min(map(fit_at, _GROWTHS), key=lambda fit: fit[0])
        sizes = np.bincount(group_of)
        products = (np.bincount(group_of, scaled) ** 2).sum() - (scaled**2).sum()
        correlation = np.clip(products / max(1, (sizes * (sizes - 1)).sum()) / variance, 0, 1)
        group_size, degrees = (sizes**2).sum() / sizes.sum(), max(1, 1 / (shares**2).sum() - 1)
        fields = ratio, ratio_variance, variance, floor, growth, correlation, group_size, degrees
        return cls(*map(float, fields))
