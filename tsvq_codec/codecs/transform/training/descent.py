"""Gradient descent, for the parts of a model that least squares cannot fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.floating[Any]]


def descend(
    start: Numbers, gradient: Callable[[Numbers], Numbers], steps: int, pace: float
) -> Numbers:
    """Adam, at a pace that falls to nothing. `gradient` draws its own batches."""
    point, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for step in range(1, steps + 1):
        slope = gradient(point)
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope * slope - square)
        length = pace * min(step / 20, 1) * (1 - step / steps)
        length *= math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        point -= length * mean / (np.sqrt(square) + 1e-9)
    return point
