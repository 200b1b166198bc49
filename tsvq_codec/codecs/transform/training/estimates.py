"""Fits the weights by which a histogram of coefficients gives bits and squared error."""

from collections.abc import Sequence

import numpy as np

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.estimate_kernel import BINS
from tsvq_codec.codecs.transform.training.observation import Observation
from tsvq_codec.vectors.wiener import fit_weights

_SQUARES = 2.0 ** (np.arange(BINS) - 63.5)  # in the middle of each bin
_KNOTS = (58, 60, 62, 63, 64, 65, 66, 68, 71, 75)


def plain_estimates() -> Floats:
    """Before any training: (bits, error) x kinds x bins."""
    bits = 0.65 * np.log2(1 + (_SQUARES / 1.2) ** 1.5) / 1.5
    errors = _SQUARES / (1 + (_SQUARES / 0.33) ** 2) ** 0.5
    return np.array([[bits / 2, bits / 2, bits], [errors / 2, errors / 2, errors]], np.float32)


def fit_estimates(seen: Sequence[Observation]) -> Floats:
    """A smooth correction to the plain weights, for the least relative error in most pieces."""
    estimates = plain_estimates()
    if not seen:
        return estimates
    histograms = np.array([each.histogram for each in seen])
    tents = np.array([np.interp(np.arange(BINS), _KNOTS, row) for row in np.eye(len(_KNOTS))])
    for weights, totals in zip(estimates, np.array([each.totals for each in seen]).T, strict=True):
        shapes = tents * weights[2]
        prior = 0.04 * np.eye(len(weights) * len(shapes))
        features = (histograms @ shapes.T).reshape(len(seen), -1) / totals[:, None]
        misses = 1 - (histograms * weights).sum(axis=(1, 2)) / totals
        importance = np.ones(len(seen) + len(prior))
        for _ in range(5):
            targets = np.append(misses, np.zeros(len(prior)))
            fitted = fit_weights(np.vstack([features, prior]), targets, importance, 1e-9)
            importance[: len(seen)] = 1 / np.hypot(1, (features @ fitted - misses) / 0.02)
        weights += fitted.reshape(len(weights), -1) @ shapes
    return estimates
