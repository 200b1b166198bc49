"""Tries the lossless codings that a group's type and patterns suggest, and keeps the smallest."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tsvq_codec.codecs.group_header import GroupHeader, is_wide
from tsvq_codec.codecs.method import Method
from tsvq_codec.codecs.synthetic.compressed import Compressor
from tsvq_codec.codecs.synthetic.drawn import write_drawn
from tsvq_codec.codecs.synthetic.encode import compressing
from tsvq_codec.codecs.synthetic.encode.patterns import Patterns
from tsvq_codec.codecs.synthetic.encode.ranking import Ranking
from tsvq_codec.codecs.synthetic.encode.reducing import find_reduction
from tsvq_codec.vectors.background import Padding, Pixels
from tsvq_codec.wire import Writer

# Gives a whole group by the lossless codec, with the values in the padding range stored as a mask.
Predictor = Callable[[Pixels, Padding], bytes]

_MOST_MASK_GAIN = 0.1  # once another coding has saved this share, a mask for text is not tried
# Ranks and colours are compared on strips of 8 rows in 128. Ranks are tried on the whole group if
# they take at most this share of the colours' bytes there.
_STRIP_ROWS, _STRIP_PERIOD, _MOST_RANK_SHARE = 8, 128, 1.15
_FEW_VALUES = 4096  # more colours do not lie along a few scales, so their ranks are not smooth
_MOST_TABLE_SHARE = 0.03  # of a group's bytes; a larger table leaves the comparison in doubt
_PIXELS_A_SURE_VALUE = 8  # with fewer pixels for each wide value, byte planes are tried too
# Context mixing takes about five times as long as prediction. It is tried where Zstandard's bytes
# are at most so many times those to beat: on ranks of colours, which prediction suits; on other
# pictures with repeats; and on those of few values that are mostly drawn.
_RANK_MARGIN, _REPEAT_MARGIN, _DRAWN_MARGIN = 1.3, 1.6, 5


@dataclass
class Trials:
    """`best` is the smallest whole group that fits in `most_bytes`, or empty if none does."""

    pixels: Pixels
    predict: Predictor
    effort: str
    most_bytes: int = sys.maxsize
    within: tuple[Method, ...] = ()  # the methods of the groups that will hold this one
    colour_ranks: bool = False  # whether the pixels are ranks of colours
    best: bytes = b""

    def smallest(self) -> bytes:
        """Try all that may suit the group."""
        if is_wide(self.pixels.dtype):
            self._try_wide()
        elif self.pixels.shape[1] == 1 or not self._ranks_suffice():
            self._consider(self.predict(self.pixels, None))
            if self.effort != "fast":
                self.try_patterns(Patterns.of(self.pixels, self.most_bytes))
        return self.best

    def try_patterns(self, patterns: Patterns) -> None:
        """Try the codings that may beat prediction."""
        first_limit = self.most_bytes
        if Method.REDUCED not in self.within:
            self._try_reduction(patterns)
        if patterns.repeats or self.colour_ranks:
            self._try_repeats(patterns)
        if patterns.jumps and self.most_bytes > (1 - _MOST_MASK_GAIN) * first_limit:
            # Burnt-in text has the highest value, and costs less as a mask than as residuals.
            highest = int(self.pixels.max())
            self._consider(self.predict(self.pixels, (highest, highest)))

    def _try_wide(self) -> None:
        if ranking := Ranking.by_slice(self.pixels) or self._ranking:
            self._try_palette(ranking, self._inner(ranking.ranks, Method.PALETTE))
        if not ranking or ranking.table.size * _PIXELS_A_SURE_VALUE > self.pixels.size:
            self._consider(_byte_planes(self.pixels))

    def _ranks_suffice(self) -> bool:
        """Try the ranks of the colours if they look promising, and say whether that settles it."""
        if not (self._few_values and (ranking := self._ranking)):
            return False
        rows = np.arange(self.pixels.shape[2])
        strips = rows[(rows - len(rows) // 2) % _STRIP_PERIOD < _STRIP_ROWS]
        by_rank, by_colour = (
            len(self.predict(each[:2].take(strips, 2), None))
            for each in (ranking.ranks, self.pixels)
        )
        if by_rank > _MOST_RANK_SHARE * by_colour:
            return False
        coded_ranks = self._inner(ranking.ranks, Method.PALETTE)
        self._try_palette(ranking, coded_ranks)
        return by_rank <= by_colour and len(coded_ranks) >= (1 - _MOST_TABLE_SHARE) * len(self.best)

    def _try_reduction(self, patterns: Patterns) -> None:
        if reduction := find_reduction(self.pixels, patterns):
            writer = _start(Method.REDUCED, self.pixels)
            reduction.write(writer)
            self._consider(writer.data + self._inner(reduction.apply(self.pixels), Method.REDUCED))

    def _try_repeats(self, patterns: Patterns) -> None:
        """Zstandard is quick, and shows whether the slower coders of repeats have a chance."""
        # The low bytes of ranks show the same repeats, and compress as 8-bit ranks do.
        probe = self.pixels.astype(np.uint8) if self.colour_ranks else self.pixels
        margin = _RANK_MARGIN if self.colour_ranks else _REPEAT_MARGIN
        if (patterns.drawn or self.effort == "best") and self._few_values:
            margin = _DRAWN_MARGIN
        if compressing.quick_size(probe) > margin * self.most_bytes:
            return
        mixed = True
        if Method.PALETTE in self.within:
            self._consider(_drawn(self.pixels))
        elif ranking := self._ranking:
            self._try_palette(ranking, _drawn(ranking.ranks))
        else:
            mixed = False
        if data := compressing.compress_samples(self.pixels, self.most_bytes, mixed):
            self._consider(_start(Method.COMPRESSED, self.pixels).data + data)

    def _try_palette(self, ranking: Ranking, coded_ranks: bytes) -> None:
        writer = _start(Method.PALETTE, self.pixels)
        writer.unsigned(len(ranking.table), ranking.table.shape[3])
        writer.counted(_byte_planes(ranking.table))
        self._consider(writer.data + coded_ranks)

    @cached_property
    def _ranking(self) -> Ranking | None:
        return Ranking.of(self.pixels)

    @property
    def _few_values(self) -> bool:
        return self._ranking is not None and self._ranking.table.shape[3] <= _FEW_VALUES

    def _inner(self, pixels: Pixels, holder: Method) -> bytes:
        inner = Trials(pixels, self.predict, self.effort, within=(*self.within, holder))
        inner.colour_ranks = self.colour_ranks or pixels.shape[1] < self.pixels.shape[1]
        return inner.smallest()

    def _consider(self, data: bytes | bytearray) -> None:
        if len(data) <= self.most_bytes:
            self.best, self.most_bytes = bytes(data), len(data) - 1


def _start(method: Method, pixels: Pixels) -> Writer:
    writer = Writer()
    GroupHeader(method, pixels.shape, pixels.dtype, None).write(writer)
    return writer


def _drawn(ranks: Pixels) -> bytes:
    writer = _start(Method.COMPRESSED, ranks)
    writer.unsigned(Compressor.DRAWN)
    write_drawn(writer, ranks)
    return bytes(writer.data)


def _byte_planes(pixels: Pixels) -> bytes:
    return bytes(_start(Method.COMPRESSED, pixels).data) + compressing.compress_planes(pixels)
