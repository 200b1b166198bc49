"""What a predictor's three coordinates mean: how widely a block's residual is expected to spread.

They give the standard deviation of each of the block's cosine patterns. The first coordinate is
the overall size, the second favours smooth patterns over fine ones, and the third favours one
direction over the other.
"""

from itertools import product

import numpy as np

from tsvq_codec.codecs.tree.encode.search import SLOPE
from tsvq_codec.codecs.tree.estimators import Block, Floats

# The error that an ideal quantizer leaves at this slope. A smaller variance is not worth a bit.
FLOOR = float(SLOPE / (2 * np.log(2)))
# The class table's shape, and its cells to an octave and its cell at zero along each axis.
TABLE_SHAPE = 56, 8, 7
CELLS_AN_OCTAVE = np.array([5, 3, 3], np.float32)
CELL_AT_ZERO = np.array([24, 1.5, 3.5], np.float32)


def patterns(block: Block) -> Floats:
    """The orthonormal cosine patterns, as pixels x patterns."""
    down, across = (
        np.cos(np.outer(np.arange(side) + 0.5, np.arange(side)) * np.pi / side) for side in block
    )
    basis = np.kron(down, across)
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


def octaves_by_coordinate(block: Block) -> Floats:
    """Coordinates x patterns: what each adds to log2 of the standard deviations."""
    down, across = np.array(list(product(*map(range, block))), np.float32).T
    height, width = (max(side - 1, 1) for side in block)
    fineness, direction = down / height + across / width, down / height - across / width
    return np.array([np.ones_like(down), fineness.mean() - fineness, direction], np.float32)


def cell_variances(block: Block) -> Floats:
    """Cells of the class table x patterns."""
    centres = np.indices(TABLE_SHAPE).reshape(3, -1).T + 0.5
    octaves = (centres - CELL_AT_ZERO) / CELLS_AN_OCTAVE @ octaves_by_coordinate(block)
    return np.asarray(np.exp2(2 * octaves), np.float32)
