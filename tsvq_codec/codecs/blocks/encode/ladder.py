"""Finds, in few trials, the rung of a ladder of settings that just stays within a limit."""

import math
from collections.abc import Callable

import numpy as np

from tsvq_codec.tree.tree import Reals

_SECANT_TRIALS = 5  # then bisection, which always ends


def climb(
    heights: Reals, load: Callable[[int], float], start: int, slope: float, enough: float
) -> tuple[int | None, float]:
    """A rung whose load lies between `enough` and 1, or else the highest with a load up to 1.

    The logarithm of the load should rise with the ascending `heights`, by about `slope`.
    Returns the rung, or None if even the lowest is too much, and the slope as last seen.
    """
    below, above, rung = -1, len(heights), start
    trials: list[tuple[float, float]] = []
    while True:
        share = load(rung)
        if enough <= share <= 1:
            return rung, slope
        below, above = (rung, above) if share <= 1 else (below, rung)
        if above - below == 1:
            return (None if below < 0 else below), slope
        height, miss = heights[rung], math.log(max(share, 1e-9) / math.sqrt(enough))
        if trials and (height - trials[-1][0]) * (miss - trials[-1][1]) > 0:
            slope = (miss - trials[-1][1]) / (height - trials[-1][0])
        trials.append((height, miss))
        rung = (below + above) // 2
        if len(trials) <= _SECANT_TRIALS:
            rung = int(np.searchsorted(heights, height - miss / slope))
        rung = min(max(rung, below + 1), above - 1)
