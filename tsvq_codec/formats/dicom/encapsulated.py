"""What can be told of compressed DICOM pixels without decoding them."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from tsvq_codec.codestreams.recipe import ITEM_TAG
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import NATIVE_SYNTAXES, PIXEL_DATA, UNDEFINED, Header
from tsvq_codec.formats.dicom.syntaxes import (
    LOSSY_JPEG,
    RLE,
    SIGNATURES,
    SYNTAX_BY_UID,
    Coding,
    syntax_of,
)
from tsvq_codec.formats.image import Fidelity, Unmodelled
from tsvq_codec.limits import MAX_FRAGMENTS, MAX_FRAMES
from tsvq_codec.storage.source import Source

_DELIMITER_TAG = b"\xfe\xff\xdd\xe0"
_PEEK_BYTES = 16  # an item's tag and length, and enough to tell the start of a codestream
_WINDOW_BYTES = 1 << 16  # read at once where fragments are short
# The first is nearly always enough, and the second holds a colour profile too.
_CODESTREAM_HEADER_BYTES = (1 << 12, 1 << 20)


def undecodable(cause: object) -> Unmodelled:
    return Unmodelled(f"its pixels cannot be decoded ({cause})")


def first_coding(source: Source, header: Header) -> Coding | None:
    """What the first codestream's headers say; None if there are none, or they cannot be read."""
    declared = SYNTAX_BY_UID.get(header.syntax)
    if not declared or (header.pixel_tag, header.pixel_length) != (PIXEL_DATA, UNDEFINED):
        return None
    with suppress(Unmodelled):
        table_bytes = _item_length(header.read(source, header.pixel_start, 8))
        start = header.pixel_start + 8 + table_bytes + 8
        for count in _CODESTREAM_HEADER_BYTES:
            stream = header.read(source, start, count)
            with suppress(FormatError):
                found = syntax_of(stream)
                return found.inspect(stream) if found is not RLE or declared is RLE else None
    return None


def pixel_fidelity(header: Header, coding: Coding | None) -> Fidelity:
    """What the syntax and the codestream show, whatever LossyImageCompression says."""
    if header.syntax in NATIVE_SYNTAXES and header.pixel_length != UNDEFINED:
        return Fidelity.FULL
    if header.syntax not in SYNTAX_BY_UID:
        return Fidelity.UNCERTAIN
    promised = SYNTAX_BY_UID[header.syntax].uids[header.syntax]
    if coding is None:
        return min(promised, Fidelity.UNCERTAIN)
    return promised if coding.fidelity == Fidelity.UNCERTAIN else coding.fidelity


def is_flagged_lossy(header: Header) -> bool:
    return header.text(tags.LOSSY_COMPRESSION) in ("01", "1")


def lossy_method(header: Header, coding: Coding | None) -> str | None:
    """The method's defined term, if the pixels are compressed with loss.

    Where neither the syntax nor the codestream tells, they are lossless only if the header says so.
    """
    syntax, fidelity = SYNTAX_BY_UID.get(header.syntax), pixel_fidelity(header, coding)
    if syntax and fidelity == Fidelity.UNCERTAIN:
        is_cleared = coding and header.text(tags.LOSSY_COMPRESSION) in ("00", "0")
        return None if is_cleared or syntax.uids[header.syntax] == Fidelity.FULL else syntax.method
    return syntax.method if syntax and fidelity == Fidelity.LOSSY else None


def is_rebuildable(header: Header, coding: Coding | None) -> bool:
    """Whether the frames are likely to be of a kind that can be made again from its pixels."""
    syntax = SYNTAX_BY_UID.get(header.syntax)
    if syntax and syntax.encoder is not None and syntax.uids[header.syntax] == Fidelity.FULL:
        return True  # if that proves wrong, the attempt gives the reason
    return coding is not None and coding.rebuildable


def decoded_as_rgb(header: Header, coding: Coding | None) -> bool:
    """YBR_FULL is kept where it can be; uncompressed files may not have the other YBR forms."""
    photometric = header.text(tags.PHOTOMETRIC)
    if photometric == "YBR_FULL":
        return header.syntax in LOSSY_JPEG.uids or bool(coding and coding.comes_as_rgb)
    return photometric.startswith("YBR")


def find_frames(source: Source, table_start: int, frames: int) -> list[int]:
    """Where each frame's first fragment starts in the file, and where the last fragment ends.

    Offset tables are often empty, and sometimes wrong, so the fragments themselves are asked first.
    """
    items = list(_items(source, table_start))
    if len(items) <= frames + 2:  # the offset table, a fragment for each frame, and the delimiter
        bounds = [at for at, _ in items[1:]]
    else:
        first, end = items[1][0], items[-1][0]
        opening = [at for at, start in items[2:-1] if start.startswith(SIGNATURES)]
        bounds = [first, *opening, end]
        if len(bounds) != frames + 1 and first - table_start == 8 + 4 * frames > 12:
            offsets = struct.unpack(f"<{frames}I", source.read(table_start + 8, 4 * frames))
            listed = [first + offset for offset in offsets]
            if listed == sorted({first, *listed} & {at for at, _ in items[:-1]}):
                bounds = [*listed, end]
    if len(bounds) != frames + 1:
        which = "more" if len(bounds) > frames else "fewer"
        raise undecodable(f"there are {which} frames than the header says")
    return bounds


def fragments_of(stored: bytes) -> list[memoryview]:
    """The contents of the items that `stored` consists of."""
    view, fragments, at = memoryview(stored), [], 0
    while at < len(stored):
        end = at + 8 + _item_length(stored[at : at + 8])
        fragments.append(view[at + 8 : end])
        at = end
    return fragments


def _item_length(start: bytes) -> int:
    if len(start) < 8 or not start.startswith(ITEM_TAG):
        raise Unmodelled("a damaged DICOM file: its compressed pixels are cut short")
    return int.from_bytes(start[4:8], "little")


def _items(source: Source, at: int) -> Iterator[tuple[int, bytes]]:
    """Where each item starts, with its first few bytes. The sequence's delimiter comes last."""
    window, window_start, length = b"", at, 0
    for _ in range(MAX_FRAGMENTS + MAX_FRAMES):
        if at + _PEEK_BYTES > window_start + len(window):
            count = _WINDOW_BYTES if 0 < length < _WINDOW_BYTES // 8 else _PEEK_BYTES
            window, window_start = source.read(at, count), at
        start = window[at - window_start : at - window_start + _PEEK_BYTES]
        if start.startswith(_DELIMITER_TAG) or (at == source.size and length):
            yield at, b""
            return
        length = _item_length(start)
        yield at, start[8 : 8 + length]
        at += 8 + length
    raise Unmodelled("its compressed pixels have too many fragments")


def pixels_end(source: Source, header: Header) -> int:
    """Where the sequence of fragments ends in the file."""
    *_, (delimiter, _) = _items(source, header.pixel_start)
    return min(delimiter + 8, source.size)
