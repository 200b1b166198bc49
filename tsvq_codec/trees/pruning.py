"""Optimal pruning (generalised BFOS): the nested subtrees on the lower convex hull of (R, D)."""

import heapq
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.trees.tree import RateKind, Reals, Tree


@dataclass(frozen=True, eq=False)
class Nesting:
    """Subtree i of the hull is ``tree.first(splits[i])``; subtree 0 is the root alone."""

    tree: Tree  # its splits in the reverse of the order in which pruning cuts them
    splits: NDArray[np.intp]
    rates: Reals
    distortions: Reals
    slopes: Reals  # the distortion that each subtree saves over the one before, per bit added


def nest(tree: Tree, by: RateKind = "depth") -> Nesting:
    """Every optimal subtree. Branches that gain nothing are dropped."""
    slopes = _cutting_slopes(tree, by)
    order = np.argsort(-slopes, kind="stable")[: np.count_nonzero(slopes > 0)]
    tree, slopes = tree.subtree(order), np.concatenate([[np.inf], slopes[order]])
    splits = np.flatnonzero(slopes != np.append(slopes[1:], 0))
    rates = np.concatenate([[0], np.cumsum(tree.split_rates(by))])
    # Summed from the leaves up, so that small distortions keep their precision.
    above = np.append(np.cumsum(tree.split_gains()[::-1])[::-1], 0)
    return Nesting(tree, splits, rates[splits], tree.distortion + above[splits], slopes[splits])


def prune(
    tree: Tree,
    *,
    rate: float = math.inf,
    slope: float = 0.0,
    max_leaves: float = math.inf,
    by: RateKind = "depth",
) -> Tree:
    """The largest optimal subtree within a rate and a number of leaves.

    With a slope alone, that is the subtree with the least D + slope * R.
    """
    nesting = nest(tree, by)
    fits = (nesting.rates <= rate) & (nesting.slopes > slope) & (nesting.splits < max_leaves)
    return nesting.tree.first(nesting.splits[fits].max(initial=0))


def _cutting_slopes(tree: Tree, by: RateKind) -> Reals:
    """For each split, the slope at which pruning removes it.

    From the leaves up, a split takes in the branches below it that are steeper than itself, since
    they would outlast it. This gives what cutting the flattest branch again and again gives.
    """
    gains = tree.split_gains().tolist()
    rates = np.maximum(tree.split_rates(by), 1e-300).tolist()
    parents = tree.splits.tolist()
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
