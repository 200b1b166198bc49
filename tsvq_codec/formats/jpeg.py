"""Plain JPEG files. They are kept exactly, as codestreams, and their pixels are never read."""

from tsvq_codec.codestreams.lossy_jpeg.decoder import MAX_GROUP_BYTES
from tsvq_codec.codestreams.parsing.lossy_jpeg import Parser
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.image import JpegRun, Unmodelled
from tsvq_codec.storage.source import Source


def find_runs(source: Source) -> list[JpegRun]:
    """The whole file is one frame. Raises `Unmodelled` if it is to be stored."""
    return [JpegRun(0, [source.size], b"", frame_samples(source, 0, source.size))]


def frame_samples(source: Source, start: int, size: int, tables: bytes = b"") -> int:
    """Of one codestream in a file. Raises `Unmodelled` if its header is against rebuilding it."""
    if size > MAX_GROUP_BYTES:
        raise Unmodelled(f"a JPEG frame of more than {MAX_GROUP_BYTES} bytes")
    try:
        return Parser(source.read(start, size), tables).samples
    except FormatError as error:
        raise Unmodelled(str(error)) from None
