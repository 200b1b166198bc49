"""Gradient descent by Adam, for the parts of a model that least squares cannot fit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.floating[Any]]

_MEAN_DECAY = 0.9  # of the running mean of the gradient
_SQUARE_DECAY = 0.99  # of the running mean of its square


class Adam:
    """Moves arrays of parameters in place, one call of `step` for each batch.

    The learning rate rises from nothing over `warm_up_steps`, and falls to nothing at `steps`.
    """

    def __init__(
        self,
        parameters: Sequence[Numbers],
        learning_rate: float,
        steps: int,
        warm_up_steps: int = 20,
        epsilon: float = 1e-9,
    ) -> None:
        self._parameters = parameters
        self._means = [np.zeros_like(each) for each in parameters]
        self._squares = [np.zeros_like(each) for each in parameters]
        self._learning_rate, self._epsilon = learning_rate, epsilon
        self._steps, self._warm_up_steps = steps, warm_up_steps
        self._done = 0

    def step(self, gradients: Sequence[Numbers]) -> None:
        """Take one step against `gradients`, which has an array for each array of parameters."""
        self._done += 1
        rate = self._learning_rate * min(self._done / self._warm_up_steps, 1)
        rate *= 1 - self._done / self._steps
        # The running means start at zero, which this makes up for.
        rate *= math.sqrt(1 - _SQUARE_DECAY**self._done) / (1 - _MEAN_DECAY**self._done)
        for values, gradient, mean, square in zip(
            self._parameters, gradients, self._means, self._squares, strict=True
        ):
            mean += (1 - _MEAN_DECAY) * (gradient - mean)
            square += (1 - _SQUARE_DECAY) * (gradient * gradient - square)
            values -= rate * mean / (np.sqrt(square) + self._epsilon)
