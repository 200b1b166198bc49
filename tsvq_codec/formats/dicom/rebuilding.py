"""Splits compressed DICOM frames into their samples and the recipes that rebuild them."""

from tsvq_codec.codestreams.parsing.parsed import Unsupported
from tsvq_codec.codestreams.recipe import make_recipe
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.formats.dicom.decoding import frame_shape, to_samples
from tsvq_codec.formats.dicom.encapsulated import find_frames, fragments_of, undecodable
from tsvq_codec.formats.dicom.header import read_header
from tsvq_codec.formats.dicom.syntaxes import syntax_of
from tsvq_codec.formats.image import Image, Unmodelled


def frame_bounds(image: Image) -> list[int]:
    """Where in the file each frame's first fragment starts, and where the last frame ends."""
    return find_frames(image.source, read_header(image.source).pixel_start, image.shape[0])


def split_frame(image: Image, stored: bytes, threads: int = 1) -> tuple[bytes, bytes]:
    """A frame's samples, and a recipe that has been seen to rebuild `stored` from them.

    The samples are interleaved little-endian words. Raises `Unmodelled` with the reason if the
    frame can only be stored.
    """
    fragments = fragments_of(stored)
    try:
        stream = b"".join(fragments)
        syntax = syntax_of(stream)
        if syntax.parse is None or syntax.encoder is None:
            raise Unsupported(syntax.name)
        parsed = syntax.parse(stream, frame_shape(image), threads)
        samples, value_bits = to_samples(image, parsed)
        recipe, rebuilt = make_recipe(
            fragments, samples, syntax.encoder, value_bits, parsed.parameters, threads
        )
    except (Unsupported, LimitError) as error:
        raise Unmodelled(f"its pixels cannot be rebuilt ({error})") from None
    except FormatError as error:
        raise undecodable(error) from None
    if rebuilt != stored:
        raise Unmodelled("its pixels cannot be rebuilt (the result differs)")
    return samples.tobytes(), recipe
