"""Encodes the planes of a group of JPEG frames. Unlike the rest here, it is free to change."""

import zlib
from collections.abc import Sequence

import numpy as np

from tsvq_codec.codecs.coefficients.coder import MOST_PACE, PlaneCoder
from tsvq_codec.codecs.coefficients.planes import DIAGONAL, Blocks, PlaneForm
from tsvq_codec.errors import TsvqError
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.threads import require_usual_rounding
from tsvq_codec.wire import Writer

# Each effort's model, and the pace at which its networks learn.
_EFFORTS = {"fast": ("jpeg-fast", 1), "default": ("jpeg", 6), "best": ("jpeg-best", MOST_PACE)}
_STREAM_SYMBOLS = 1 << 20  # after which a stream is ended, so that its intervals take little memory


class PlaneEncoder(PlaneCoder):
    def __init__(self, model: Model, loop: bool, pace: int) -> None:
        super().__init__(model, loop, pace)
        self._writer = Writer()
        self._writer.unsigned(loop, pace)
        self._stacks_in_stream = 0

    @classmethod
    def for_effort(cls, effort: str, loop: bool) -> "PlaneEncoder":
        purpose, pace = _EFFORTS[effort]
        model = default_model(purpose)
        require_usual_rounding()
        if model.parsed(self_test) != model.facts["self_test"]:
            raise TsvqError(
                "the JPEG codec fails its self-test, so other machines could not decode its output"
            )
        return cls(model, loop, pace)

    def encode(self, forms: Sequence[PlaneForm], values: Sequence[Blocks]) -> None:
        """Add a stack, as pictures x rows x columns x 64 for each form."""
        if self.symbols.count >= _STREAM_SYMBOLS:
            self._end_stream()
        self.code(forms, values)
        self._stacks_in_stream += 1

    def finish(self) -> bytes:
        self._end_stream()
        return bytes(self._writer.data)

    def _end_stream(self) -> None:
        self._writer.counted(self.symbols.take_stream())
        self._writer.raw(bytes(self._stacks_in_stream - 1))  # the later stacks have no new stream
        self._stacks_in_stream = 0


def self_test(model: Model) -> int:
    """The CRC-32 of some made-up planes as coded. Encoding does all of the decoder's arithmetic."""
    forms = [PlaneForm(side, side, tuple(range(3, 67))) for side in (8, 4)]
    values = (np.arange(64 * 64).reshape(1, 8, 8, 64) ** 2 % 251 - 125) // (1 + DIAGONAL**2)
    encoder = PlaneEncoder(model, False, MOST_PACE)
    encoder.encode(forms, [values.astype(np.int16), values[:, ::2, ::2].astype(np.int16)])
    return zlib.crc32(encoder.finish())
