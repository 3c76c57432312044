import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import lightning_plants as lp
from lightning_plants.heads.linear import LinearHead
from lightning_plants.training.probe import _PENALTY, solve_head


def test_the_solver_equals_scikit_learns(monkeypatch):
    monkeypatch.setattr("lightning_plants.training.probe._CHUNK", 64)
    labels = torch.randint(4, (200,))
    pooled = (torch.randn(200, 12) + torch.randn(4, 12)[labels] / 2) * torch.rand(12).add(
        0.5
    ) * 30 + 7
    weights = torch.rand(200) + 0.5
    head = LinearHead([lp.FeatureSpec(12, 1)], 4)
    head.fit_to_features(pooled)
    solve_head(head, pooled, labels, weights)
    scaled = ((pooled - pooled.mean(0)) / pooled.std(0, correction=0)).numpy()
    oracle = LogisticRegression(alpha=2 * _PENALTY, tol=1e-8).fit(
        scaled, labels.numpy(), weights.numpy()
    )
    ours = torch.stack(head.predict(lp.Features((), pooled, (0, 0)))).detach()
    np.testing.assert_allclose(ours, oracle.predict_proba(scaled), atol=2e-3)
