"""Trains the network that estimates a residual's distribution, and rounds it for the kernels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.adam import Adam
from tsvq_codec.codecs.lossless.coding import DEEP_OUTPUTS

Floats = NDArray[np.float32]
Numbers = NDArray[np.floating[Any]]

_BATCH = 1024
_LEARNING_RATE = 0.005
_WARM_UP_STEPS = 200
_LIVELY_BIAS = 0.5  # at the start, so that a later layer's units do not fall silent for good
_LEAST_VARIANCE = 0.3  # added in whitening, so that no weight becomes very large
_LARGEST_SLOPE = 20  # of one pixel's code length, so that outliers do not rule a step
_ESTIMATE_LIMITS = np.array([[-6, 0], [18, 4]], np.float32)  # of the log2 scale and of the shape
_LARGEST_FREE_UNIT = 16
_PULL_BACK = 0.02  # on an estimate or a unit, for each 1 that it lies beyond its limit
_SHARE_SLOPE, _EVEN_SHAPE = 1.2, 2.67  # how the share of heavy tails rises with the shape

# The kernels take features in 1 / 1024 and weights in 1 / 16384, and sum units in 1 / 256.
_WEIGHT_ONE, _UNIT_ONE = 1 << 14, 256
_LARGEST_WEIGHT = 1.99
# The most that a unit may reach on the training data. A deep network's units stop at 32, and a
# shallow one's wrap around at 128.
_LARGEST_DEEP_UNIT, _LARGEST_SHALLOW_UNIT = 28, 64
_SHALLOW_OUTPUT_ONES = np.array([128, 16])  # of the scale and of the shape


@dataclass(frozen=True)
class Examples:
    """Pixels to learn from. Distances are in lattice steps from the prediction."""

    features: Floats
    edges: Floats  # where the share of the pixel's lattice point begins and ends
    units: Floats  # by which a deep network's change of the prediction is multiplied


@dataclass
class Network:
    """Layers of rectified units, and then the outputs: log2 scale, shape and maybe a change."""

    weights: list[Numbers]  # of each layer, as inputs x outputs
    biases: list[Numbers]

    def activations(self, inputs: Numbers) -> list[Numbers]:
        """The inputs, the units of each layer, and the outputs."""
        found = [inputs]
        for weights, biases in zip(self.weights, self.biases, strict=True):
            sums = found[-1] @ weights + biases
            found.append(sums if weights is self.weights[-1] else np.maximum(sums, 0, out=sums))
        return found

    def peaks(self, inputs: Numbers) -> list[Numbers]:
        """How far each unit's sum goes. Below zero there is more room, since it is not used."""
        layers = zip(self.activations(inputs), self.weights[:-1], self.biases, strict=False)
        sums = [before @ weights + biases for before, weights, biases in layers]
        return [np.maximum(each.max(axis=0), -each.min(axis=0) / 2) for each in sums]


def distribution(
    points: Floats, scales: Floats, shapes: Floats
) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """The chance of a residual below each point, and its derivatives by log2 scale, shape and mean.

    It is a mixture of a near-normal curve and one with power-law tails, whose share rises with
    the shape. Only training assumes it: the frequency tables are counted.
    """
    per_scale = np.exp2(-scales)
    z = np.clip(points * per_scale, -1e4, 1e4)
    light = _logistic(z * (1.6 + 0.07 * z * z))
    heavy = _logistic(2.5 * np.arcsinh(0.6 * z))
    share = _logistic(_SHARE_SLOPE * (shapes - _EVEN_SHAPE))
    density = (1 - share) * light * (1 - light) * (1.6 + 0.21 * z * z)
    density += share * heavy * (1 - heavy) * 1.5 / np.sqrt(1 + 0.36 * z * z)
    by_scale = -0.6931472 * z * density
    by_shape = _SHARE_SLOPE * share * (1 - share) * (heavy - light)
    return light + share * (heavy - light), by_scale, by_shape, -density * per_scale


def _logistic(x: NDArray[Any]) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))


def train_network(
    examples: Examples,
    units: tuple[int, ...],
    steps: int,
    scale_offset: float,
    rng: np.random.Generator,
) -> NDArray[np.int16]:
    """The most likely network with so many units in each layer, in the kernel's layout.

    Its first output is the log2 scale less `scale_offset`.
    """
    # Whitened inputs train far faster, since many features rise and fall together.
    some = rng.integers(len(examples.features), size=100_000)
    mean = examples.features[some].mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(np.cov(examples.features[some], rowvar=False))
    whitening = (axes / np.sqrt(variances + _LEAST_VARIANCE)).astype(np.float32)
    inputs = (examples.features - mean.astype(np.float32)) @ whitening

    network = _first_guess(inputs[some], examples.edges[some], units, rng)
    adam = Adam([*network.weights, *network.biases], _LEARNING_RATE, steps, _WARM_UP_STEPS, 1e-6)
    for _ in range(steps):
        rows = rng.integers(len(inputs), size=_BATCH)
        batch = Examples(inputs.take(rows, 0), examples.edges.take(rows, 0), examples.units[rows])
        adam.step(_gradients(network, batch))
        if len(units) > 1:
            _keep_in_range(network, whitening)

    peaks = network.peaks(inputs[some])
    network.weights[0] = whitening @ network.weights[0]
    network.biases[0] = network.biases[0] - mean @ network.weights[0]
    network.biases[-1][0] -= scale_offset
    return _fixed_point(network, peaks)


def _first_guess(
    inputs: Floats, edges: Floats, units: tuple[int, ...], rng: np.random.Generator
) -> Network:
    """Random, but for the first unit of each layer, which carries a straight-line fit of the scale.

    That unit is always active, so the fit also holds far beyond the training data.
    """
    sizes = [inputs.shape[1], *units, 2 if len(units) == 1 else 3]
    weights: list[Numbers] = [
        rng.normal(0, before**-0.5, (before, after)).astype(np.float32)
        for before, after in pairwise(sizes)
    ]
    biases: list[Numbers] = [np.zeros(size, np.float32) for size in sizes[1:]]
    scales = np.log2(np.abs(edges[:, 1] - 0.5) + 0.3) + 0.7
    for layer in biases[1:-1]:
        layer[1:] += _LIVELY_BIAS
    slope, lift = 1.5, 5  # the unit is the scale / slope + lift
    weights[-1][:] = 0
    weights[0][:, 0] = np.linalg.lstsq(inputs, scales - scales.mean())[0] / slope
    biases[0][0] = scales.mean() / slope + lift
    for layer in weights[1:]:
        layer[0], layer[:, 0] = 0, 0
        layer[0, 0] = 1
    weights[-1][0, 0] = slope
    biases[-1][:2] = -slope * lift, 2
    return Network(weights, biases)


def _gradients(network: Network, batch: Examples) -> list[Numbers]:
    """Of the mean code length, for each layer's weights and then for each layer's biases."""
    *layers, outputs = network.activations(batch.features)
    estimates, changes = np.clip(outputs[:, :2], *_ESTIMATE_LIMITS), outputs.T[2:]
    edges = batch.edges.T - changes[0] * batch.units if len(changes) else batch.edges.T
    below, *derivatives = distribution(edges, *estimates.T)
    derivatives[2] *= batch.units
    slopes = np.column_stack([each[0] - each[1] for each in derivatives[: outputs.shape[1]]])
    slopes /= (below[1] - below[0] + 1e-7)[:, None]
    slopes = np.clip(slopes, -_LARGEST_SLOPE, _LARGEST_SLOPE)
    # Beyond the grid's ends nothing changes for the coder, so an output is only drawn back.
    beyond = outputs[:, :2] - estimates
    slopes[:, :2] = np.where(beyond * slopes[:, :2] < 0, 0, slopes[:, :2]) + _PULL_BACK * beyond
    slopes /= len(slopes)

    by_weights, by_biases = [], []
    ones = np.ones(len(slopes), np.float32)
    for inputs, weights in zip(layers[::-1], network.weights[::-1], strict=True):
        by_weights.append(inputs.T @ slopes)
        by_biases.append(ones @ slopes)
        if inputs is not batch.features:
            slopes = (slopes @ weights.T) * (inputs > 0)
            slopes += (_PULL_BACK / len(slopes)) * np.maximum(inputs - _LARGEST_FREE_UNIT, 0)
    return by_weights[::-1] + by_biases[::-1]


def _keep_in_range(network: Network, whitening: Floats) -> None:
    """Hold a deep network's weights to what the kernel can take. A shallow one has more room."""
    first, *others = network.weights
    first /= np.maximum(np.abs(whitening @ first).max(axis=0) / _LARGEST_WEIGHT, 1)
    for weights in others:
        np.clip(weights, -_LARGEST_WEIGHT, _LARGEST_WEIGHT, out=weights)


def _fixed_point(network: Network, peaks: list[Numbers]) -> NDArray[np.int16]:
    """The kernels round each product down, which the biases make up for."""
    weights, biases = network.weights, network.biases
    room = _LARGEST_SHALLOW_UNIT if len(peaks) == 1 else _LARGEST_DEEP_UNIT
    # A unit can be scaled at will: as far up as its weights fit and its sum stays in range.
    for layer, peak in enumerate(peaks):
        largest = np.abs(weights[layer]).max(axis=0)
        gains = np.minimum(_LARGEST_WEIGHT / largest, room / (peak + 1e-3))
        weights[layer], biases[layer] = weights[layer] * gains, biases[layer] * gains
        weights[layer + 1] = weights[layer + 1] / gains[:, None]

    def rounded_biases(layer: int, one: Any) -> Numbers:
        active_inputs = len(weights[layer]) / (2 if layer else 1)
        return np.asarray(biases[layer] * one + active_inputs / 2)

    if len(peaks) == 1:
        to_outputs = weights[1] * _SHALLOW_OUTPUT_ONES * (1 << 16) / _UNIT_ONE
        units = [weights[0].T * _WEIGHT_ONE, rounded_biases(0, _UNIT_ONE), to_outputs]
        numbers = np.append(rounded_biases(1, _SHALLOW_OUTPUT_ONES), np.column_stack(units))
    else:
        layers = [
            np.column_stack([rounded_biases(layer, _UNIT_ONE), each.T * _WEIGHT_ONE])
            for layer, each in enumerate(weights)
        ]
        layers[-1] = np.pad(layers[-1], ((0, DEEP_OUTPUTS - len(layers[-1])), (0, 0)))
        numbers = np.concatenate(layers, axis=None)
    return np.asarray(np.clip(np.rint(numbers), -32767, 32767), np.int16)
