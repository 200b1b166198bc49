"""Finds the step at which a size or an error comes just under its limit."""

import math
from collections.abc import Callable
from typing import TypeVar

from tsvq_codec.codecs.transform.layout import STEP_CODES

Result = TypeVar("Result")

_MOST_TRIALS = 24
_MOST_TRIALS_ONCE_MET = 12


def search_step(
    trial: Callable[[int], tuple[float, Result]], code: int, power: float, enough: float
) -> Result | None:
    """The result of a step code that uses from `enough` to all of the limit, or else the nearest.

    `trial` gives the share of the limit that a code uses, which goes about as step ** `power`.
    None if no code meets the limit.
    """
    best: tuple[float, Result] | None = None
    low, high, before = 0, STEP_CODES - 1, None
    for count in range(1, _MOST_TRIALS + 1):
        share, result = trial(code)
        if share <= 1 and (best is None or share > best[0]):
            best = share, result
        if best and (best[0] >= enough or count >= _MOST_TRIALS_ONCE_MET):
            break
        low, high = (code + 1, high) if (share > 1) == (power < 0) else (low, code - 1)
        if low > high:
            break
        miss = math.log2(max(share, 1e-3) / math.sqrt(enough))
        if before and abs(code - before[0]) > 8:
            seen = 256 * (miss - before[1]) / (code - before[0])
            power *= min(max(seen / power, 0.25), 4)
        before, wanted = (code, miss), code - round(256 * miss / power)
        bracketed = low > 0 and high < STEP_CODES - 1 and not low <= wanted <= high
        code = (low + high) // 2 if bracketed else min(max(wanted, low), high)
    return best and best[1]
