"""What NIfTI and NumPy files have in common: a header, and then one array of any type."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.group_header import is_wide
from tsvq_codec.errors import InputError
from tsvq_codec.formats import gzipped
from tsvq_codec.formats.image import CutShort, Image, Unmodelled, check_limits
from tsvq_codec.formats.image_format import ImageFormat, Outline
from tsvq_codec.formats.label_maps import is_label_map
from tsvq_codec.formats.samples import WIDE_TYPES, SampleLayout, join_samples, split_samples
from tsvq_codec.limits import MAX_HEADER_BYTES, MAX_INFLATED_BYTES
from tsvq_codec.storage.source import Source
from tsvq_codec.vectors.background import Pixels

HEADER_READ_BYTES = 1 << 14  # holds the fields of any header that is accepted

_NARROW_TYPES = ("b1", "i1", "u1", "i2", "u2")
_CHUNK_BYTES = 1 << 22  # read at a time
# Frames smaller than this are joined into one, since each group and each frame has a fixed cost.
_FEWEST_FRAME_SAMPLES = 256
_MOST_JOINED_SAMPLES = 1 << 23
_FRAMES_TO_JUDGE = 16  # whether an array is a label map

Content = Source | gzipped.GzipContent


class ArrayHeader(NamedTuple):
    start: int  # of the array in the file
    dtype: np.dtype[Any]  # of an element, which for colour may have a field for each channel
    shape: tuple[int, ...]
    fortran_order: bool
    axes: tuple[int, ...]  # the lengths of the axes other than the channels', slowest first
    channels: int = 1
    planar: bool = False
    never_lossy: str | None = None  # the reason, if the header gives one

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize

    @property
    def sample_type(self) -> np.dtype[Any]:
        return self.dtype[0] if self.dtype.names and self.channels > 1 else self.dtype

    @property
    def own_frames_shape(self) -> Shape:
        """The two fastest axes are the rows and columns, and all others count frames."""
        *outer, rows, columns = (1, 1, *(length for length in self.axes if length != 1))
        return math.prod(outer), self.channels, rows, columns

    @property
    def frames_shape(self) -> Shape:
        frames, channels, rows, columns = self.own_frames_shape
        tiny = rows * columns < _FEWEST_FRAME_SAMPLES and not self.planar
        if tiny and frames * rows * columns <= _MOST_JOINED_SAMPLES:
            return 1, channels, frames * rows, columns
        return frames, channels, rows, columns


class ArrayFormat(ImageFormat):
    @abstractmethod
    def parse(self, start: bytes) -> ArrayHeader:
        """The header at the start of a file's content. Raises `Unmodelled` if it is damaged."""

    def describe(self, source: Source, start: bytes) -> Image:
        header = self._header_of(start)
        image = self.describe_array(source, header, start.startswith(gzipped.SIGNATURE))
        if not image.continuous_tone:
            return image
        if header.never_lossy or is_label_map(self._spread_frames(image)):
            reason = header.never_lossy or "a mask or a label map, by its values"
            return replace(image, never_lossy=reason, continuous_tone=False)
        return image

    def describe_array(self, source: Source, header: ArrayHeader, gzip: bool) -> Image:
        """Reads all samples if they are wide or gzipped. Raises `Unmodelled` as `describe` does."""
        content = _content_of(source, header, gzip)
        shape, stored = header.frames_shape, header.sample_type
        code = stored.str[1:]
        try:
            extent = _range_of_whole_values(content, header) if code in WIDE_TYPES else None
        finally:
            # This comes second so that a gzip file is inflated once, but its errors come first.
            size = self._checked_size(content, header)
        if code not in (*_NARROW_TYPES, *WIDE_TYPES):
            raise Unmodelled(f"values of type {stored.name}")
        if not math.prod(shape):
            raise Unmodelled("an empty array")
        if size - header.end + header.start > MAX_HEADER_BYTES:
            raise Unmodelled(f"more than {MAX_HEADER_BYTES} bytes besides its pixels")
        check_limits(shape)
        layout = SampleLayout(planar=header.planar, big_endian=stored.str[0] == ">", gzip=gzip)
        dtype, never_lossy = np.dtype(code.replace("b", "u")), None
        if extent:
            dtype, offset = _narrow_type(*extent)
            layout = layout._replace(wide=code, offset=offset)
            if stored.kind == "f" and max(map(abs, extent)) > 2 << np.finfo(stored).nmant:
                never_lossy = "floats too large to hold every whole number"
        elif code == "b1":
            never_lossy = "a mask"
        elif is_wide(dtype):
            never_lossy = "values that are not whole numbers within a range of 16 bits"
        return Image(
            source,
            shape,
            dtype,
            layout,
            self.name,
            pixel_start=None if gzip else header.start,
            never_lossy=never_lossy,
            continuous_tone=not is_wide(dtype),
            joined=shape != header.own_frames_shape,
            inflated=(header.start, size) if gzip else None,
        )

    def read_frames(self, image: Image, first: int, count: int) -> Iterator[bytes]:
        if not image.inflated:
            yield from super().read_frames(image, first, count)
            return
        content, size = gzipped.gzip_content(image.source), image.frame_bytes
        step = max(1, _CHUNK_BYTES // size)
        for at in range(first, first + count, step):
            yield content.read(image.inflated[0] + at * size, min(step, first + count - at) * size)

    def envelope(self, image: Image) -> tuple[bytes, bytes]:
        if not image.inflated:
            return super().envelope(image)
        content, (start, size) = gzipped.gzip_content(image.source), image.inflated
        end = start + image.shape[0] * image.frame_bytes
        return content.read(0, start), content.read(end, size - end)

    def frame_places(self, image: Image) -> list[Sequence[Hashable]] | None:
        """Of four or more axes, the slowest may be time, or the slowest two, and so on."""
        header = self._header_of(image.source.read(0, HEADER_READ_BYTES))
        frames, period = image.shape[0], image.shape[0]
        readings: list[Sequence[Hashable]] = []
        for length in header.axes:
            if period % length or (period := period // length) == 1:
                break
            if length > 1:
                readings.append([number % period for number in range(frames)])
        return readings

    def array_in(self, source: Source) -> NDArray[Any]:
        start = source.read(0, HEADER_READ_BYTES)
        header = self._header_of(start)
        content = _content_of(source, header, start.startswith(gzipped.SIGNATURE))
        self._checked_size(content, header)
        if not header.dtype.itemsize:
            raise InputError("it has no pixels: its elements are empty")
        return _shaped(bytearray(content.read(header.start, header.end - header.start)), header)

    def shape_frames(
        self, head: bytes, frames: NDArray[Any], layout: SampleLayout
    ) -> NDArray[Any] | None:
        try:
            header = self.parse(head)
        except Unmodelled:
            return None
        samples = join_samples(frames, None, layout)
        if not samples or len(samples) != header.end - header.start:
            return None
        return _shaped(samples, header)

    def shape_frame(self, head: bytes, values: NDArray[Any], layout: SampleLayout) -> NDArray[Any]:
        header = self.parse(head)
        frame = np.frombuffer(join_samples(values, None, layout), header.dtype)
        _, channels, rows, columns = values.shape
        if frame.size == rows * columns:
            frame = frame.reshape(rows, columns)
        elif layout.planar:
            frame = frame.reshape(channels, rows, columns)
        else:
            frame = frame.reshape(rows, columns, channels)
        return frame.T if header.fortran_order else frame

    def outline(self, head: bytes, tail: bytes | None, layout: SampleLayout) -> Outline:
        header, frames = self.parse(head), self.frame_count(head)
        return Outline(head, frames, (header.end - header.start) // max(1, frames), tail or b"")

    def frame_count(self, head: bytes) -> int:
        shape = self.parse(head).frames_shape
        check_limits(shape)
        return shape[0]

    def _header_of(self, start: bytes) -> ArrayHeader:
        return self.parse(gzipped.content_start(start, HEADER_READ_BYTES))

    def _checked_size(self, content: Content, header: ArrayHeader) -> int:
        """The content's size. Raises `CutShort` unless the array is all there."""
        most = header.end + MAX_HEADER_BYTES
        size = content.size if isinstance(content, Source) else content.measure(most)
        if size < header.end:
            raise CutShort(f"a damaged {self.name} file: it is cut short")
        return size

    def _spread_frames(self, image: Image) -> Iterator[Pixels]:
        """Some frames from all through the image, the middle ones first."""
        count = image.shape[0]
        numbers = {(2 * n + 1) * count // (2 * _FRAMES_TO_JUDGE) for n in range(_FRAMES_TO_JUDGE)}
        for number in sorted(numbers, key=lambda number: abs(2 * number - count)):
            data = b"".join(self.read_frames(image, number, 1))
            yield split_samples(data, image.shape[1:], image.dtype, image.layout, None)[0][0]


def _content_of(source: Source, header: ArrayHeader, gzip: bool) -> Content:
    if gzip and header.end > MAX_INFLATED_BYTES:
        raise Unmodelled(f"it would inflate to more than {MAX_INFLATED_BYTES} bytes")
    return gzipped.gzip_content(source) if gzip else source


def _shaped(samples: bytearray | memoryview, header: ArrayHeader) -> NDArray[Any]:
    elements = np.frombuffer(samples, header.dtype)
    return elements.reshape(header.shape, order="F" if header.fortran_order else "C")


def _range_of_whole_values(content: Content, header: ArrayHeader) -> tuple[int, int] | None:
    """None unless all samples are whole numbers that span at most 16 bits."""
    ends: list[int] = []
    for at in range(header.start, header.end, _CHUNK_BYTES):
        count = min(_CHUNK_BYTES, header.end - at)
        if len(data := content.read(at, count)) < count:
            return None  # `_checked_size` reports it
        samples = np.frombuffer(data, header.dtype)
        if samples.dtype.kind == "f" and not _are_whole(samples):
            return None
        ends += int(samples.min()), int(samples.max())
        ends = [min(ends), max(ends)]
        if ends[1] - ends[0] >= 1 << 16 or max(map(abs, ends)) >= 1 << 62:
            return None
    return (ends[0], ends[1]) if ends else None


def _are_whole(samples: NDArray[Any]) -> bool:
    """Minus zero does not count as whole, since it would come back as plus zero."""
    if not np.isfinite(samples).all():
        return False
    return bool((np.rint(samples) == samples).all() and not np.signbit(samples[samples == 0]).any())


def _narrow_type(low: int, high: int) -> tuple[np.dtype[Any], int]:
    """A 16-bit type for these values, and the offset to take from them, if they need one."""
    if low >= -(1 << 15) and high < 1 << 15:
        return np.dtype("i2"), 0
    return np.dtype("u2"), 0 if low >= 0 and high < 1 << 16 else low
