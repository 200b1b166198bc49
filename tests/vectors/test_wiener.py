import numpy as np
import pytest

from tsvq_codec.vectors.wiener import fit_weights


def test_weights_are_recovered_and_unimportant_rows_ignored():
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=(500, 4)), rng.normal(size=(4, 2))
    targets = features @ weights
    targets[:100] = 99
    assert fit_weights(features, targets, np.arange(500) >= 100) == pytest.approx(weights, abs=1e-4)


def test_dependent_features_share_their_weight():
    column = np.arange(10.0)
    assert fit_weights(np.c_[column, column], column) == pytest.approx([0.5, 0.5], abs=1e-4)
    assert not fit_weights(np.zeros((5, 2)), np.ones(5)).any()
