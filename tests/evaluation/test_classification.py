import numpy as np
import pytest
from sklearn import metrics

from lightning_plants.tasks.classify.metric import score_classes


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learns(seed):
    rng, names = np.random.default_rng(seed), list("abcdefgh")
    truth = rng.choice(7, 60, p=np.arange(1, 8) / 28)  # never h, and perhaps never a
    probs = rng.random((60, 8)) + 0.4 * np.eye(8)[truth]
    ranked, present = np.argsort(-probs)[:, :5], np.unique(truth)
    scores = score_classes(truth, ranked, names)

    tops = {
        f"acc{k}": metrics.top_k_accuracy_score(truth, probs, k=k, labels=range(8))
        for k in (1, 3, 5)
    }
    by_class = metrics.precision_recall_fscore_support(
        truth, ranked[:, 0], labels=present, zero_division=0, average=None
    )
    by_class = dict(zip(("precision", "recall", "f1"), by_class, strict=False))
    assert scores.overall == pytest.approx(tops | {k: v.mean() for k, v in by_class.items()})
    assert list(scores.per_class) == [names[label] for label in present]
    for name, expected in by_class.items():
        assert [own[name] for own in scores.per_class.values()] == pytest.approx(expected)
