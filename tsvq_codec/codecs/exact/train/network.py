"""Trains the small network that estimates a residual's scale and the weight of its tails."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

UNITS = 6
_STEPS = 5000
_BATCH = 1024
_OUTPUT_UNITS = np.array([128, 16])  # 1.0 of scale and of shape


def distribution(points: Floats, scales: Floats, shapes: Floats) -> tuple[Floats, Floats, Floats]:
    """The chance of a residual below each point, and its derivatives by log2 scale and by shape.

    It is a mixture of a near-normal curve and one with power-law tails, whose share rises with
    the shape. Only training assumes it: the frequency tables are counted.
    """
    z = np.clip(points * np.exp2(-scales), -1e4, 1e4)
    light = _logistic(z * (1.6 + 0.07 * z * z))
    heavy = _logistic(2.5 * np.arcsinh(0.6 * z))
    share = _logistic(1.2 * shapes - 3.2)
    density = (1 - share) * light * (1 - light) * (1.6 + 0.21 * z * z)
    density += share * heavy * (1 - heavy) * 1.5 / np.sqrt(1 + 0.36 * z * z)
    by_shape = 1.2 * share * (1 - share) * (heavy - light)
    return light + share * (heavy - light), -0.6931472 * z * density, by_shape


def _logistic(x: NDArray[Any]) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))


def train_network(features: Floats, edges: Floats, rng: np.random.Generator) -> NDArray[np.int16]:
    """The most likely network, in the kernel's layout, for residuals between pairs of `edges`."""
    # Whitened inputs train far faster, since the features all rise and fall together.
    mean = features.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(np.cov(features, rowvar=False))
    whitening = axes / np.sqrt(variances + 0.3)
    inputs = np.column_stack([(features - mean) @ whitening, np.ones(len(features))])
    inputs = inputs.astype(np.float32)

    first = rng.normal(0, 0.3, (inputs.shape[1], UNITS)).astype(np.float32)
    second, biases = np.zeros((UNITS, 2), np.float32), np.array([0, 2], np.float32)
    # Unit 0 starts as the straight-line fit, always active, which also carries far beyond the data.
    sizes = np.log2(np.abs(edges[:, 1] - 0.5) + 0.3) + 0.7
    first[:, 0] = np.linalg.lstsq(inputs[:50_000], sizes[:50_000])[0] / 3
    first[-1, 0] += 4
    second[0, 0], biases[0] = 3, -12

    parameters = first, second, biases
    moments = [(np.zeros_like(each), np.zeros_like(each)) for each in parameters]
    for step in range(_STEPS):
        rows = rng.integers(len(inputs), size=_BATCH)
        gradients = _gradients(inputs.take(rows, 0), edges.take(rows, 0), *parameters)
        rate = 0.012 * min(step / 200, 1 - step / _STEPS)
        for values, gradient, (drift, power) in zip(parameters, gradients, moments, strict=True):
            drift += 0.1 * (gradient - drift)  # Adam
            power += 0.01 * (gradient * gradient - power)
            values -= rate * drift / (np.sqrt(power) + 1e-6)

    weights = whitening @ first[:-1]
    peaks = np.abs(inputs[:200_000] @ first).max(axis=0)
    return _fixed_point(weights.T, first[-1] - mean @ weights, peaks, second, biases)


def _fixed_point(
    weights: NDArray[Any], offsets: NDArray[Any], peaks: Floats, second: Floats, biases: Floats
) -> NDArray[np.int16]:
    """Units count in 1 / 256; the biases make up for rounding down."""
    # A unit can be scaled at will: as far up as its weights fit and its sum stays well in range.
    gains = np.minimum(1.99 / np.abs(weights).max(axis=1), 50 / peaks)[:, None]
    offsets = offsets[:, None] * gains * 256 + weights.shape[1] / 2
    units = np.column_stack(
        [weights * gains * 2**14, offsets, second / gains * _OUTPUT_UNITS * 256]
    )
    numbers = np.append(biases * _OUTPUT_UNITS + UNITS / 4, units)
    return np.asarray(np.clip(np.rint(numbers), -32767, 32767), np.int16)


def _gradients(
    inputs: Floats, edges: Floats, first: Floats, second: Floats, biases: Floats
) -> tuple[Floats, Floats, Floats]:
    """Of the mean code length, for each of the three arrays of parameters."""
    active = np.maximum(inputs @ first, 0)
    scales, shapes = (active @ second + biases).T
    below, by_scale, by_shape = distribution(edges.T, np.clip(scales, -8, 20), shapes)
    slopes = np.column_stack([by_scale[0] - by_scale[1], by_shape[0] - by_shape[1]])
    slopes = np.clip(slopes / (below[1] - below[0] + 1e-7)[:, None], -20, 20) / len(inputs)
    return inputs.T @ (slopes @ second.T * (active > 0)), active.T @ slopes, slopes.sum(axis=0)
