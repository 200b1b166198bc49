"""Tries the codings that a group's patterns suggest, and keeps the smallest."""

from collections.abc import Callable

from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.method import Method
from tsvq_codec.codecs.synthetic.encode.compressing import compress_samples
from tsvq_codec.codecs.synthetic.encode.patterns import Patterns
from tsvq_codec.codecs.synthetic.encode.reducing import find_reduction
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Writer

# Gives a whole lossless group, with the values in the padding range stored as a mask.
ExactCoder = Callable[[Pixels, Padding], bytes]

_MOST_MASK_GAIN = 0.1  # once another coding has saved this share, a mask for text is not tried


class Trials:
    """`best` is the smallest whole group that fits in `most_bytes`, if any does."""

    def __init__(self, pixels: Pixels, most_bytes: int, code_exactly: ExactCoder) -> None:
        self._pixels, self._most_bytes, self._code_exactly = pixels, most_bytes, code_exactly
        self._first_limit = most_bytes
        self.best: bytes | None = None

    def try_all(self, patterns: Patterns) -> None:
        if reduction := find_reduction(self._pixels, patterns):
            reduced = reduction.apply(self._pixels)
            coded = self._code_exactly(reduced, None)
            inner = Trials(reduced, len(coded) - 1, self._code_exactly)
            inner.try_unreduced(Patterns.of(reduced, len(coded)))
            writer = self._start(Method.REDUCED)
            reduction.write(writer)
            self._consider(bytes(writer.data) + (inner.best or coded))
        self.try_unreduced(patterns)

    def try_unreduced(self, patterns: Patterns) -> None:
        if patterns.repeats:
            data = compress_samples(self._pixels, self._most_bytes, patterns.enlarged)
            if data:
                self._consider(bytes(self._start(Method.COMPRESSED).data) + data)
        if patterns.jumps and self._most_bytes > (1 - _MOST_MASK_GAIN) * self._first_limit:
            # Burnt-in text has the highest value, and costs less as a mask than as residuals.
            highest = int(self._pixels.max())
            self._consider(self._code_exactly(self._pixels, (highest, highest)))

    def _start(self, method: Method) -> Writer:
        writer = Writer()
        GroupHeader(method, self._pixels.shape, self._pixels.dtype, None).write(writer)
        return writer

    def _consider(self, data: bytes) -> None:
        if len(data) <= self._most_bytes:
            self.best, self._most_bytes = data, len(data) - 1
