"""Fits a tile's Wiener weights to a sample of its pixels."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.exact.encode import fit_kernel
from tsvq_codec.codecs.exact.taps import WEIGHT_UNIT, WIENER_TAPS, references
from tsvq_codec.codecs.exact.weights import MAX_WEIGHT, Weights
from tsvq_codec.vectors.background import Mask
from tsvq_codec.vectors.wiener import solve_weights

_NEAREST_TWO = np.array([WEIGHT_UNIT // 2] * 2)  # for too few pixels to pay for more
_RUNS_A_BATCH = 16  # `covariance` takes whole batches


def fit(
    planes: NDArray[np.uint16],
    hidden: list[Mask | None],
    numbers: list[int],
    channels: int,
    bound: int,
) -> Weights:
    """Weights for the planes with these numbers, by least squares weighted by local scale."""
    places = _sample(planes.shape, hidden, numbers, channels)
    if len(places) == 0:
        return _NEAREST_TWO
    taps = WIENER_TAPS[len(references(numbers[0], channels))]
    count, taps = len(taps), np.append(taps, np.zeros((1, 3), np.int32), axis=0)
    # Each source is fitted as differences from one tap, so that weights do not depend on the level.
    bases = np.maximum(np.searchsorted(taps[:count, 0], taps[:, 0]), 1).astype(np.int32)
    samples = fit_kernel.gather(planes, places, taps)
    weights = _solve(samples, bases, bound)
    rounded = np.rint(weights * WEIGHT_UNIT).astype(np.int64)
    rounded -= np.bincount(bases[:count], rounded, count).astype(np.int64)
    rounded[1] += WEIGHT_UNIT
    return rounded if np.abs(rounded).max() <= MAX_WEIGHT else _NEAREST_TWO


def _solve(
    samples: NDArray[np.float32], bases: NDArray[np.int32], bound: int
) -> NDArray[np.float64]:
    """Weighted least squares. The last tap is the pixel itself."""
    count = len(bases) - 1
    factors = fit_kernel.importance(samples, 1 + bound)
    sums = fit_kernel.covariance(samples, bases, factors)
    # Decoded neighbours carry uniform noise of their own. Without a bound: a slight ridge.
    noise = (bound * (bound + 1) / 3 + 1e-3) * np.square(factors).sum(dtype=np.float64)
    sums += noise * (np.eye(count + 1) + (bases[:, None] == bases))
    free = np.flatnonzero(bases[:count] != np.arange(count))
    weights = np.zeros(count)
    weights[free] = solve_weights(sums[np.ix_(free, free)], sums[free, count:], 1e-7)[:, 0]
    weights -= np.bincount(bases[:count], weights, count)
    weights[1] += 1
    return weights


def spread(count: int, *sides: int) -> NDArray[np.int64]:
    """3 x count coordinates in a box, evenly spread in any prefix: a low-discrepancy sequence."""
    fractions = np.outer([3518319155, 2882110345, 2360945575], np.arange(1, count + 1)) & 0xFFFFFFFF
    return np.asarray(fractions * np.array(sides)[:, None] >> 32)


def _sample(
    shape: tuple[int, ...], hidden: list[Mask | None], numbers: list[int], channels: int
) -> NDArray[np.int64]:
    """Places for `gather`, that start at a shown pixel."""
    rows, columns = shape[1:]
    pixels = len(numbers) * rows * columns
    runs = min(max(pixels // 256, 192), 1024, pixels // 8)
    if pixels < 1500:
        runs = 0
    choice, y, x = spread(runs, len(numbers), rows, max(columns - 7, 1))
    shown = np.ones(runs, bool)
    for index, number in enumerate(numbers):
        if (mask := hidden[number]) is not None:
            here = choice == index
            shown[here] = ~mask[y[here], x[here]]
    sources = np.array([[number, *references(number, channels), 0, 0][:3] for number in numbers])
    places = np.column_stack([sources[choice], y, x])[shown]
    return places[: len(places) // _RUNS_A_BATCH * _RUNS_A_BATCH]
