"""Optimal pruning: the subtree on the lower convex hull of (R, D) that meets a limit."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.errors import UsageError
from tsvq_codec.trees.tree import RateKind, Reals, Tree

_ROUNDING = 1e-9  # of a sum of rates, so that a balanced tree of depth 4 has a rate within 4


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
    hull = tree.hull(by)
    return Nesting(tree.subtree(hull.order), *hull[1:])


def prune(
    tree: Tree,
    rate: float = math.inf,
    *,
    slope: float = 0.0,
    max_leaves: float = math.inf,
    by: RateKind = "depth",
) -> Tree:
    """The largest optimal subtree within a rate and a number of leaves.

    Parameters
    ----------
    rate
        The most bits a vector.
    slope
        Alone, it gives the subtree with the least distortion + slope * rate.
    by
        What the rate is: the expected "depth" of a leaf, or the leaves' "entropy".
    """
    if not (rate >= 0 and slope >= 0 and max_leaves >= 1):
        raise UsageError("rate and slope must be at least 0, and max_leaves at least 1")
    hull = tree.hull(by)
    fits = (hull.rates <= rate + _ROUNDING) & (hull.slopes > slope) & (hull.sizes < max_leaves)
    return tree.subtree(hull.order[: hull.sizes[fits].max(initial=0)])
