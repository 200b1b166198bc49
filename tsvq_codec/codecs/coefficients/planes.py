"""A plane is one channel's blocks of coefficients. A block lists them diagonal by diagonal."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Blocks = NDArray[np.int16]  # [pictures x] rows x columns x 64

# The vertical and the horizontal frequency at each place in a block.
DOWN, ACROSS = np.array(sorted(np.ndindex(8, 8), key=sum)).T
DIAGONAL = DOWN + ACROSS
# The place of each coefficient in JPEG's order, which runs backwards along every other diagonal.
ZIGZAG = np.lexsort((np.where(DIAGONAL % 2, DOWN, ACROSS), DIAGONAL))


class PlaneForm(NamedTuple):
    rows: int  # of blocks
    columns: int
    steps: tuple[int, ...]  # of the quantizer, at each place

    @property
    def samples(self) -> int:
        return 64 * self.rows * self.columns


class Plane(NamedTuple):
    """What is known of a plane once it is coded, from which later planes are predicted."""

    form: PlaneForm
    values: Blocks
    misses: Blocks  # how far each value was from its prediction, in eighths of a step
    marks: NDArray[np.uint8]  # each block's last diagonal with a value, plus 16 if it was a copy
