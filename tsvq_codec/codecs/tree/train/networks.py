"""Fits a predictor or a filter to what it saw in the closed loop.

Gradient descent lowers a filter's squared error, or the bits of a predictor's residuals. Given its
gates, a predictor is linear in its weights, so those are then solved for by least squares.
"""

from dataclasses import replace

import numpy as np

from tsvq_codec.codecs.adam import Adam
from tsvq_codec.codecs.tree.estimators import MOST_WEIGHT, Block, Floats, Network
from tsvq_codec.codecs.tree.train import spread
from tsvq_codec.vectors.wiener import solve_weights

_BATCH = 1024
_MOST_EPOCHS = 40
_LEARNING_RATE = 0.008
_GATE_LIMIT = 2  # as in the kernel
_FILTER_LIMIT = 0.5  # likewise
_LEAK = 0.1  # the share of the gradient that leads back from beyond that limit
_QUIET_TAPS = 2.0  # the mean square, in steps, up to which a block counts fully for a filter
_TAIL = 10  # degrees of freedom of the Student's t by which a residual's bits are reckoned
_MOST_OCTAVES = 12  # of a standard deviation, either way
_START_GATES = 0.3  # the usual size of a new network's gates
# Noise is added to the examples, so that a network does not lean on what happened to be constant.
_TAP_NOISE = 0.08  # in steps
_FEATURE_NOISE = 0.1  # in octaves
_FEATURE_RIDGE = 1.0  # in octaves squared; a feature that varies less is not blown up to match
_RIDGE = 1e-6  # as a share of the taps' mean variance
_PRIOR_EXAMPLES = 20  # that pull each weight to where it started, which matters in a small sample
_CHUNK = 1 << 14  # examples whose products are summed at once
_LN2 = float(np.log(2))


def fit(
    network: Network, examples: Floats, block: Block, steps: int, rng: np.random.Generator
) -> Network:
    """Go on from `network`. `examples` are the rows of an `Observer`, in random order."""
    fitting = _Fitting(network, examples, block, rng)
    steps = min(steps, 20 + _MOST_EPOCHS * len(examples) // _BATCH)
    adam = Adam(fitting.parameters, _LEARNING_RATE, steps)
    for start in rng.integers(max(len(examples) - _BATCH, 0) + 1, size=steps):
        adam.step(fitting.gradients(slice(start, start + _BATCH)))
    if fitting.predicts:
        fitting.solve_weights()
    return fitting.result()


def _whitener(covariance: np.ndarray, ridge: float) -> np.ndarray:
    """Lower-triangular L with L L' = covariance, so that the first inputs stay among themselves."""
    damping = ridge * np.trace(covariance) / len(covariance) + 1e-6
    return np.linalg.cholesky(covariance + damping * np.eye(len(covariance)))


def _busyness(taps: Floats) -> Floats:
    """A filter can do little at an edge, whose large taps would rule the fit if not held down."""
    return np.asarray(1 + np.square(taps).mean(axis=0) / _QUIET_TAPS)


class _Fitting:
    """Works on whitened inputs, on which descent is quick, with one column for each example."""

    def __init__(
        self, network: Network, examples: Floats, block: Block, rng: np.random.Generator
    ) -> None:
        self._network, k = network, len(network.weights)
        self._gates, _, self._gated_taps = network.gated.shape
        self.predicts = len(network.outputs) > self._gates
        self._patterns, self._octaves = spread.patterns(block), spread.octaves_by_coordinate(block)
        targets, features, taps = np.split(examples.T, [k, k + network.hidden.shape[1] - 1])
        if self.predicts:
            noise = rng.standard_normal((len(taps) + 1, taps.shape[1]), np.float32)
            noise *= _TAP_NOISE  # its first row is the anchor's
            own = (network.taps[1 : len(taps) + 1, 0] == 0)[:, None]
            taps, targets = taps + noise[1:] - own * noise[0], targets - noise[0]
        # Only the change from the present weights is fitted, which keeps the numbers small.
        self._changes = network.weights @ taps
        self._targets = targets - self._changes
        self._busyness = _busyness(taps)

        part = slice(0, 4 * _CHUNK)
        features = features + _FEATURE_NOISE * rng.standard_normal(features.shape, np.float32)
        self._feature_mean = features[:, part].mean(axis=1, keepdims=True)
        centred = features[:, part] - self._feature_mean
        self._feature_root = _whitener(
            centred @ centred.T / centred.shape[1] + _FEATURE_RIDGE * np.eye(len(centred)), 0
        )
        features = np.linalg.inv(self._feature_root).astype(np.float32) @ (
            features - self._feature_mean
        )
        self._features = np.vstack([features, np.ones_like(features[:1])])

        scaled = taps[:, part].astype(np.float64)
        if self.predicts:  # rate goes with the logarithm, so busy blocks must not rule
            scaled /= np.sqrt(np.square(self._targets[:, part]).mean(axis=0) + 2 * spread.FLOOR)
        else:
            scaled /= np.sqrt(spread.FLOOR * _busyness(taps[:, part]))
        self._tap_root = _whitener(scaled @ scaled.T / scaled.shape[1], _RIDGE)
        self._taps = np.linalg.inv(self._tap_root).astype(np.float32) @ taps

        hidden, outputs = network.hidden.astype(np.float64), network.outputs.astype(np.float64)
        hidden[:, -1:] += hidden[:, :-1] @ self._feature_mean
        hidden[:, :-1] = hidden[:, :-1] @ self._feature_root
        if self.predicts:
            outputs[self._gates :, -1] -= spread.CELL_AT_ZERO
            outputs[self._gates :] /= spread.CELLS_AN_OCTAVE[:, None]
        if not network.hidden.any():
            hidden = rng.normal(size=hidden.shape) / np.sqrt(hidden.shape[1])
            outputs = rng.normal(size=outputs.shape) * _START_GATES / np.sqrt(len(hidden))
        gated_root = self._tap_root[: self._gated_taps, : self._gated_taps]
        gated = network.gated.reshape(-1, self._gated_taps) @ gated_root
        weights = np.zeros_like(network.weights)
        self.parameters = [each.astype(np.float32) for each in (weights, gated, hidden, outputs)]

    def _forward(self, part: slice) -> tuple[Floats, Floats, Floats, Floats]:
        """The hidden units, the outputs, each gate's estimate, and the residuals."""
        weights, gated, hidden, outputs = self.parameters
        taps = self._taps[:, part]
        units = np.maximum(hidden @ self._features[:, part], 0)
        signals = outputs[:, :-1] @ units + outputs[:, -1:]
        np.clip(signals[: self._gates], -_GATE_LIMIT, _GATE_LIMIT, out=signals[: self._gates])
        products = (gated @ taps[: self._gated_taps]).reshape(self._gates, len(weights), -1)
        estimates = weights @ taps + (products * signals[: self._gates, None]).sum(axis=0)
        return units, signals, products, self._targets[:, part] - estimates

    def _bits(self, residuals: Floats, coordinates: Floats) -> tuple[Floats, Floats, Floats]:
        """Each pattern's weight in the bits, and their gradients by residuals and coordinates."""
        octaves = np.clip(self._octaves.T @ coordinates, -_MOST_OCTAVES, _MOST_OCTAVES)
        own = np.exp2(2 * octaves)
        precisions = 1 / (own + spread.FLOOR)
        sizes = self._patterns.T @ residuals
        energies = (sizes * sizes + spread.FLOOR) * precisions
        damping = (_TAIL + len(sizes)) / (_TAIL + energies.sum(axis=0))
        importance = damping * precisions
        by_octaves = _LN2 * own * precisions * (1 - damping * energies)
        return importance, self._patterns @ (importance * sizes), self._octaves @ by_octaves

    def gradients(self, part: slice) -> list[Floats]:
        units, signals, products, residuals = self._forward(part)
        gates, taps = signals[: self._gates], self._taps[:, part]
        by_signals = np.empty_like(signals)
        if self.predicts:
            _, residuals, by_signals[self._gates :] = self._bits(residuals, signals[self._gates :])
        else:
            # The kernel clips a filter's change.
            change = self._targets[:, part] - residuals + self._changes[:, part]
            excess = change - np.clip(change, -_FILTER_LIMIT, _FILTER_LIMIT)
            residuals = (residuals + excess) * np.where(excess, _LEAK, np.float32(1))
            residuals /= np.sqrt(self._busyness[part])
        by_estimates = -residuals
        by_gates = (products * by_estimates).sum(axis=1)
        by_signals[: self._gates] = by_gates * (np.abs(gates) < _GATE_LIMIT)
        by_products = (gates[:, None] * by_estimates).reshape(-1, gates.shape[1])
        by_units = (self.parameters[3][:, :-1].T @ by_signals) * (units > 0)
        return [
            by_estimates @ taps.T,
            by_products @ taps[: self._gated_taps].T,
            by_units @ self._features[:, part].T,
            np.column_stack([by_signals @ units.T, by_signals.sum(axis=1)]),
        ]

    def solve_weights(self) -> None:
        """A predictor's weights by least squares, with each example weighted by its precision."""
        weights, gated = self.parameters[:2]
        size = weights.shape[1] + self._gates * self._gated_taps
        covariance, cross = np.zeros((size, size)), np.zeros((size, len(weights)))
        for start in range(0, self._taps.shape[1], _CHUNK):
            part = slice(start, start + _CHUNK)
            _, signals, _, residuals = self._forward(part)
            importance = self._bits(residuals, signals[self._gates :])[0]
            roots = np.exp(np.log(importance).mean(axis=0) / 2)
            taps = self._taps[:, part] * roots
            inputs = signals[: self._gates, None] * taps[: self._gated_taps]
            inputs = np.vstack([taps, inputs.reshape(-1, len(roots))])
            covariance += inputs @ inputs.T
            cross += inputs @ (residuals * roots).T
        change = solve_weights(covariance + _PRIOR_EXAMPLES * np.eye(size), cross).T
        weights += change[:, : weights.shape[1]]
        by_gate = change[:, weights.shape[1] :].reshape(len(weights), self._gates, -1)
        gated += by_gate.transpose(1, 0, 2).reshape(gated.shape)

    def result(self) -> Network:
        weights, gated, hidden, outputs = (each.astype(np.float64) for each in self.parameters)
        to_white = np.linalg.inv(self._tap_root)
        weights = self._network.weights + weights @ to_white
        gated = gated @ to_white[: self._gated_taps, : self._gated_taps]
        hidden[:, :-1] = hidden[:, :-1] @ np.linalg.inv(self._feature_root)
        hidden[:, -1:] -= hidden[:, :-1] @ self._feature_mean
        if self.predicts:
            outputs[self._gates :] *= spread.CELLS_AN_OCTAVE[:, None]
            outputs[self._gates :, -1] += spread.CELL_AT_ZERO
        weights, gated, hidden, outputs = (
            np.clip(each, -MOST_WEIGHT, MOST_WEIGHT).astype(np.float32)
            for each in (weights, gated.reshape(self._network.gated.shape), hidden, outputs)
        )
        return replace(self._network, weights=weights, gated=gated, hidden=hidden, outputs=outputs)
