"""Fits the filter across block edges, so that the coefficients take the fewest bits."""

from collections.abc import Sequence

import numpy as np

from tsvq_codec.codecs.adam import Adam, Numbers
from tsvq_codec.vectors.lapped import Reals, lapped_bases, plain_lapping

_LEARNING_RATE = 0.02
_BATCH_SAMPLES = 1 << 16


def fit_lapping(
    patches: Sequence[Numbers], size: int, steps: int, rng: np.random.Generator
) -> Reals:
    """`patches` are stacks of 2 size x 2 size pixels, in steps."""
    start = plain_lapping(size)
    if not patches:
        return start
    pool = np.concatenate(patches)
    nudges = 1e-6 * np.eye(start.size).reshape(-1, *start.shape)

    def gradient(point: Numbers) -> Numbers:
        lapping = np.asarray(point, np.float64)
        analysis = lapped_bases(lapping)[0]
        matrix = analysis.astype(np.float32)
        batch = pool[rng.integers(len(pool), size=_BATCH_SAMPLES // size**2)]
        along, down = batch @ matrix.T, matrix @ batch
        coefficients = matrix @ along
        pull = coefficients / (1 + 1.8 * coefficients**2)  # the loss is log(1 + 1.8 c²)
        pull[:, 0, 0] = 0  # means are predicted, not coded as they are
        by_function = np.tensordot(pull, along, ([0, 2], [0, 2]))
        by_function += np.tensordot(pull, down, ([0, 1], [0, 1]))
        changes = lapped_bases(lapping + nudges)[0] - analysis
        return np.asarray(1e6 * np.tensordot(changes, by_function)).reshape(start.shape)

    lapping = start.copy()
    adam = Adam([lapping], _LEARNING_RATE, steps)
    for _ in range(steps):
        adam.step([gradient(lapping)])
    return lapping
