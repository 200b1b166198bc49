"""Fits the Wiener weights that predict a block from the decoded pixels around it."""

from collections.abc import Sequence

import numpy as np

from tsvq_codec.codecs.blocks.codebook import MAX_WEIGHT_SUM, Integers
from tsvq_codec.codecs.blocks.loop_kernel import WEIGHT_BITS, Loop, tap_offsets
from tsvq_codec.codecs.blocks.planes import Levels
from tsvq_codec.codecs.blocks.train.tiles import Tile
from tsvq_codec.vectors.wiener import fit_weights

_MOST_BLOCKS = 200_000


def fit_predictor(
    tiles: Sequence[Tile], decoded: Sequence[Levels], block: tuple[int, int]
) -> Integers:
    """Integer weights, taps x k. Each pixel's sum to one, so that the grey level plays no part."""
    (height, width), k = block, block[0] * block[1]
    weights = np.zeros((len(tap_offsets(*block)), k), np.int32)
    every = sum(tile.grid.count for tile in tiles) // _MOST_BLOCKS | 1
    features, targets = [], []
    for tile, levels in zip(tiles, decoded, strict=True):
        # Hidden pixels have no true values, so blocks that touch any are left out.
        clear = np.pad(tile.grid.hidden_counts == 0, 2, constant_values=True)
        clear = clear[2:] & clear[1:-1] & clear[:-2]
        usable = np.all([clear[:-2, x : x + clear.shape[1] - 4] for x in range(5)], axis=0)
        rows, columns = (indices[::every].copy() for indices in np.nonzero(usable))
        nodes = np.empty(usable.shape, np.int32)
        loop = Loop(levels, nodes, weights, weights, tile.grid.value_range)
        features.append(loop.neighbours(rows, columns))
        blocks = tile.levels.reshape(len(usable), height, -1, width)
        targets.append(blocks[rows, :, columns].reshape(-1, k))
    taps, pixels = np.concatenate(features), np.concatenate(targets)
    if not len(taps):
        return _integer_weights(weights)
    means = taps.mean(axis=1, keepdims=True)
    taps, pixels = taps - means, pixels - means
    # Rate goes with the logarithm of a residual, so busy blocks must not outweigh quiet ones.
    activity = np.square(taps).mean(axis=1)
    importance = 1 / (activity + np.median(activity) + 1)
    ridge = 1e-6
    while True:
        weights = _integer_weights(fit_weights(taps, pixels, importance, ridge))
        if np.abs(weights).sum(axis=0).max() <= MAX_WEIGHT_SUM:
            return weights
        ridge *= 10


def _integer_weights(about_mean: np.ndarray) -> Integers:
    weights = about_mean + (1 - about_mean.sum(axis=0)) / len(about_mean)
    running = np.rint(np.cumsum(weights, axis=0) * (1 << WEIGHT_BITS))
    return np.asarray(np.diff(running, axis=0, prepend=0), np.int32)
