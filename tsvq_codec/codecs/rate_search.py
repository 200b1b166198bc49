"""Finds, in few trials, the setting at which a size or an error comes just under its limit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")

# After this many trials the search takes the best so far, or bisects until it has one.
_SECANT_TRIALS = 12
# Trials that lie closer than this on the scale differ by chance, and say nothing of the slope.
_LEAST_SLOPE_SPAN = 1 / 32
_MOST_SLOPE_CHANGE = 4  # the factor by which one trial may correct the slope
_LEAST_SHARE = 1e-3  # a smaller share counts as this, so that its logarithm is finite


@dataclass(frozen=True)
class Found(Generic[Result]):
    index: int  # of the setting
    share: float  # of the limit, at most 1
    result: Result
    slope: float  # as last measured, for a later search of the same settings


def search_rate(
    trial: Callable[[int], tuple[float, Result]],
    scale: NDArray[np.float64],
    start: int,
    slope: float,
    enough: float,
) -> Found[Result] | None:
    """A setting that uses from `enough` to all of a limit, or else the nearest one below that.

    Parameters
    ----------
    trial
        Codes at the setting with this index. It returns the share of the limit that was used,
        and anything that the caller wants back from the chosen trial.
    scale
        A number for each setting, ascending, against which log2 of the share is close to a
        straight line. For a quantizer that is log2 of its step.
    start
        The index to try first.
    slope
        A guess at the slope of that line. Its sign must be right, and it may be negative.

    Returns None if no setting keeps to the limit.
    """
    best: Found[Result] | None = None
    low, high, index, trials = 0, len(scale) - 1, start, 0
    previous: tuple[float, float] | None = None
    while low <= high:
        share, result = trial(index)
        trials += 1
        if share <= 1 and (best is None or share > best.share):
            best = Found(index, share, result, slope)
        if best and (best.share >= enough or trials >= _SECANT_TRIALS):
            break
        if (share > 1) == (slope < 0):
            low = index + 1
        else:
            high = index - 1

        # The secant method aims at the middle of the range that is good enough.
        place, miss = float(scale[index]), math.log2(max(share, _LEAST_SHARE) / math.sqrt(enough))
        if previous and abs(place - previous[0]) > _LEAST_SLOPE_SPAN:
            measured = (miss - previous[1]) / (place - previous[0])
            slope *= min(max(measured / slope, 1 / _MOST_SLOPE_CHANGE), _MOST_SLOPE_CHANGE)
        previous = place, miss
        wanted = int(np.abs(scale - (place - miss / slope)).argmin())
        bracketed = low > 0 and high < len(scale) - 1
        if trials >= _SECANT_TRIALS or (bracketed and not low <= wanted <= high):
            wanted = (low + high) // 2
        index = min(max(wanted, low), high)
    return best and replace(best, slope=slope)
