"""Fits the decoder's filter against quantization noise, by damped Gauss-Newton steps."""

import numpy as np

from tsvq_codec.codecs.transform.basis import Floats
from tsvq_codec.codecs.transform.restoration_terms import responses

_ROUNDS = 40


def plain_restoration() -> Floats:
    """Before any training: a little smoothing along each of four directions, where it is flat."""
    weights = np.zeros((10, 6), np.float32)
    weights[range(6), [0, 1, 2, 3, 0, 1]] = 0.05
    weights[6:] = 40 + 400 * np.eye(4, 6)
    return weights


def fit_restoration(differences: Floats, errors: Floats, importance: Floats) -> Floats:
    """The weights that best take `errors` out. The samples are as `tap_differences` gives them."""
    inputs = differences[[0, 0, 0, 0, 1, 1]]

    def weights_of(point: Floats) -> Floats:
        return np.vstack([point[:6], np.exp(point[6:])])

    def misses(point: Floats) -> tuple[Floats, Floats, Floats]:
        values, damping = responses(differences, weights_of(point))
        return (errors - (values[:4] / damping).sum(axis=0)) * importance, values, damping

    point, caution = plain_restoration(), 0.01
    point[6:] = np.log(point[6:])
    miss, values, damping = misses(point)
    for _ in range(_ROUNDS):
        holds = np.exp(point[6:])
        by_damping = -values[:4] / damping**2
        by_value = 2 * values * (holds.T @ by_damping)
        by_value[:4] += 1 / damping
        by_hold = holds[:, :, None] * by_damping[:, None] * values**2
        jacobian = np.vstack([by_value[:, None] * inputs, by_hold]).reshape(point.size, -1)
        jacobian *= importance
        normal, pull = (jacobian @ jacobian.T).astype(np.float64), jacobian @ miss
        while caution < 1e6:
            brake = caution * np.diag(np.diag(normal) + 1e-6 * len(miss))
            move = np.clip(np.linalg.solve(normal + brake, pull), -0.7, 0.7)
            trial = (point + move.reshape(point.shape)).astype(np.float32)
            outcome = misses(trial)
            caution *= 4
            if outcome[0] @ outcome[0] < miss @ miss:
                point, (miss, values, damping), caution = trial, outcome, caution / 16
                break
    return weights_of(point)
