"""The code-blocks of reversible JPEG 2000 (ITU-T T.800); see docs/format/jpeg-2000.md.

Packet headers and markers are not made here. A recipe's patch holds them, and puts the bytes of
the code-blocks between them, so layers and progression orders need no code of their own.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.code_block_kernel import encode_blocks
from tsvq_codec.codestreams.wavelet_kernel import transform
from tsvq_codec.cuts import even_ranges
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_CODE_BLOCKS
from tsvq_codec.threads import thread_map
from tsvq_codec.wire import Bytes, Reader, Writer

_LARGEST_COORDINATE = 0xFFFFFFFF
# Tiles and code-blocks may be tiny only in a small frame, so that time grows with the samples.
_FREE_TILES, _PIXELS_A_TILE = 256, 256
_FREE_BLOCKS, _SAMPLES_A_BLOCK = 1 << 14, 8
_SAMPLES_A_JOB = 1 << 16  # a thread is not worth waking for fewer

Block = tuple[int, int, int, int, int, int]  # left, top, columns, rows, spacing, orientation


class Axis(NamedTuple):
    """How the reference grid is cut, across or down."""

    origin: int  # of the image
    tile_origin: int
    tile_size: int

    def tiles(self, length: int) -> list[range]:
        first = self.origin + self.tile_size - (self.origin - self.tile_origin) % self.tile_size
        end = self.origin + length
        cuts = [self.origin, *range(first, end, self.tile_size), end]
        return [range(start, stop) for start, stop in pairwise(cuts)]


class Channel(NamedTuple):
    precision: int
    signed: bool
    block_width_log2: int
    block_height_log2: int
    style: int  # the code-block style's six bits
    precincts: bytes  # a byte for each resolution, as a COD segment has them


class Parameters(NamedTuple):
    across: Axis
    down: Axis
    colour_transform: bool
    channels: tuple[Channel, ...]

    def write(self, writer: Writer) -> None:
        writer.unsigned(*self.across, *self.down, self.colour_transform)
        for channel in self.channels:
            writer.unsigned(*channel[:-1])
            writer.counted(channel.precincts)

    @classmethod
    def read(cls, reader: Reader, channels: int) -> "Parameters":
        across, down = (
            Axis(*(reader.unsigned(_LARGEST_COORDINATE, least) for least in (0, 0, 1)))
            for _ in range(2)
        )
        colour_transform = bool(reader.unsigned(int(channels >= 3)))
        return cls(across, down, colour_transform, tuple(_channel(reader) for _ in range(channels)))


def _channel(reader: Reader) -> Channel:
    precision, signed = reader.unsigned(24, least=1), bool(reader.unsigned(1))
    width_log2 = reader.unsigned(10, least=2)
    height_log2 = reader.unsigned(12 - width_log2, least=2)
    style, precincts = reader.unsigned(63), bytes(reader.counted())
    if not 1 <= len(precincts) <= 33 or not all(size & 15 and size >> 4 for size in precincts[1:]):
        raise FormatError("damaged: the precincts are not valid")
    return Channel(precision, signed, width_log2, height_log2, style, precincts)


def encode(reader: Reader, values: NDArray[np.uint16], threads: int) -> Bytes:
    """The bytes of every code-block, by channel, tile, resolution, precinct and subband."""
    rows, columns, count = values.shape
    parameters = Parameters.read(reader, count)
    left, top = parameters.across.origin, parameters.down.origin
    tiles_down, tiles_across = parameters.down.tiles(rows), parameters.across.tiles(columns)
    if len(tiles_down) * len(tiles_across) > _FREE_TILES + rows * columns // _PIXELS_A_TILE:
        raise LimitError("a JPEG 2000 frame has too many tiles")
    tiles = tuple(product(tiles_down, tiles_across))
    most_blocks = min(_FREE_BLOCKS + rows * columns // _SAMPLES_A_BLOCK, MAX_CODE_BLOCKS)
    jobs = []
    for channel, plane in zip(parameters.channels, _planes(parameters, values), strict=True):
        blocks = _all_blocks(channel, tiles, most_blocks) - (left, top, 0, 0, 0, 0)
        for ys, xs in tiles:
            tile = plane[ys.start - top : ys.stop - top, xs.start - left : xs.stop - left]
            transform(tile, xs.start, ys.start, len(channel.precincts) - 1)
        shares = even_ranges(len(blocks), 1 + plane.size // _SAMPLES_A_JOB if threads > 1 else 1)
        jobs += [(plane, blocks[share.start : share.stop], channel.style) for share in shares]
    return b"".join(thread_map(lambda job: encode_blocks(*job), jobs, threads))


@lru_cache(maxsize=4)  # the frames of a series are nearly always cut alike
def _all_blocks(
    channel: Channel, tiles: tuple[tuple[range, range], ...], most: int
) -> NDArray[np.int64]:
    found = (block for ys, xs in tiles for block in _blocks(channel, xs, ys))
    blocks: NDArray[Any] = np.fromiter(islice(found, most + 1), (np.int64, 6))
    if len(blocks) > most:
        raise LimitError("a JPEG 2000 frame has too many code-blocks")
    return blocks


def _planes(parameters: Parameters, values: NDArray[np.uint16]) -> list[NDArray[np.int32]]:
    """Each channel around zero, after the reversible colour transform if there is one."""
    planes = []
    for number, channel in enumerate(parameters.channels):
        plane = values[:, :, number].astype(np.int32)
        if channel.signed:
            sign_bit = 1 << (min(channel.precision, 16) - 1)
            plane ^= sign_bit
            plane -= sign_bit
        else:
            plane -= 1 << (channel.precision - 1)
        planes.append(plane)
    if parameters.colour_transform:
        red, green, blue = planes[:3]
        planes[:3] = (red + 2 * green + blue) >> 2, blue - green, red - green
    return planes


def _blocks(channel: Channel, xs: range, ys: range) -> Iterator[Block]:
    """A tile's code-blocks. Coefficients keep their places on the reference grid."""
    levels = len(channel.precincts) - 1
    for resolution, precinct in enumerate(channel.precincts):
        detail = int(resolution > 0)
        spacing = 1 << (levels - resolution + detail)
        width, height = (spacing << (log2 - detail) for log2 in (precinct & 15, precinct >> 4))
        for down, across in product(_cut(ys, height), _cut(xs, width)):
            for orientation in (1, 2, 3) if detail else (0,):
                columns = _spans(across, spacing, orientation & 1, channel.block_width_log2)
                rows = _spans(down, spacing, orientation >> 1, channel.block_height_log2)
                for y, x in product(rows, columns):
                    yield x.start, y.start, len(x), len(y), spacing, orientation


def _cut(span: range, size: int) -> list[range]:
    """`span`, cut at each multiple of `size`."""
    starts = range(span.start - span.start % size, span.stop, size)
    return [range(max(start, span.start), min(start + size, span.stop)) for start in starts]


def _spans(precinct: range, spacing: int, high_pass: int, block_log2: int) -> list[range]:
    """Where the coefficients of each code-block lie along one axis."""
    offset = high_pass * spacing // 2
    spans = (
        range(part.start + (offset - part.start) % spacing, part.stop, spacing)
        for part in _cut(precinct, spacing << block_log2)
    )
    return [span for span in spans if span]
