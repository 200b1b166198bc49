"""Cuts an array into blocks, each of which is a vector, and puts it together again."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsvq_codec.errors import InputError, UsageError


def blocks(image: ArrayLike, block: Sequence[int]) -> NDArray[Any]:
    """The image's blocks as n x k vectors. Blocks, and the pixels in each, go by rows.

    `block` has a side for each axis. The last rows and columns are repeated to fill out the blocks.
    """
    array = np.asarray(image)
    counts = _counts(array.shape, block)
    array = np.pad(array, [(0, extra) for extra in -np.array(array.shape) % block], "edge")
    array = array.reshape(np.column_stack([counts, block]).ravel())
    outer = np.arange(0, array.ndim, 2)
    return array.transpose(*outer, *outer + 1).reshape(-1, math.prod(block))


def unblock(vectors: ArrayLike, shape: Sequence[int], block: Sequence[int]) -> NDArray[Any]:
    """The image of this `shape` whose `blocks` are these vectors."""
    array, counts = np.asarray(vectors), _counts(shape, block)
    if array.shape != (wanted := (math.prod(counts), math.prod(block))):
        raise InputError(f"that image needs vectors of shape {wanted}, not {array.shape}")
    interleaved = np.arange(2 * len(block)).reshape(2, -1).T.ravel()
    whole = (
        array.reshape(*counts, *block).transpose(interleaved).reshape(np.multiply(counts, block))
    )
    return whole[tuple(slice(side) for side in shape)]


def _counts(shape: Sequence[int], block: Sequence[int]) -> list[int]:
    """Of the blocks along each axis."""
    if np.shape(block) != (len(shape),) or not all(
        isinstance(n, Integral) and n > 0 for n in block
    ):
        raise UsageError(f"block needs a whole number above 0 for each axis of {tuple(shape)}")
    if not len(shape) or min(shape) < 1:
        raise InputError("the image is empty")
    return [-(-int(side) // int(size)) for side, size in zip(shape, block, strict=True)]
