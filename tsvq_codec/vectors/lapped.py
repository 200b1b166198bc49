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
    synthesis = _functions(np.asarray(np.linalg.inv(lapping), np.float64).swapaxes(-1, -2))
    norms = np.linalg.norm(synthesis, axis=-1, keepdims=True)
    return analysis * norms, synthesis / norms


def folded(analysis: Reals, synthesis: Reals) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The square matrices that `lapped_kernel` takes for these functions."""
    size = len(analysis)
    near, far = synthesis[:, size : size + size // 2], synthesis[:, : size + size // 2 - 1 : -1]
    pairs = np.stack([near + far, near - far], axis=-1).reshape(size, size) / 2
    return analysis[:, :size].T.astype(np.float32, order="C"), pairs.astype(np.float32)


def _functions(lapping: Reals) -> Reals:
    half = lapping.shape[-1]
    own, facing = (np.eye(half) + lapping) / 2, (np.eye(half) - lapping) / 2
    first_half = cosines(2 * half)[:, :half] @ np.concatenate([facing[..., ::-1], own], axis=-1)
    signs = (-1.0) ** np.arange(2 * half)[:, None]
    return np.concatenate([first_half, signs * first_half[..., ::-1]], axis=-1)
