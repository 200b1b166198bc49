"""Makes a DICOM header tell the truth about pixels that were decompressed or approximated.

The labels of a lossy image follow PS3.3 C.7.6.1.1.5.
"""

import hashlib
import math
from contextlib import suppress

from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.describe import pixel_form
from tsvq_codec.formats.dicom.editing import Editor, Item, items_of
from tsvq_codec.formats.dicom.encapsulated import (
    decoded_as_rgb,
    first_coding,
    is_flagged_lossy,
    lossy_method,
    pixels_end,
)
from tsvq_codec.formats.dicom.exactness import STORAGE, has_functional_groups
from tsvq_codec.formats.dicom.header import (
    DEFLATED,
    TRANSFER_SYNTAX,
    UNDEFINED,
    Header,
    parse_start,
    uncompressed_syntax,
)
from tsvq_codec.formats.dicom.identity import class_uid, instance_uid
from tsvq_codec.formats.image import Approximation, Image, Unmodelled
from tsvq_codec.limits import MAX_HEADER_BYTES

_METHOD = b"TSVQ"
_DESCRIPTION = b"Lossy compression with tsvq, ratio %s, maximum error %d"
_LONGEST_DESCRIPTION = 1024
_ENCAPSULATED_ICON = b"\xe0\x7f\x10\0O"
# Codes of PS3.16, each with its meaning.
_UNCOMPRESSED_PREDECESSOR = (b"121320", b"Uncompressed predecessor")
_LOSSY_PREDECESSOR = (b"121330", b"Lossy compressed predecessor")
_LOSSY_COMPRESSION = (b"113040", b"Lossy Compression")
# Multi-frame secondary captures may have functional groups, but name sources as classic images do.
_SECONDARY_CAPTURES = STORAGE + "7."
# Intravascular OCT, microscopy and ophthalmic images have no SourceImageEvidenceSequence. They
# list their sources in the Common Instance Reference module.
_WITHOUT_EVIDENCE = (STORAGE + "14.", STORAGE + "77.")


def uncompressed_envelope(image: Image, header: Header) -> tuple[bytes, bytes]:
    """What goes before and after the decoded pixels of a file that needed a decoder."""
    source, start = image.source, header.pixel_start
    pixel_bytes = image.shape[0] * image.frame_bytes
    encapsulated = header.pixel_length == UNDEFINED
    end = pixels_end(source, header) if encapsulated else start + header.pixel_length
    icon = header.value(tags.ICON_IMAGE_SEQUENCE)
    at = icon.find(_ENCAPSULATED_ICON)
    if at >= 0 and icon[at + 8 : at + 12] == UNDEFINED.to_bytes(4):
        raise Unmodelled("a compressed icon, which an uncompressed file cannot hold")
    if source.size - end + start > MAX_HEADER_BYTES:
        raise Unmodelled(f"more than {MAX_HEADER_BYTES} bytes besides its pixels")
    if header.contradicts_itself:
        raise Unmodelled("a file that gives one element two values")
    coding = first_coding(source, header)
    editor = uncompressed_editor(header, image.layout.planar, end - start)
    if decoded_as_rgb(header, coding):
        editor.put(tags.PHOTOMETRIC, b"CS", b"RGB")
    if method := lossy_method(header, coding):
        ratios, methods = _earlier_losses(header)
        ratios, methods = ratios or [b""], methods or [b""]
        # The last loss is that of the codestream, so what the header omits of it is known.
        ratios[-1] = ratios[-1] or _decimal(pixel_bytes / (end - start))
        methods[-1] = methods[-1] or method.encode()
        _put_losses(editor, ratios, methods)
    tail = header.data[end:] if header.syntax == DEFLATED else source.read(end, source.size)
    return editor.result(), bytes(pixel_bytes % 2) + tail


def uncompressed_editor(header: Header, planar: bool, compressed_bytes: int) -> Editor:
    """The changes that make a header describe its pixels once they are decoded, but for colour."""
    shape, dtype = pixel_form(header)
    pixel_bytes = math.prod(shape) * dtype.itemsize
    if pixel_bytes >= UNDEFINED - 1:
        raise Unmodelled("too large for an uncompressed DICOM file")
    editor = Editor(header)
    if TRANSFER_SYNTAX in header.elements:
        editor.put(TRANSFER_SYNTAX, b"UI", uncompressed_syntax(header).encode())
    if shape[1] > 1:
        editor.put_word(tags.PLANAR_CONFIGURATION, planar)
    for tag in range(tags.EXTENDED_OFFSET_TABLE, tags.ENCAPSULATED_TOTAL_LENGTH + 1):
        editor.remove(tag)
    vr = b"OB" if dtype.itemsize == 1 else b"OW"
    editor.start_pixels(vr, pixel_bytes + pixel_bytes % 2, compressed_bytes)
    return editor


def label_lossy(head: bytes, result: Approximation, keep_uid: bool) -> bytes:
    """`head`, which ends where the pixel value starts, with the marks of lossy compression."""
    header = parse_start(_with_derived_frames(parse_start(head)))
    editor = Editor(header)
    ratios, methods = _earlier_losses(header)
    _put_losses(editor, [*ratios, _decimal(result.ratio)], [*methods, _METHOD])
    editor.put(tags.IMAGE_TYPE, b"CS", _derived(header.value(tags.IMAGE_TYPE) or b"\\SECONDARY"))
    description = _DESCRIPTION % (_decimal(result.ratio), result.max_error)
    earlier = header.value(tags.DERIVATION_DESCRIPTION)
    if len(earlier + description) + 2 <= _LONGEST_DESCRIPTION:
        parts = filter(None, [earlier.rstrip(b" \0"), description])
        editor.put(tags.DERIVATION_DESCRIPTION, b"ST", b"; ".join(parts))
    signed = bool(header.word(tags.PIXEL_REPRESENTATION))
    for tag, value in ((tags.SMALLEST_VALUE, result.low), (tags.LARGEST_VALUE, result.high)):
        if header.value(tag):
            editor.put_word(tag, value, signed)
    if not keep_uid:
        if instance_uid(header):
            _name_predecessor(editor)
        uid = derived_uid(instance_uid(header), result.pixels_digest)
        editor.put(tags.INSTANCE_UID, b"UI", uid)
        if tags.MEDIA_INSTANCE_UID in header.elements:
            editor.put(tags.MEDIA_INSTANCE_UID, b"UI", uid)
    return editor.result()


def predecessors_of(header: Header) -> set[str]:
    """The UIDs that a header labelled by `label_lossy`, of any release, gives for its originals."""
    if _METHOD not in _values(header, tags.LOSSY_METHOD):
        return set()
    sources: list[Header] = []
    found = set()
    with suppress(EOFError, ValueError):
        sources += items_of(header, tags.SOURCE_IMAGE_SEQUENCE)
    with suppress(EOFError, ValueError):
        for tag in (tags.SHARED_GROUPS, tags.PER_FRAME_GROUPS):
            for group in items_of(header, tag)[:1]:
                for derivation in items_of(group, tags.DERIVATION_IMAGE_SEQUENCE):
                    sources += items_of(derivation, tags.SOURCE_IMAGE_SEQUENCE)
    for source in sources:
        codes = source.nested_values(tags.CODE_VALUE)
        if _UNCOMPRESSED_PREDECESSOR[0] in codes or _LOSSY_PREDECESSOR[0] in codes:
            found.add(source.text(tags.REFERENCED_INSTANCE_UID))
    return found - {""}


def derived_uid(old_uid: bytes, pixels_digest: bytes) -> bytes:
    """A version 8 UUID under the root 2.25, which needs no registration."""
    number = int.from_bytes(hashlib.sha256(old_uid + b"\0" + pixels_digest).digest()[:16])
    version_and_variant = (8 << 76) | (2 << 62)
    return b"2.25.%d" % ((number & ~((0xF << 76) | (3 << 62))) | version_and_variant)


def _decimal(ratio: float) -> bytes:
    return b"%.2f" % ratio


def _values(header: Header, tag: int) -> list[bytes]:
    value = header.value(tag).strip(b" \0")
    return [part.strip() for part in value.split(b"\\")] if value else []


def _earlier_losses(header: Header) -> tuple[list[bytes], list[bytes]]:
    """As many ratios as methods, with an empty value for each that the header omits."""
    ratios, methods = _values(header, tags.LOSSY_RATIO), _values(header, tags.LOSSY_METHOD)
    missing_ratios, missing_methods = len(methods) - len(ratios), len(ratios) - len(methods)
    return ratios + [b""] * missing_ratios, methods + [b""] * missing_methods


def _put_losses(editor: Editor, ratios: list[bytes], methods: list[bytes]) -> None:
    editor.put(tags.LOSSY_COMPRESSION, b"CS", b"01")
    editor.put(tags.LOSSY_RATIO, b"DS", b"\\".join(ratios))
    editor.put(tags.LOSSY_METHOD, b"CS", b"\\".join(method or b"UNKNOWN" for method in methods))


def _derived(types: bytes) -> bytes:
    return b"\\".join([b"DERIVED", *types.rstrip(b" \0").split(b"\\")[1:]])


def _with_derived_frames(header: Header) -> bytes:
    """The header's bytes, with each FrameType that was ORIGINAL now DERIVED."""
    data = bytearray(header.data)
    editable = (tags.FRAME_TYPE, tags.SHARED_GROUPS, tags.PER_FRAME_GROUPS)
    spans = [header.elements[tag] for tag in editable if tag in header.elements]
    for start, end in header.nested(tags.FRAME_TYPE):
        inside = any(first <= start < last for _, first, last in spans)
        if inside and header.data[start:end].lstrip().startswith(b"ORIGINAL"):
            # DERIVED is the shorter word, so padding keeps the lengths of the sequences around it.
            data[start:end] = _derived(header.data[start:end]).ljust(end - start)
    return bytes(data)


def _name_predecessor(editor: Editor) -> None:
    """Refer to the original, in the place that this kind of image has for that."""
    header = editor.header
    reference: Item = {
        tags.REFERENCED_CLASS_UID: (b"UI", class_uid(header).encode("latin-1")),
        tags.REFERENCED_INSTANCE_UID: (b"UI", instance_uid(header)),
    }
    was_lossy = is_flagged_lossy(header)
    purpose = _code(*(_LOSSY_PREDECESSOR if was_lossy else _UNCOMPRESSED_PREDECESSOR))
    source: Item = {**reference, tags.PURPOSE_OF_REFERENCE: purpose}
    if has_functional_groups(header) and not class_uid(header).startswith(_SECONDARY_CAPTURES):
        with suppress(EOFError, ValueError):  # malformed groups leave only the top level
            _add_derivation_group(editor, source)
            _add_evidence(editor, reference)
            return
    editor.append_item(tags.SOURCE_IMAGE_SEQUENCE, source)


def _add_derivation_group(editor: Editor, source: Item) -> None:
    """Add to the Derivation Image functional group, which is shared or per frame, never both."""
    header, tag = editor.header, tags.PER_FRAME_GROUPS
    groups = items_of(header, tag)
    if not any(tags.DERIVATION_IMAGE_SEQUENCE in group.elements for group in groups):
        tag = tags.SHARED_GROUPS
        groups = items_of(header, tag)
    editors = [Editor(group) for group in groups] or [editor.new_item(tag)]
    method = _code(*_LOSSY_COMPRESSION)
    derivation = {tags.DERIVATION_CODE_SEQUENCE: method, tags.SOURCE_IMAGE_SEQUENCE: source}
    for group in editors:
        group.append_item(tags.DERIVATION_IMAGE_SEQUENCE, derivation)
    editor.put_items(tag, editors)


def _add_evidence(editor: Editor, reference: Item) -> None:
    """Say in which study and series the original is, as an enhanced image must for its sources."""
    header = editor.header
    study: Item = {tags.STUDY_UID: (b"UI", header.value(tags.STUDY_UID))}
    series: Item = {tags.SERIES_UID: (b"UI", header.value(tags.SERIES_UID))}
    if class_uid(header).startswith(_WITHOUT_EVIDENCE):
        series = {**series, tags.REFERENCED_INSTANCE_SEQUENCE: reference}
        editor.append_item(tags.REFERENCED_SERIES_SEQUENCE, series)
    else:
        series = {**series, tags.REFERENCED_SOP_SEQUENCE: reference}
        study = {**study, tags.REFERENCED_SERIES_SEQUENCE: series}
        editor.append_item(tags.SOURCE_IMAGE_EVIDENCE, study)


def _code(value: bytes, meaning: bytes) -> Item:
    return {
        tags.CODE_VALUE: (b"SH", value),
        tags.CODING_SCHEME: (b"SH", b"DCM"),
        tags.CODE_MEANING: (b"LO", meaning),
    }
