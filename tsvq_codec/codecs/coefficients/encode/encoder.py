"""Encodes the planes of a group of JPEG frames."""

from collections.abc import Sequence

from tsvq_codec.codecs.coefficients.coder import PlaneCoder
from tsvq_codec.codecs.coefficients.planes import Blocks, PlaneForm
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Writer

# Each effort's model, and the chunks that its networks pass over between those they learn from.
_EFFORTS = {"fast": ("jpeg", 63), "default": ("jpeg", 11), "best": ("jpeg", 0)}
_STREAM_SYMBOLS = 1 << 20  # after which a stream is ended, so that its intervals take little memory


class PlaneEncoder(PlaneCoder):
    def __init__(self, model: Model, loop: bool, pause: int) -> None:
        super().__init__(model, loop, pause)
        self._writer = Writer()
        self._writer.unsigned(loop, pause)
        self._stacks_in_stream = 0

    @classmethod
    def for_effort(cls, effort: str, loop: bool) -> "PlaneEncoder":
        purpose, pause = _EFFORTS[effort]
        return cls(default_model(purpose), loop, pause)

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
