"""Splits compressed DICOM frames into their samples and the recipes that rebuild them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.parsing.markers import (
    FRAME_MARKERS,
    LOSSLESS_FRAME,
    START_OF_IMAGE,
    segments_to_scan,
)
from tsvq_codec.codestreams.parsing.parsed import Parsed, Unsupported
from tsvq_codec.codestreams.recipe import Encoder, make_recipe
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.formats.dicom.encapsulated import find_frames, fragments_of
from tsvq_codec.formats.dicom.header import read_header
from tsvq_codec.formats.image import Image, Unmodelled


def frame_bounds(image: Image) -> list[int]:
    """Where in the file each frame's first fragment starts, and where the last frame ends."""
    return find_frames(image.source, read_header(image.source), image.shape[0])


def split_frame(image: Image, stored: bytes, threads: int = 1) -> tuple[bytes, bytes]:
    """A frame's samples, and a recipe that has been seen to rebuild `stored` from them.

    The samples are interleaved little-endian words. Raises `Unmodelled` with the reason if the
    frame can only be stored.
    """
    fragments = fragments_of(stored)
    try:
        encoder, parsed = parse_frame(image, b"".join(fragments), threads)
        samples, value_bits = to_samples(image, parsed.values, parsed.sign_bit)
        recipe, rebuilt = make_recipe(
            fragments, samples, encoder, value_bits, parsed.parameters, threads
        )
    except (Unsupported, LimitError) as error:
        raise Unmodelled(f"its pixels cannot be rebuilt ({error})") from None
    except FormatError as error:
        raise Unmodelled(f"its pixels cannot be decoded ({error})") from None
    if rebuilt != stored:
        raise Unmodelled("its pixels cannot be rebuilt (the result differs)")
    return samples.tobytes(), recipe


def parse_frame(image: Image, stream: bytes, threads: int) -> tuple[Encoder, Parsed]:
    """The codestream's own first bytes decide how it is read, since transfer syntaxes lie."""
    _, channels, rows, columns = image.shape
    if stream.startswith(START_OF_IMAGE):
        kinds = FRAME_MARKERS.intersection(dict(segments_to_scan(stream, 0)[0]))
        if kinds == {LOSSLESS_FRAME}:
            from tsvq_codec.codestreams.parsing import jpeg_lossless

            return Encoder.JPEG_LOSSLESS, jpeg_lossless.parse(stream, (rows, columns, channels))
    raise Unsupported("no encoder for its kind of codestream")


def to_samples(image: Image, values: NDArray[np.uint16], sign_bit: int) -> tuple[NDArray[Any], int]:
    """Samples of the image's type, and how many of their low bits the codestream holds.

    JPEG and JPEG-LS know no signs, so a signed value comes as a bit pattern. Its sign is extended,
    unless the bits above hold something, such as an overlay.
    """
    allocated, highest = 8 * image.dtype.itemsize, int(values.max())
    if highest >> allocated:
        raise FormatError("a frame does not match the header")
    samples = values.astype(f"<u{image.dtype.itemsize}", copy=False)
    samples = samples.view(image.dtype.newbyteorder("<"))
    if image.dtype.kind == "i":
        for bits in sorted({image.layout.bits or allocated, sign_bit + 1}):
            if bits < allocated and not highest >> bits:
                return samples << (allocated - bits) >> (allocated - bits), bits
    return samples, allocated
