# mypy: ignore-errors
"""Rate control: meets a stripe's budget by changing the step a little between passes."""

import cython
import numpy as np
from cython.cimports.libc.math import log2, lround, pow

# The step stays as it is while the expected total is within this share of the target.
TOLERANCE = cython.declare(cython.double, 0.008)
# The weight of the first estimate against the bits counted so far, as a share of the stripe.
PRIOR_SHARE = cython.declare(cython.double, 0.4)


@cython.final
@cython.cclass
class Throttle:
    def __init__(self, pass_bits: np.ndarray, target: float) -> None:
        """`pass_bits` are the estimates of `Sampler.pass_bits`."""
        rest = np.zeros((len(pass_bits) + 1, 2))
        np.cumsum(np.maximum(pass_bits[::-1], 0), axis=0, out=rest[1:])
        self._rest, self._target = rest[::-1].copy(), target

    def advise(self, spent: cython.double, stretch: cython.int) -> cython.int:
        """After each pass: the change to the stretch, which is in 64ths of the step."""
        self._passes += 1
        factor: cython.double = 1 + stretch / 64.0
        rest: cython.double = self._rest[self._passes, 0] + 1
        power: cython.double = max(2 * log2(rest / (self._rest[self._passes, 1] + 1)), 0.2)
        ahead: cython.double = rest * pow(factor, -power)
        before: cython.double = self._rest[self._passes - 1, 0] + 1
        slope: cython.double = max(2 * log2(before / (self._rest[self._passes - 1, 1] + 1)), 0.2)
        self._foreseen += max(before * pow(factor, -slope) - ahead, 0)
        # If the estimate has been off so far, it is likely to stay off by the same factor.
        doubt: cython.double = PRIOR_SHARE * self._rest[0, 0] + 1
        ahead *= (spent + doubt) / (self._foreseen + doubt)
        if abs(spent + ahead - self._target) < TOLERANCE * (self._target + ahead):
            return 0
        wanted: cython.double = factor * pow(ahead / max(self._target - spent, 1), 1 / power)
        change: cython.int = lround(64 * min(max(wanted, 0.8), 1.3)) - 64 - stretch
        return min(max(change, -8), 7)
