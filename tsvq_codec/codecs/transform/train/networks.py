"""Fits the networks that estimate a coefficient's magnitude."""

import math
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.adam import Adam, Numbers
from tsvq_codec.codecs.transform.basis import BAND_WEIGHTS, Floats
from tsvq_codec.codecs.transform.network_kernel import BAND_LAYERS, UNIT_LAYER, UNIT_SIGNS

Network = tuple[Floats, NDArray[np.int16]]  # the band's weights, and the coefficient's

_UNITS, _FEATURES = UNIT_LAYER
_SHAPES = (*BAND_LAYERS, UNIT_LAYER)
_WEIGHTS = sum(map(math.prod, _SHAPES))
_LEARNING_RATE = 0.015
_BATCH = 1024
_QUANTUM = 1.8  # about the smallest magnitude above zero, in steps
_LEVELS_A_NEPER = 3 / math.log(2)
_MOST_WEIGHT = 3.99 / _LEVELS_A_NEPER  # that 16 bits hold


def _layers(weights: Numbers) -> list[Numbers]:
    parts = np.split(weights, list(accumulate(map(math.prod, _SHAPES[:-1]))))
    return [part.reshape(shape) for part, shape in zip(parts, _SHAPES, strict=True)]


def _in_levels(weights: Numbers) -> Network:
    """Convert networks that give ln(magnitude / `_QUANTUM`) to the decoder's fixed-point levels."""
    _, second, hidden = _layers(weights)
    second *= 128 * _LEVELS_A_NEPER
    second[-1, :_UNITS] += np.count_nonzero(hidden, axis=1) / 2  # products are rounded down
    second[-1, _UNITS] += 128 * (3 * math.log2(_QUANTUM) + 27.5)
    second[:, _UNITS + 1 :] = 0
    fixed = np.rint(np.clip(hidden, -_MOST_WEIGHT, _MOST_WEIGHT) * 8192 * _LEVELS_A_NEPER)
    return weights[:BAND_WEIGHTS].astype(np.float32), fixed.astype(np.int16)


def plain_network() -> Network:
    """Before any training: the level follows the running averages, here and around."""
    weights = np.zeros(_WEIGHTS, np.float32)
    _, second, hidden = _layers(weights)
    hidden[0, 3:5] = 0.23, 0.46
    second[-1, 0], second[-1, _UNITS] = 1.4, -3.5  # a floor, or a run of zeros would never end
    return _in_levels(weights)


def fit_network(
    features: Floats,
    band_features: Floats,
    magnitudes: Floats,
    steps: int,
    rng: np.random.Generator,
) -> Network:
    """The weights under which the magnitudes, taken as geometric, are likeliest."""
    centre, band_centre = features.mean(axis=0), band_features.mean(axis=0)
    band_scale = 1 / np.maximum(band_features.std(axis=0), 0.5)
    ones, signs = np.ones(len(features), np.float32), np.array(UNIT_SIGNS, np.float32)
    columns = [
        features - centre,
        (band_features - band_centre) * band_scale,
        ones,
        magnitudes / _QUANTUM,
    ]
    table = np.column_stack(columns)[rng.permutation(len(ones))]
    slope, point = np.zeros((2, _WEIGHTS), np.float32)
    slopes, (first, second, hidden) = _layers(slope), _layers(point)
    paces = np.where(np.arange(_WEIGHTS) < first.size, 2, 0.4).astype(np.float32)
    point[:] = rng.normal(0, 0.15, _WEIGHTS) * paces
    hidden *= features.any(axis=0)

    def gradient(weights: Numbers) -> Numbers:
        point[:] = weights * paces
        np.clip(hidden, -_MOST_WEIGHT, _MOST_WEIGHT, out=hidden)
        begin = rng.integers(max(len(table) - _BATCH, 1))
        rows = table[begin : begin + _BATCH]
        own, band, counts = rows[:, :_FEATURES], rows[:, _FEATURES:-1], rows[:, -1]
        band_units = np.maximum(band @ first, 0)
        biases = band_units @ second[:-1] + second[-1]
        units = np.maximum(own @ hidden.T + biases[:, :_UNITS], 0)
        mean = np.exp(np.clip(units @ signs + biases[:, _UNITS], -20, 20))
        pull = np.maximum((mean - counts) / (1 + mean), -30)
        by_bias = np.zeros_like(biases)
        by_bias[:, :_UNITS], by_bias[:, _UNITS] = pull[:, None] * signs * (units > 0), pull
        slopes[0][:] = band.T @ (by_bias @ second[:-1].T * (band_units > 0))
        slopes[1][:-1], slopes[1][-1] = band_units.T @ by_bias, ones[: len(rows)] @ by_bias
        slopes[2][:] = by_bias[:, :_UNITS].T @ own
        return slope

    scaled = point / paces
    adam = Adam([scaled], _LEARNING_RATE, steps)
    for _ in range(steps):
        adam.step([gradient(scaled)])
    gradient(scaled)  # leaves the final weights in `point`
    first[:-1] *= band_scale[:, None]
    first[-1] -= band_centre @ first[:-1]
    second[-1, :_UNITS] -= hidden @ centre
    return _in_levels(point)
