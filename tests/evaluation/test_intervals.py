"""Coverage in seeded simulations with a known truth. Groups differ in size and in difficulty."""

import numpy as np
import pytest
from scipy.special import expit

from lightning_plants.core.identity import ImageId
from lightning_plants.core.task import task_named
from lightning_plants.evaluation.intervals import differences, intervals
from lightning_plants.evaluation.matches import Matches
from lightning_plants.evaluation.scores import tallies
from lightning_plants.evaluation.stats import PerImageStats

TRIALS = 1000
SCORES = {**task_named("classify").scores, **task_named("detect").scores}


def world(rng, groups):
    """Each image's group, how easy it is, and its number of objects."""
    group = np.repeat(np.arange(groups), rng.integers(2, 13, groups))
    ease = rng.normal(0, 0.7, groups)[group] + rng.normal(0, 0.4, len(group))
    return group, ease, rng.poisson(4 * np.exp(rng.normal(0, 0.3, groups))[group])


def model(rng, group, ease, objects, skill=0.0):
    """A classifier's and a detector's results. Models of one skill are equal, but not the same."""
    ease, images = ease + skill + rng.normal(0, 0.3, group[-1] + 1)[group], np.arange(len(group))
    right = rng.random(len(group)) < expit(1.4 + ease)

    holder = np.repeat(images, objects)
    seen = holder[rng.random(len(holder)) < expit(2 + ease[holder])]
    iou = 0.4 + 0.6 * expit(rng.normal(0.3 + 0.5 * ease[seen]))
    false = np.repeat(images, rng.poisson(2 * np.exp(-0.5 * ease)))
    found = np.r_[seen, false]
    scores = expit(np.r_[rng.normal(1 + ease[seen] / 2), rng.normal(-1, 1, len(false))])
    hits = np.r_[(1 << ((iou - 0.45) // 0.05).clip(0).astype(int)) - 1, 0 * false]
    counted = np.bincount(found[scores > 0.5], minlength=len(group))
    return PerImageStats(
        [ImageId(str(image), 0) for image in images],
        [0] * len(images),
        list(map(str, group)),
        1,
        {"acc1": right.astype(float), "count_mae": abs(counted - objects).astype(float)},
        tallies=tallies(holder, 0, num_gt=1),
        ranked={"": Matches(found, 0 * found, scores, hits, 0 * found, found).ranked()},
    )


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    everything = model(rng, *world(rng, 40_000))
    scores = everything.replicates(np.zeros(len(everything.images), int), 1)
    return {name: scores[name][0] for name in ("acc1", "map", "map50", "count_mae")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("groups", "least", "most"), [(8, 0.9, 1), (30, 0.92, 0.98), (100, 0.92, 0.98)]
)
def test_coverage_and_false_alarms(truth, groups, least, most):
    rng, covered, alarms = np.random.default_rng(groups), [], []
    for _ in range(TRIALS):
        images = world(rng, groups)
        first, second = model(rng, *images), model(rng, *images)
        found, gaps = intervals([first], SCORES), differences([first], [second])
        covered.append([found[name][0] <= truth[name] <= found[name][1] for name in truth])
        alarms.append([gaps[name].is_clear for name in truth])
    covered, alarms = np.mean(covered, 0), np.mean(alarms, 0)
    print(groups, "groups:", list(truth), "covered", covered, "called different", alarms)
    assert least <= covered.min() and covered.max() <= most and alarms.max() <= 0.08


def test_too_few_groups_give_none_and_a_perfect_score_is_not_certain():
    def perfect(groups):
        keys = list(map(str, range(5 * groups)))
        values = {"acc1": np.ones(len(keys)), "count_mae": np.zeros(len(keys))}
        return PerImageStats(
            [ImageId(key, 0) for key in keys], [0] * len(keys), keys[:groups] * 5, 0, values
        )

    assert intervals([perfect(7)], SCORES) == {}
    assert not differences([perfect(7)], [perfect(7)])["acc1"].interval
    few, many = intervals([perfect(8)], SCORES), intervals([perfect(300)], SCORES)
    assert few["acc1"][0] < many["acc1"][0] < 0.99 and many["acc1"][1] == 1
    assert few["count_mae"][1] > many["count_mae"][1] > many["count_mae"][0] == 0
    assert not differences([perfect(30)], [perfect(30)])["acc1"].is_clear


def test_a_real_gap_is_found_and_the_seeds_spread_widens_it():
    rng = np.random.default_rng(0)
    images = world(rng, 60)
    weak, strong, weaker = (model(rng, *images, skill) for skill in (0, 1, -1))
    gap = differences([strong], [weak])["map"]
    assert gap.is_clear and gap.value > 0 and (gap.images, gap.groups) == (len(weak.images), 60)
    assert not differences([strong, weak], [weak, weaker])["map"].is_clear
