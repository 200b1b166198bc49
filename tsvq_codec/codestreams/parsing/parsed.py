"""What reading a codestream gives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.errors import InputError

FrameShape = tuple[int, int, int]  # rows, columns, channels


class Unsupported(InputError):
    """A codestream is valid, but none of the project's encoders writes its kind."""


class Parsed(NamedTuple):
    values: NDArray[np.uint16]  # rows x columns x channels
    parameters: bytes  # for the encoder
    precision: int = 16  # a signed image has its sign in this bit, unless BitsStored is lower
    disputed: bool = False  # whether a decoder that follows the standard gives other values
