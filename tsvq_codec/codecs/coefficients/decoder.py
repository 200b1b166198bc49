"""Decodes the planes of a group of JPEG frames."""

from collections.abc import Sequence

import numpy as np

from tsvq_codec.codecs.coefficients.coder import MOST_PACE, PlaneCoder
from tsvq_codec.codecs.coefficients.planes import Blocks, PlaneForm
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Reader


class PlaneDecoder(PlaneCoder):
    def __init__(self, model: Model, reader: Reader) -> None:
        super().__init__(model, bool(reader.unsigned(1)), reader.unsigned(MOST_PACE, least=1))
        self._reader = reader

    def decode(self, forms: Sequence[PlaneForm], pictures: int) -> list[Blocks]:
        """The next stack, as pictures x rows x columns x 64 for each form."""
        if stream := self._reader.counted():
            self.symbols.start_reading(stream)
        if not self.symbols.decoding:
            raise FormatError("damaged: JPEG coefficients have no stream")
        values = [np.empty((pictures, form.rows, form.columns, 64), np.int16) for form in forms]
        self.code(forms, values)
        return values

    def finish(self) -> None:
        self.symbols.finish_reading()
        self._reader.end()
