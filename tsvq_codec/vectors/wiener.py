"""Fits Wiener (least-squares) weights. Only encoders and trainers do this, never a decoder."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]


def solve_weights(covariance: NDArray[Any], cross: NDArray[Any], ridge: float = 1e-6) -> Reals:
    """Solve the normal equations (... x m x m, and ... x m x outputs), one system or a stack.

    `ridge`, as a share of the mean variance, keeps the weights small where features are dependent.
    """
    size = covariance.shape[-1]
    variance = np.trace(covariance, axis1=-2, axis2=-1)[..., None, None] / size
    damped = covariance + np.eye(size) * (ridge * variance + 1e-12)
    return np.linalg.solve(damped, cross).astype(np.float64)


def fit_weights(
    features: NDArray[Any],
    targets: NDArray[Any],
    importance: NDArray[Any] | None = None,
    ridge: float = 1e-6,
) -> Reals:
    """The weights with which ``features @ weights`` comes nearest to `targets`.

    Features are n x m and targets n or n x outputs. Each row's squared error counts by its
    `importance`, for which inverse local variance is the usual choice.
    """
    features = np.asarray(features, np.float64)
    scaled = features if importance is None else features * importance[:, None]
    cross = scaled.T @ targets.reshape(len(targets), -1)
    return solve_weights(scaled.T @ features, cross, ridge).reshape(-1, *targets.shape[1:])
