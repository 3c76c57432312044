"""The interval of each predicted number, fitted on validation and saved with the model."""

import math

import numpy as np

COVERAGE = 0.9


def fit_interval(gt_values: np.ndarray, pred_values: np.ndarray) -> dict[str, float]:
    """Fit the interval of a new photo's number, by split conformal prediction on these photos.

    Errors often grow with the value, so the margin is a line in the prediction, scaled until it
    covers enough of them. Under 9 photos cannot support 90%, and give none.
    """
    errors, rank = abs(pred_values - gt_values), math.ceil((len(gt_values) + 1) * COVERAGE)
    if rank > len(errors):
        return {}
    typical, start = float(errors.mean()) + 1e-12, float(pred_values.min())
    offsets = pred_values - start
    slope = float(np.cov(offsets, errors, bias=True)[0, 1] / (offsets.var() + 1e-24))
    # The line passes through the mean error, and starts at a quarter of it or more.
    slope = min(max(slope, 0.0), 0.75 * typical / (float(offsets.mean()) + 1e-12))
    base = typical - slope * float(offsets.mean())
    scale = float(np.sort(errors / (base + slope * offsets))[rank - 1])
    interval = {"margin": scale * base, "margin_slope": scale * slope, "margin_start": start}
    return interval | ({"lowest": 0.0} if min(gt_values.min(), start) >= 0 else {})


def interval_of(value: float, calibration: dict[str, float]) -> tuple[float, float] | None:
    """The interval that `fit_interval` gives this prediction, if it fitted one."""
    if "margin" not in calibration:
        return None
    above_start = max(0.0, value - calibration["margin_start"])
    margin = calibration["margin"] + calibration["margin_slope"] * above_start
    return min(value, max(value - margin, calibration.get("lowest", -math.inf))), value + margin
