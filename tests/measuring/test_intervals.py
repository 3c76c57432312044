"""The intervals of totals, in simulations of a biased model with a known truth."""

import numpy as np
import pytest

from lightning_plants.measuring.errors import ErrorModel
from lightning_plants.measuring.tally import COUNT, Amount, Quantity, Tally

AREA = Quantity("total_area", 2)


def orchard(rng, trees, photos, between_trees, is_count):
    """Each photo's predicted and true amount, and its tree. The model finds 80%."""
    tree = np.repeat(np.arange(trees), photos)
    true = rng.gamma(4, 4, len(tree)) * rng.lognormal(0, 0.3, trees)[tree]
    rate = 0.8 * rng.lognormal(0, between_trees, trees)[tree]
    if is_count:
        true = rng.poisson(true)
        return rng.binomial(true, rate.clip(max=1)) + rng.poisson(0.7, len(tree)), true, tree
    return true * rate * rng.lognormal(0, 0.1, len(tree)), true, tree


@pytest.mark.parametrize(
    ("held_out", "photos", "between_trees", "new", "quantity"),
    [
        (40, 1, 0, 100, COUNT),
        (40, 1, 0, 1, AREA),
        (12, 5, 0.15, 1, COUNT),
        (12, 5, 0.15, 30, COUNT),
        (6, 8, 0.15, 10, AREA),
    ],
)
def test_intervals_cover_the_true_total(held_out, photos, between_trees, new, quantity):
    rng, covered, trials = np.random.default_rng(0), 0, 600
    for _ in range(trials):
        error = ErrorModel.fitted(
            *orchard(rng, held_out, photos, between_trees, quantity.is_count), quantity.is_count
        )
        predicted, true, _ = orchard(rng, new, photos, between_trees, quantity.is_count)
        tally = Tally({quantity.key(None): error})
        for amount in predicted.tolist():
            tally.add({quantity: Amount(amount)})
        low, high = tally.interval(quantity, None)
        covered += low <= true.sum() <= high
    print(f"coverage {covered / trials:.3f}")
    assert 0.92 <= covered / trials <= 0.98


def test_errors_hold_at_another_scale_and_a_few_exact_images_prove_no_exactness():
    error = ErrorModel.fitted(*orchard(np.random.default_rng(0), 20, 2, 0.1, False))
    bounds = []
    for side in (1, 30):
        tally = Tally({AREA.key(None): error})
        tally.add({AREA: Amount(12 * side**2)}, side)
        bounds.append(np.divide(tally.interval(AREA), side**2))
    assert bounds[0] == pytest.approx(bounds[1])

    exact = np.array([10.0, 12, 9, 11, 8])
    assert ErrorModel.fitted(exact[:2], exact[:2], "ab", 1) is None
    tally = Tally({"count": ErrorModel.fitted(exact, exact, "abcde", 1)})
    for _ in range(100):
        tally.add({COUNT: Amount(10)})
    assert tally.interval(COUNT, None)[0] < 990


def test_without_a_model_a_mean_has_students_interval_and_a_total_none():
    from scipy import stats

    mean, values = Quantity("mean_length", 1, is_mean=True), np.array([4.0, 7, 5, 9, 6])
    tally = Tally(None)
    for part in (values[:2], values[2:]):
        tally.add({mean: Amount.of(part), COUNT: Amount(len(part))})
    assert tally.interval(mean) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert (tally.value(COUNT), tally.interval(COUNT)) == (5, None)
