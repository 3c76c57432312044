"""How well predicted numbers agree with labelled ones: bias, its limits, and concordance."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lightning_plants.measuring.held_out import compared
from lightning_plants.measuring.tally import Quantity
from lightning_plants.measuring.traits import TRAITS
from lightning_plants.reports import plots
from lightning_plants.reports.blocks import Block, Plot, Table, Text
from lightning_plants.reports.subject import Subject

_PLOTTED = ("area", "length", "width")
_MOST_DOTS = 1500


class Agreement(NamedTuple):
    bias: float  # predicted less true
    limits: tuple[float, float]  # Bland and Altman's
    concordance: float | None  # Lin's

    @classmethod
    def of(cls, gt_values: np.ndarray, pred_values: np.ndarray) -> Agreement:
        errors = pred_values - gt_values
        bias, spread = float(errors.mean()), 1.96 * float(errors.std(ddof=min(1, len(errors) - 1)))
        by_chance = float(gt_values.var() + pred_values.var() + bias**2)
        concordance = 1 - float((errors**2).mean()) / by_chance if by_chance else None
        return cls(bias, (bias - spread, bias + spread), concordance)


def draw_agreement(
    axes: Sequence[Any], gt_values: np.ndarray, pred_values: np.ndarray, name: str
) -> None:
    """Predictions against labels, and Bland and Altman's plot of their differences, on two axes."""
    (scatter, differences), (bias, limits, _) = axes, Agreement.of(gt_values, pred_values)
    gt, pred = (x[:: 1 + len(x) // _MOST_DOTS] for x in (gt_values, pred_values))
    dots = {"s": 22 if len(gt) < 200 else 8, "alpha": 0.6, "linewidths": 0}
    scatter.axline((gt[0], gt[0]), slope=1, color="0.6", linewidth=1)
    scatter.scatter(gt, pred, **dots)
    scatter.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
    scatter.set_aspect("equal", "datalim")
    scatter.locator_params(nbins=5)
    differences.scatter((gt + pred) / 2, pred - gt, **dots)
    for level, style in ((bias, "-"), (limits[0], "--"), (limits[1], "--")):
        differences.axhline(level, color="0.6", linewidth=1, linestyle=style)
    differences.set(xlabel="mean of true and predicted", ylabel="predicted less true")


def _row(name: str, gt_values: np.ndarray, pred_values: np.ndarray) -> tuple[Any, ...]:
    (bias, *rest), mean = Agreement.of(gt_values, pred_values), float(gt_values.mean())
    relative = 100 * bias / mean if mean and not name.startswith("lab_") else None
    return name, len(gt_values), mean, bias, relative, *rest


def measurements(subject: Subject) -> Iterator[Block]:
    """What `measure` gives with the model, beside what it gives with the labels."""
    found, split = compared(subject.scored), subject.split_of(subject.scored)
    titles = "", "n", "true mean", "bias", "bias, %", "limits of agreement", "concordance"
    method = "Bias is predicted less true, the limits are ±1.96 SD, and the concordance is Lin's."
    by_object = {
        Quantity(*trait).column("px"): found.objects[..., place].T
        for place, trait in enumerate(TRAITS.items())
        if len(found.objects)
    }
    what = f"whole {found.within or 'object'} that was found in the {split} images"
    rows = [_row(name, *values) for name, values in by_object.items()]
    yield Table("object_traits", f"Each {what}. {method}", titles, rows)
    by_image = {
        quantity.column("px"): np.array([pair[:2] for pair in pairs]).T
        for (quantity, within), pairs in found.images.items()
        if within == found.within and quantity.class_name is None
    }
    rows = [_row(name, *values) for name, values in by_image.items()]
    caption = f"Each {split} image" + (f", within {found.within}" if found.within else "")
    yield Table("image_traits", f"{caption}, with missed and false objects too.", titles, rows)

    shown = {k: v for k, v in by_image.items() if k.endswith("_percent")}
    shown = dict(list(shown.items())[:3])
    shown |= {k: v for k, v in by_object.items() if k.removesuffix("_px") in _PLOTTED}
    if shown:
        figure, axes = plots.panels(2 * len(shown), 2, 3.2)
        for row, (name, values) in enumerate(shown.items()):
            draw_agreement(axes[2 * row : 2 * row + 2], values[0], values[1], plots.short(name))
        yield Plot("traits", "With the line of equality, the bias and its limits.", figure)
    yield Text(
        "`lightning measure` gives totals and means with 95% intervals that hold the errors seen "
        "on the held-out images. They assume photos like those."
    )
