"""Bases of the time-domain lapped transform: a filter across block edges, then a DCT."""

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]


def cosines(size: int) -> Reals:
    """The orthonormal DCT-II, as frequencies x samples."""
    frequency, position = np.ogrid[:size, :size]
    matrix: Reals = np.cos(np.pi * frequency * (position + 0.5) / size) * np.sqrt(2 / size)
    matrix[0] /= np.sqrt(2)
    return matrix


def plain_lapping(size: int, scale: float = 1.4) -> Reals:
    """The closed-form edge filter of Tran, Liang and Tu, from which training starts."""
    half = size // 2
    middles = np.arange(half) + 0.5
    fourth = np.cos(np.pi * np.outer(middles, middles) / half) * np.sqrt(2 / half)
    fourth[0] *= scale
    return np.asarray(cosines(half).T @ fourth)[::-1, ::-1]


def lapped_bases(lapping: Reals) -> tuple[Reals, Reals]:
    """Analysis and synthesis functions (size x 2 size) of one edge filter or of a stack of them.

    The filter acts on the differences between pixels that face each other across an edge, nearest
    first. Synthesis functions have unit norm, so an error costs the same in every coefficient.
    """
    analysis = _functions(lapping)
    synthesis = _functions(np.linalg.inv(lapping).swapaxes(-1, -2))
    norms = np.linalg.norm(synthesis, axis=-1, keepdims=True)
    return analysis * norms, synthesis / norms


def _functions(lapping: Reals) -> Reals:
    half = lapping.shape[-1]
    own, facing = (np.eye(half) + lapping) / 2, (np.eye(half) - lapping) / 2
    first_half = cosines(2 * half)[:, :half] @ np.concatenate([facing[..., ::-1], own], axis=-1)
    signs = (-1.0) ** np.arange(2 * half)[:, None]
    return np.concatenate([first_half, signs * first_half[..., ::-1]], axis=-1)
