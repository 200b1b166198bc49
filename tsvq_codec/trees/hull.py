"""Generalised BFOS: the nested subtrees on the lower convex hull of rate and distortion."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]


class Hull(NamedTuple):
    """Subtree i has the first `sizes[i]` of the splits in `order`. Subtree 0 is the root alone."""

    order: NDArray[np.intp]  # the reverse of that in which pruning cuts; only splits that gain
    sizes: NDArray[np.intp]
    rates: Reals
    distortions: Reals
    slopes: Reals  # the distortion that each subtree saves over the one before, per bit added


def lower_hull(splits: NDArray[np.int32], gains: Reals, rates: Reals, distortion: float) -> Hull:
    """From what each split gains and adds to the rate, and the whole tree's distortion."""
    slopes = _cutting_slopes(splits.tolist(), gains.tolist(), np.maximum(rates, 1e-300).tolist())
    order = np.argsort(-slopes, kind="stable")[: np.count_nonzero(slopes > 0)]
    distortion += gains[slopes <= 0].sum()
    slopes = np.concatenate([[np.inf], slopes[order]])
    sizes = np.flatnonzero(slopes != np.append(slopes[1:], 0))
    rates = np.concatenate([[0], np.cumsum(rates[order])])
    # Summed from the leaves up, so that small distortions keep their precision.
    above = np.append(np.cumsum(gains[order][::-1])[::-1], 0)
    return Hull(order, sizes, rates[sizes], distortion + above[sizes], slopes[sizes])


def _cutting_slopes(parents: list[int], gains: list[float], rates: list[float]) -> Reals:
    """For each split, the slope at which pruning removes it.

    From the leaves up, a split takes in the branches below it that are steeper than itself, since
    they would outlast it. This gives what cutting the flattest branch again and again gives.
    """
    slopes = [0.0] * len(parents)
    below: dict[int, list[tuple[float, float, float]]] = {}  # a node's branches, steepest first
    for split in reversed(range(len(parents))):
        few, branches = sorted((below.pop(2 * split + side, []) for side in (1, 2)), key=len)
        for branch in few:
            heapq.heappush(branches, branch)
        gain, rate = gains[split], rates[split]
        while branches and -branches[0][0] > gain / rate:
            _, more_gain, more_rate = heapq.heappop(branches)
            gain, rate = gain + more_gain, rate + more_rate
        slopes[split] = gain / rate
        heapq.heappush(branches, (-gain / rate, gain, rate))
        below[parents[split]] = branches
    for split, node in enumerate(parents):
        if node:
            slopes[split] = min(slopes[split], slopes[(node - 1) // 2])
    return np.array(slopes)
