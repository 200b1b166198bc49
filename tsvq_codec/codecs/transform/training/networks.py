"""Fits the networks that estimate a coefficient's magnitude."""

import math
from itertools import accumulate

import numpy as np

from tsvq_codec.codecs.transform.basis import NETWORK_WEIGHTS, Floats
from tsvq_codec.codecs.transform.context_kernel import SHAPES
from tsvq_codec.codecs.transform.training.descent import Numbers, descend

_UNITS, _FEATURES = SHAPES[2]
_BATCH = 1024
_QUANTUM = 1.8  # about the smallest magnitude above zero, in steps
_LEVEL_OF_ONE = 27.5


def _layers(weights: Numbers) -> list[Numbers]:
    parts = np.split(weights, list(accumulate(map(math.prod, SHAPES[:-1]))))
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


def plain_network() -> Floats:
    """Before any training: the level follows the running averages, here and around."""
    weights = np.zeros(NETWORK_WEIGHTS, np.float32)
    _, biases, hidden, output = _layers(weights)
    hidden[0, 3:5], output[0] = (1, 2), 1
    biases[-1, 0], biases[-1, _UNITS] = 100, _LEVEL_OF_ONE - 107
    return weights


def fit_network(
    features: Floats,
    band_features: Floats,
    magnitudes: Floats,
    steps: int,
    rng: np.random.Generator,
) -> Floats:
    """The weights under which the magnitudes, taken as geometric, are likeliest."""
    centre, band_centre = features.mean(axis=0), band_features.mean(axis=0)
    scale, band_scale = np.float32(0.5), 1 / np.maximum(band_features.std(axis=0), 0.5)
    ones = np.ones((len(features), 1), np.float32)
    table = np.hstack(
        [
            (features - centre) * scale,
            (band_features - band_centre) * band_scale,
            ones,
            magnitudes[:, None] / _QUANTUM,
        ]
    )
    table = table[rng.permutation(len(table))]
    slope = np.zeros(NETWORK_WEIGHTS, np.float32)
    slopes = _layers(slope)
    start = rng.normal(0, 0.2, NETWORK_WEIGHTS).astype(np.float32)
    point = np.empty_like(start)
    first, second, hidden, output = _layers(point)

    def gradient(weights: Numbers) -> Numbers:
        point[:] = weights
        begin = rng.integers(max(len(table) - _BATCH, 1))
        rows = table[begin : begin + _BATCH]
        own, band, counts = rows[:, :_FEATURES], rows[:, _FEATURES:-1], rows[:, -1]
        band_units = np.maximum(band @ first, 0)
        biases = band_units @ second[:-1] + second[-1]
        units = np.maximum(own @ hidden.T + biases[:, :_UNITS], 0)
        mean = np.exp(np.clip(units @ output + biases[:, _UNITS], -20, 20))
        pull = np.maximum((mean - counts) / (1 + mean), -30)
        by_bias = np.zeros_like(biases)
        by_bias[:, :_UNITS], by_bias[:, _UNITS] = pull[:, None] * output * (units > 0), pull
        slopes[0][:] = band.T @ (by_bias @ second[:-1].T * (band_units > 0))
        slopes[1][:-1], slopes[1][-1] = band_units.T @ by_bias, ones[: len(rows), 0] @ by_bias
        slopes[2][:], slopes[3][:] = by_bias[:, :_UNITS].T @ own, pull @ units
        return slope

    point[:] = descend(start, gradient, steps, 0.02)
    # Take the inputs' scaling into the weights, and turn the logarithm of a count into a level.
    first[:-1] *= band_scale[:, None]
    first[-1] -= band_centre @ first[:-1]
    hidden *= scale
    second[-1, :_UNITS] -= hidden @ centre
    output *= 3 / math.log(2)
    second[:, _UNITS] *= 3 / math.log(2)
    second[-1, _UNITS] += 3 * math.log2(_QUANTUM) + _LEVEL_OF_ONE
    second[:, _UNITS + 1 :] = 0
    return point.astype(np.float32)
