"""Fits the weights by which a histogram of coefficients gives bits and squared error."""

import numpy as np

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.estimate import Reals
from tsvq_codec.codecs.transform.estimate_kernel import BINS
from tsvq_codec.vectors.wiener import fit_weights

_SQUARES = 2.0 ** (np.arange(BINS) - 63.5)  # in the middle of each bin


def plain_estimates() -> Floats:
    """Before any training. Bits and error x the two histograms x bins; a count is 4 samples."""
    bits = 2.6 * np.log2(1 + (_SQUARES / 1.2) ** 1.5) / 1.5
    errors = 4 * _SQUARES / (1 + (_SQUARES / 0.33) ** 2) ** 0.5
    return np.array([[bits, 0 * bits], [errors, 0 * errors]], np.float32)


def fit_estimates(histograms: Reals, totals: Reals) -> Floats:
    """From pieces' histograms in steps, and their bits and squared errors (pieces x 2).

    The fit is a smooth correction to the plain weights, for the least relative error.
    """
    estimates = plain_estimates().astype(np.float64)
    knots = np.arange(58, 75, 2)
    tents = np.array([np.interp(np.arange(BINS), knots, row) for row in np.eye(len(knots))])
    for kind, weights in enumerate(estimates):
        shapes = tents * np.minimum(weights[0], 8)
        features = (histograms @ shapes.T).reshape(len(totals), -1) / totals[:, kind, None]
        misses = 1 - histograms[:, 0] @ weights[0] / totals[:, kind]
        prior = 0.05 * np.eye(features.shape[1])
        fitted = fit_weights(np.vstack([features, prior]), np.append(misses, np.zeros(len(prior))))
        weights += fitted.reshape(2, -1) @ shapes
    return estimates.astype(np.float32)
