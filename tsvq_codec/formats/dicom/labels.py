"""Makes a DICOM header tell the truth about pixels that were decompressed or approximated."""

import hashlib
from dataclasses import dataclass

from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.describe import class_uid, instance_uid
from tsvq_codec.formats.dicom.editing import Editor, encode_element
from tsvq_codec.formats.dicom.encapsulated import lossy_method, pixels_end
from tsvq_codec.formats.dicom.header import (
    BIG_ENDIAN,
    DEFLATED,
    EXPLICIT,
    IMPLICIT,
    ITEM,
    PIXEL_DATA,
    TRANSFER_SYNTAX,
    UNDEFINED,
    Header,
    parse_header,
)
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.limits import MAX_HEADER_BYTES

_LONGEST_DESCRIPTION = 1024
_ENCAPSULATED_ICON = b"\xe0\x7f\x10\0O"


@dataclass(frozen=True)
class Approximation:
    """What became of one file's pixels."""

    ratio: float
    max_error: int
    low: int
    high: int
    pixels_digest: bytes


def decoded_as_rgb(header: Header) -> bool:
    """YBR_FULL is kept as it is; uncompressed files may not have the other YBR forms."""
    photometric = header.text(tags.PHOTOMETRIC)
    jpeg = header.syntax in ("1.2.840.10008.1.2.4.50", "1.2.840.10008.1.2.4.51")
    return photometric.startswith("YBR") and (photometric != "YBR_FULL" or jpeg)


def uncompressed_envelope(image: Image, header: Header) -> tuple[bytes, bytes]:
    """What goes before and after the decoded pixels of a file that needed a decoder."""
    source, start = image.source, header.elements[PIXEL_DATA][1]
    pixel_bytes = image.shape[0] * image.frame_bytes
    encapsulated = header.pixel_length == UNDEFINED
    end = pixels_end(source, header) if encapsulated else start + header.pixel_length
    icon = header.value(tags.ICON_IMAGE_SEQUENCE)
    at = icon.find(_ENCAPSULATED_ICON)
    if at >= 0 and icon[at + 8 : at + 12] == UNDEFINED.to_bytes(4):
        raise Unmodelled("a compressed icon, which an uncompressed file cannot hold")
    if pixel_bytes >= UNDEFINED - 1 or source.size - end + start > MAX_HEADER_BYTES:
        raise Unmodelled("too large for an uncompressed DICOM file")
    editor = Editor(header)
    if TRANSFER_SYNTAX in header.elements:
        syntax = BIG_ENDIAN if header.order == ">" else IMPLICIT if header.implicit else EXPLICIT
        editor.put(TRANSFER_SYNTAX, b"UI", syntax.encode())
    if image.shape[1] > 1:
        editor.put_word(tags.PLANAR_CONFIGURATION, 0)
    if decoded_as_rgb(header):
        editor.put(tags.PHOTOMETRIC, b"CS", b"RGB")
    if method := lossy_method(source, header):
        editor.put(tags.LOSSY_COMPRESSION, b"CS", b"01")
        if not header.text(tags.LOSSY_RATIO):
            editor.put(tags.LOSSY_RATIO, b"DS", _decimal(pixel_bytes / (end - start)))
        if not header.text(tags.LOSSY_METHOD) and len(header.numbers(tags.LOSSY_RATIO)) < 2:
            editor.put(tags.LOSSY_METHOD, b"CS", method.encode())
    for tag in range(tags.EXTENDED_OFFSET_TABLE, tags.ENCAPSULATED_TOTAL_LENGTH + 1):
        editor.remove(tag)
    odd = pixel_bytes % 2
    vr = b"OB" if image.dtype.itemsize == 1 else b"OW"
    editor.start_pixels(PIXEL_DATA, vr, pixel_bytes + odd, end - start)
    tail = header.data[end:] if header.syntax == DEFLATED else source.read(end, source.size)
    return editor.result(), b"\0" * odd + tail


def label_lossy(head: bytes, result: Approximation, keep_uid: bool) -> bytes:
    """`head`, which ends where the pixel value starts, with the marks of lossy compression."""
    header = parse_header(head, whole=True)
    assert header
    editor = Editor(header)
    editor.put(tags.LOSSY_COMPRESSION, b"CS", b"01")
    editor.append(tags.LOSSY_RATIO, b"DS", _decimal(result.ratio))
    editor.append(tags.LOSSY_METHOD, b"CS", b"TSVQ")
    _mark_derived(editor)
    description = b"Lossy compression with tsvq, ratio %s, maximum error %d" % (
        _decimal(result.ratio),
        result.max_error,
    )
    if len(header.value(tags.DERIVATION_DESCRIPTION) + description) + 2 <= _LONGEST_DESCRIPTION:
        editor.append(tags.DERIVATION_DESCRIPTION, b"ST", description, separator=b"; ")
    signed = bool(header.word(tags.PIXEL_REPRESENTATION))
    for tag, value in ((tags.SMALLEST_VALUE, result.low), (tags.LARGEST_VALUE, result.high)):
        if header.value(tag):
            editor.put_word(tag, value, signed)
    if old_uid := instance_uid(header):
        _name_source(editor, old_uid)
    if not keep_uid:
        uid = derived_uid(old_uid, result.pixels_digest)
        editor.put(tags.INSTANCE_UID, b"UI", uid)
        if tags.MEDIA_INSTANCE_UID in header.elements:
            editor.put(tags.MEDIA_INSTANCE_UID, b"UI", uid)
    return editor.result()


def derived_uid(old_uid: bytes, pixels_digest: bytes) -> bytes:
    """A version 8 UUID under the root 2.25, which needs no registration."""
    number = int.from_bytes(hashlib.sha256(old_uid + b"\0" + pixels_digest).digest()[:16])
    return b"2.25.%d" % (number & ~(0xF << 76 | 3 << 62) | 8 << 76 | 2 << 62)


def _decimal(ratio: float) -> bytes:
    return b"%.2f" % ratio


def _derived(types: bytes) -> bytes:
    return b"\\".join([b"DERIVED", *types.rstrip(b" \0").split(b"\\")[1:]])


def _mark_derived(editor: Editor) -> None:
    header = editor.header
    editor.put(tags.IMAGE_TYPE, b"CS", _derived(header.value(tags.IMAGE_TYPE) or b"\\SECONDARY"))
    # DERIVED is shorter than ORIGINAL, so padding keeps the lengths of all sequences around it.
    data = bytearray(header.data)
    for start, end in header.nested(tags.FRAME_TYPE):
        if header.data[start:end].lstrip().startswith(b"ORIGINAL"):
            data[start:end] = _derived(header.data[start:end]).ljust(end - start)
    for tag in (tags.FRAME_TYPE, tags.SHARED_GROUPS, tags.PER_FRAME_GROUPS):
        if tag in header.elements:
            _, start, end = header.elements[tag]
            editor.overwrite(tag, bytes(data[start:end]))


def _name_source(editor: Editor, old_uid: bytes) -> None:
    encoding = editor.item_encoding(tags.SOURCE_IMAGE_SEQUENCE)

    def item(*elements: tuple[int, bytes, bytes]) -> bytes:
        content = b"".join(encode_element(*element, *encoding) for element in elements)
        return encode_element(ITEM, b"", content, *encoding)

    lossy_before = editor.header.text(tags.LOSSY_COMPRESSION) == "01"
    code, meaning = (
        (b"121330", b"Lossy compressed") if lossy_before else (b"121320", b"Uncompressed")
    )
    purpose = item(
        (tags.CODE_VALUE, b"SH", code),
        (tags.CODING_SCHEME, b"SH", b"DCM"),
        (tags.CODE_MEANING, b"LO", meaning + b" predecessor"),
    )
    reference = item(
        (tags.REFERENCED_CLASS_UID, b"UI", class_uid(editor.header).encode("latin-1")),
        (tags.REFERENCED_INSTANCE_UID, b"UI", old_uid),
        (tags.PURPOSE_OF_REFERENCE, b"SQ", purpose),
    )
    editor.append_item(tags.SOURCE_IMAGE_SEQUENCE, reference)
