"""PNG files: their samples, and the chunks before and after them, which are kept as they are."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.group_header import is_wide
from tsvq_codec.errors import InputError
from tsvq_codec.formats.image import CutShort, FileInfo, Image, Unmodelled, check_limits
from tsvq_codec.formats.image_format import ImageFormat, Outline
from tsvq_codec.formats.samples import SampleLayout
from tsvq_codec.limits import MAX_HEADER_BYTES
from tsvq_codec.storage.source import Source
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_IHDR = struct.Struct(">IIBBBBB")
_IHDR_END = 33
_SAMPLES = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type
# Each interlaced pass: its first column and row, and its steps across and down.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
_DAMAGED = "a damaged PNG file"
# A capital last letter marks a chunk that may depend on the image data, and that an editor must
# not copy unless it knows it. These are known, and hold however the samples are deflated.
_KNOWN_CHUNKS = frozenset(
    b"IHDR PLTE IDAT IEND tRNS cHRM gAMA iCCP sBIT sRGB cICP mDCV cLLI bKGD hIST sPLT tIME"
    b" pCAL sCAL sTER".split()
)


class Png(ImageFormat):
    name = "PNG"

    def recognises(self, start: bytes) -> bool:
        return start.startswith(SIGNATURE)

    def describe(self, source: Source, start: bytes) -> Image:
        chunks = {kind: (start, end) for kind, start, end in _chunks(source)}
        if chunks.get(b"IHDR") != (8, _IHDR_END) or b"IDAT" not in chunks:
            raise Unmodelled(_DAMAGED)
        columns, rows, depth, colour, *methods = _IHDR.unpack(source.read(16, _IHDR.size))
        if colour == 3:
            raise Unmodelled("palette indices")
        if colour not in _SAMPLES or not rows * columns or methods not in ([0, 0, 0], [0, 0, 1]):
            raise Unmodelled(_DAMAGED)
        if depth not in (8, 16) or (depth == 16 and colour):
            raise Unmodelled(f"a {depth}-bit PNG{' with colour or alpha' if colour else ''}")
        if b"acTL" in chunks:
            raise Unmodelled("an animated PNG")
        alpha = bool(colour & 4)
        check_limits((1, _SAMPLES[colour], rows, columns))
        padding = never_lossy = None
        if b"tRNS" in chunks and colour:
            never_lossy = "a transparent colour"
        elif b"tRNS" in chunks:
            transparent = int.from_bytes(source.read(chunks[b"tRNS"][0] + 8, 2)) % (1 << depth)
            padding = (transparent, transparent)
        shape = (1, _SAMPLES[colour] - alpha, rows, columns)
        layout = SampleLayout(png=True, big_endian=True, alpha=alpha)
        dtype = np.dtype(f"u{depth // 8}")
        return Image(source, shape, dtype, layout, Png.name, padding, never_lossy=never_lossy)

    def identify(self, source: Source, start: bytes, with_references: bool) -> FileInfo:
        found = super().identify(source, start, with_references)
        if found.image:
            for kind, _, _ in _chunks(source):
                if kind not in _KNOWN_CHUNKS and (kind[:1].isupper() or kind[3:].isupper()):
                    reason = f"its {kind.decode()} chunk may depend on the compressed data"
                    return FileInfo(source, reason=reason, readable=found.image)
        return found

    def read_frames(self, image: Image, first: int, count: int) -> Iterator[bytes]:
        yield _read_samples(image)

    def envelope(self, image: Image) -> tuple[bytes, bytes]:
        """The bytes before and after the IDAT chunks, for samples that are not interlaced."""
        source, spans = image.source, _data_chunks(image.source)
        head = source.read(0, spans[0][0])
        if head[8:_IHDR_END] != _chunk(b"IHDR", head[16:29]):
            raise Unmodelled(_DAMAGED)
        start = SIGNATURE + _chunk(b"IHDR", head[16:28] + b"\0")
        return start + head[_IHDR_END:], source.read(spans[-1][1], source.size)

    def array_in(self, source: Source) -> NDArray[Any]:
        from PIL.PngImagePlugin import PngImageFile

        try:
            with PngImageFile(io.BytesIO(source.read(0, source.size))) as picture:
                check_limits((1, len(picture.getbands()), picture.height, picture.width))
                return np.array(picture)
        except (OSError, SyntaxError, ValueError, zlib.error) as error:
            raise InputError(f"its pixels cannot be read: {error}") from None

    def shape_frames(
        self, head: bytes, frames: NDArray[Any], layout: SampleLayout
    ) -> NDArray[Any] | None:
        if len(head) < _IHDR_END:
            return None
        columns, rows, _, colour, *_ = _IHDR.unpack_from(head, 16)
        if frames.shape != (1, _SAMPLES.get(colour), rows, columns):
            return None
        return frames[0, 0] if colour == 0 else np.ascontiguousarray(frames[0].transpose(1, 2, 0))

    def outline(self, head: bytes, tail: bytes | None, layout: SampleLayout) -> Outline:
        raise InputError("a PNG file has one frame, so nothing of it can be salvaged")

    def frame_count(self, head: bytes) -> int:
        return 1


def _chunk(kind: bytes, data: Bytes) -> bytes:
    check = zlib.crc32(data, zlib.crc32(kind))
    return b"".join([len(data).to_bytes(4), kind, data, check.to_bytes(4)])


def _chunks(source: Source) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, start and end, up to IEND."""
    at, kind, window, window_start = len(SIGNATURE), b"", b"", 0
    while kind != b"IEND":
        if at + 8 > window_start + len(window):
            window, window_start = source.read(at, 1 << 16), at
        start = window[at - window_start :][:8]
        kind, end = start[4:], at + 12 + int.from_bytes(start[:4])
        if len(start) == 8 and not kind.isalpha():
            raise Unmodelled(_DAMAGED)
        if end > source.size:
            raise CutShort(f"{_DAMAGED}: it is cut short")
        yield kind, at, end
        at = end


def _data_chunks(source: Source) -> list[tuple[int, int]]:
    spans = [(start, end) for kind, start, end in _chunks(source) if kind == b"IDAT"]
    length = spans[-1][1] - spans[0][0]
    if length != sum(end - start for start, end in spans):
        raise Unmodelled(_DAMAGED)
    if source.size - length > MAX_HEADER_BYTES or length > 1 << 30:
        raise Unmodelled("a PNG file past the size limit")
    return spans


def _read_samples(image: Image) -> bytes:
    """Big-endian and interleaved, as PNG has them before filtering."""
    from PIL.PngImagePlugin import PngImageFile

    spans, start = _data_chunks(image.source), image.source.read(0, _IHDR_END)
    origin = spans[0][0]
    data = memoryview(image.source.read(origin, spans[-1][1] - origin))
    chunks = [data[first - origin + 4 : end - origin] for first, end in spans]
    if any(zlib.crc32(chunk[:-4]) != int.from_bytes(chunk[-4:]) for chunk in chunks):
        raise Unmodelled(_DAMAGED)
    _, _, rows, columns = image.shape
    pixel_bytes = image.frame_bytes // (rows * columns)
    expected = sum(
        len(range(top, rows, down)) * (1 + pixel_bytes * len(range(left, columns, across)))
        for left, top, across, down in (_ADAM7 if start[28] else [(0, 0, 1, 1)])
        if left < columns
    )
    try:
        # Pillow would fill in missing rows, so it is given only data known to be whole.
        inflater = zlib.decompressobj()
        filtered = inflater.decompress(b"".join(chunk[4:-4] for chunk in chunks), expected + 1)
        if len(filtered) != expected or not inflater.eof:
            raise Unmodelled(_DAMAGED)
        bare = start + _chunk(b"IDAT", zlib.compress(filtered, 0)) + _chunk(b"IEND", b"")
        with PngImageFile(io.BytesIO(bare)) as picture:
            return picture.tobytes("raw", "I;16B" if image.dtype.itemsize == 2 else picture.mode)
    except (OSError, SyntaxError, ValueError, zlib.error):
        raise Unmodelled(_DAMAGED) from None


def png_data(samples: Bytes, rows: int) -> bytes:
    """An IDAT chunk. The filter and level favour speed: the archive is where size counts."""
    lines = np.frombuffer(samples, np.uint8).reshape(rows, -1)
    filtered = np.empty((rows, 1 + lines.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = 2, lines[0]  # filter 2 subtracts the row above
    np.subtract(lines[1:], lines[:-1], out=filtered[1:, 1:])
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return _chunk(b"IDAT", deflater.compress(filtered.data) + deflater.flush())


def png_file(frame: Pixels) -> bytes:
    """A whole file from unsigned channels x rows x columns."""
    if is_wide(frame.dtype):
        raise InputError("PNG cannot hold float pixels, or integers of more than 16 bits")
    channels, rows, columns = frame.shape
    colour = next(kind for kind, samples in _SAMPLES.items() if samples == channels)
    header = _chunk(b"IHDR", _IHDR.pack(columns, rows, 8 * frame.itemsize, colour, 0, 0, 0))
    samples = frame.transpose(1, 2, 0).astype(frame.dtype.newbyteorder(">")).tobytes()
    return SIGNATURE + header + png_data(samples, rows) + _chunk(b"IEND", b"")
