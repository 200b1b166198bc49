"""The encoder's choices for one group, as they stand in its header, and what follows from them."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.transform.basis import SIZES, Floats
from tsvq_codec.cuts import even_ranges
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_GROUP_SAMPLES
from tsvq_codec.vectors.rows_kernel import CHUNK, aligned
from tsvq_codec.wire import Reader, Writer

STEP_CODES = 26 * 256  # 256 to an octave, from 1/16 up
MOST_STRIPES = 4096


def step_of(code: int) -> float:
    """The quantizer step that a step code stands for."""
    return math.ldexp(256 + code % 256, code // 256 - 12)


def code_of(step: float) -> int:
    fraction, exponent = math.frexp(step)
    return min(max(round(512 * fraction) + 256 * (exponent + 2), 0), STEP_CODES - 1)


@dataclass(frozen=True)
class BandGrid:
    """The blocks of a group."""

    shape: Shape
    size: int

    @property
    def down(self) -> int:
        return -(-self.shape[2] // self.size)

    @property
    def across(self) -> int:
        return -(-self.shape[3] // self.size)

    @property
    def blocks(self) -> int:
        """The number of blocks in a plane, rounded up to whole vectors of four."""
        return -(-self.down * self.across // 4) * 4

    @property
    def planes(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def fits(self) -> bool:
        """False for a picture so thin and long that its blocks are mostly padding."""
        return self.planes * self.size**2 * self.blocks <= 2 * MAX_GROUP_SAMPLES

    def allocate(self) -> Floats:
        """Planes x bands x blocks, uninitialised but for the spare numbers after each band."""
        # An odd number of cache lines from band to band spreads the bands over the cache's sets.
        pitch = (-(-self.blocks // CHUNK) + 1) | 1
        coefficients: Floats = aligned((self.planes, self.size**2, CHUNK * pitch))
        coefficients[..., self.down * self.across :] = 0
        return coefficients


@dataclass(frozen=True)
class CoefficientLayout:
    grid: BandGrid
    mixes_channels: bool
    stripe_count: int
    step_codes: tuple[int, ...]  # one for each run of slices that are transformed together

    @property
    def runs(self) -> list[range]:
        return even_ranges(self.grid.shape[0], len(self.step_codes))

    @property
    def stripes(self) -> list[range]:
        vectors = even_ranges(self.grid.blocks // 4, self.stripe_count)
        return [range(4 * part.start, 4 * part.stop) for part in vectors]

    @property
    def plane_steps(self) -> list[float]:
        channels, runs = self.grid.shape[1], zip(self.runs, self.step_codes, strict=True)
        return [step_of(code) for run, code in runs for _ in range(len(run) * channels)]

    @property
    def plane_order(self) -> list[tuple[int, float]]:
        """The planes in coding order, in which each follows the one most like it.

        With each comes its depth: from 0 to 1, how high a frequency across planes it holds.
        """
        channels = self.grid.shape[1]
        keys = [
            (channel, frequency, index * channels + channel)
            for channel in range(channels)
            for run in self.runs
            for frequency, index in enumerate(run)
        ]
        return [
            (plane, min(channel + frequency, 4) / 4) for channel, frequency, plane in sorted(keys)
        ]

    def write(self, writer: Writer) -> None:
        runs = len(self.step_codes)
        choices = SIZES.index(self.grid.size) | (self.mixes_channels << 2) | ((runs - 1) << 3)
        writer.unsigned(choices, self.stripe_count, self.step_codes[0])
        writer.signed(*(b - a for a, b in pairwise(self.step_codes)))

    @classmethod
    def read(cls, reader: Reader, shape: Shape, sizes: Collection[int]) -> "CoefficientLayout":
        choices = reader.unsigned(8 * shape[0] - 1)
        grid = BandGrid(shape, SIZES[choices & 3])
        if grid.size not in sizes:
            raise FormatError("damaged: the model has no transform of this size")
        if not grid.fits:
            raise LimitError(f"{shape[2]} x {shape[3]} pixels are too thin for a transform")
        stripes = reader.unsigned(min(grid.blocks // 4, MOST_STRIPES), 1)
        codes = [reader.unsigned(STEP_CODES - 1)]
        for _ in range(choices >> 3):
            codes.append(codes[-1] + reader.signed(-codes[-1], STEP_CODES - 1 - codes[-1]))
        return cls(grid, bool(choices & 4), stripes, tuple(codes))
