"""Fits the weights by which a histogram of coefficients gives bits and squared error."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.encode.estimate import Reals
from tsvq_codec.codecs.transform.encode.estimate_kernel import BINS
from tsvq_codec.codecs.transform.train.observation import Observation
from tsvq_codec.vectors.wiener import fit_weights

_SQUARES = 2.0 ** (np.arange(BINS) - 63.5)  # in the middle of each bin
_KNOTS = (58, 60, 62, 63, 64, 65, 66, 68, 71, 75)


def plain_estimates() -> Floats:
    """Before any training: (bits, error) x kinds x bins."""
    bits = 0.65 * np.log2(1 + (_SQUARES / 1.2) ** 1.5) / 1.5
    errors = _SQUARES / (1 + (_SQUARES / 0.33) ** 2) ** 0.5
    return np.array([[bits / 2, bits / 2, bits], [errors / 2, errors / 2, errors]], np.float32)


def fit_estimates(seen: Sequence[Observation]) -> Floats:
    """Smooth corrections to the plain weights.

    Bits are fitted from several diagonals on, since the throttle needs what is still to come.
    """
    bits, errors = plain_estimates()
    if seen:
        cuts = np.arange(5) * (len(seen[0].bits) + 1) // 8
        counts = np.array([_onwards(each.histograms)[cuts] for each in seen])
        totals = np.array([_onwards(each.bits)[cuts] for each in seen])
        scales = 0.7 * totals + 0.3 * totals[:, :1] + 20
        bits = _fit(bits, counts.reshape(-1, *bits.shape), totals.ravel(), scales.ravel())
        squared = np.array([each.squared_error for each in seen])
        errors = _fit(errors, counts[:, 0], squared, squared)
    return np.array([bits, errors], np.float32)


def _onwards(values: NDArray[Any]) -> Reals:
    return np.cumsum(values[::-1], axis=0, dtype=np.float64)[::-1]


def _fit(plain: Floats, counts: Reals, totals: Reals, scales: Reals) -> Reals:
    """Fit the errors relative to `scales`, by reweighted least squares that discounts outliers."""
    tents = np.array([np.interp(np.arange(BINS), _KNOTS, row) for row in np.eye(len(_KNOTS))])
    shapes = tents * plain[2]
    prior = 0.04 * np.eye(len(plain) * len(shapes))
    features = (counts @ shapes.T).reshape(len(totals), -1) / scales[:, None]
    misses = (totals - (counts * plain).sum(axis=(1, 2))) / scales
    importance = np.ones(len(totals) + len(prior))
    for _ in range(5):
        targets = np.append(misses, np.zeros(len(prior)))
        fitted = fit_weights(np.vstack([features, prior]), targets, importance, 1e-9)
        importance[: len(totals)] = 1 / np.hypot(1, (features @ fitted - misses) / 0.02)
    return np.asarray(plain + fitted.reshape(len(plain), -1) @ shapes)
