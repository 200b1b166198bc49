"""What a DICOM header says of whose image it is, and of where the image lies in its series."""

import sys
import warnings
from functools import lru_cache

from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import Header, parse_numbers
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.image import Place

_LONGEST_TEXT = 256  # characters; the standard allows these attributes 64
_LONGEST_VALUE = 4 * _LONGEST_TEXT  # bytes
_LARGEST_NUMBER = 1 << 40
_ESCAPE = b"\x1b"  # switches between the character sets of ISO 2022
# Importing pydicom takes longer than coding a slice, so it is asked only for the other sets.
_COMMON_ENCODINGS = {b"ISO_IR 100": "latin-1", b"ISO_IR 192": "utf-8"}
# The fields of `Identifiers` that the files of a series have in common.
_SHARED_TEXT = {
    "patient": tags.PATIENT_ID,
    "date": tags.STUDY_DATE,
    "accession": tags.ACCESSION_NUMBER,
    "modality": tags.MODALITY,
    "study": tags.STUDY_UID,
    "series": tags.SERIES_UID,
    "issuer": tags.ISSUER_OF_PATIENT_ID,
    "birth_date": tags.BIRTH_DATE,
    "name": tags.PATIENT_NAME,
}
_ORDER = (
    tags.ECHO_TIME,
    tags.TEMPORAL_POSITION,
    tags.TRIGGER_TIME,
    tags.ACQUISITION_NUMBER,
    tags.INSTANCE_NUMBER,
)
# The files of a series repeat most values, so the caches below save both time and memory.
_CACHED_VALUES = 256


def class_uid(header: Header) -> str:
    return header.text(tags.CLASS_UID) or header.text(tags.MEDIA_CLASS_UID)


def instance_uid(header: Header) -> bytes:
    own = header.value(tags.INSTANCE_UID).strip(b" \0")
    return own or header.value(tags.MEDIA_INSTANCE_UID).strip(b" \0")


def identifiers_of(header: Header) -> Identifiers:
    character_set = header.value(tags.CHARACTER_SET)[:_LONGEST_VALUE]
    values = tuple([header.value(tag)[:_LONGEST_VALUE] for tag in _SHARED_TEXT.values()])
    return Identifiers(
        instance=_text(instance_uid(header)[:_LONGEST_VALUE], b""),
        position_um=_bounded(1000 * (_position_mm(header) or 0.0)),
        number=_bounded(header.number(tags.INSTANCE_NUMBER)),
        **_shared_text(values, character_set),
    )


def text_of(header: Header, tag: int) -> str:
    """A short text value, decoded from the file's character set."""
    character_set = header.value(tags.CHARACTER_SET)[:_LONGEST_VALUE]
    return _text(header.value(tag)[:_LONGEST_VALUE], character_set)


def place_of(header: Header) -> Place | None:
    uid = header.value(tags.SERIES_UID)
    if not uid and header.value(tags.POSITION):
        # Some anonymisers empty the UID. Slices of one volume still share their place in the plane.
        in_plane = header.value(tags.POSITION).rpartition(b"\\")[0]
        uid = b"\\".join([in_plane, header.value(tags.STUDY_UID), header.value(tags.PATIENT_ID)])
    if not uid:
        return None
    values = (uid, *map(header.value, (tags.PHOTOMETRIC, tags.ORIENTATION, tags.PIXEL_SPACING)))
    position = _position_mm(header)
    return Place(
        _series_key(*(value[:_LONGEST_VALUE] for value in values)),
        None if position is None else round(position, 2),
        tuple(map(header.number, _ORDER)),
    )


@lru_cache(_CACHED_VALUES)
def _series_key(
    uid: bytes, photometric: bytes, orientation: bytes, spacing: bytes
) -> tuple[object, ...]:
    geometry = parse_numbers(orientation) + parse_numbers(spacing)
    return uid, photometric.strip(b" \0"), tuple(round(number, 2) for number in geometry)


def _position_mm(header: Header) -> float | None:
    """The distance along the slice's normal."""
    normal = _normal(header.value(tags.ORIENTATION)[:_LONGEST_VALUE])
    position = header.numbers(tags.POSITION)
    if normal and len(position) == 3:
        return normal[0] * position[0] + normal[1] * position[1] + normal[2] * position[2]
    location = header.numbers(tags.SLICE_LOCATION)
    return location[0] if location else None


@lru_cache(_CACHED_VALUES)
def _normal(orientation: bytes) -> tuple[float, float, float] | None:
    if len(cosines := parse_numbers(orientation)) != 6:
        return None
    ax, ay, az, bx, by, bz = cosines
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


def _bounded(number: float) -> int:
    return max(-_LARGEST_NUMBER, min(round(number), _LARGEST_NUMBER))


@lru_cache(_CACHED_VALUES)
def _shared_text(values: tuple[bytes, ...], character_set: bytes) -> dict[str, str]:
    texts = (sys.intern(_text(value, character_set)) for value in values)
    fields = dict(zip(_SHARED_TEXT, texts, strict=True))
    for name in ("date", "birth_date"):  # ACR-NEMA, and some files since, have "1997.04.24"
        fields[name] = fields[name].replace(".", "").replace("-", "")
    return fields


def _text(value: bytes, character_set: bytes) -> str:
    plain = value.isascii() and _ESCAPE not in value
    encoding = "ascii" if plain else _COMMON_ENCODINGS.get(character_set)
    text = value.decode(encoding, "replace") if encoding else _decoded(value, character_set)
    return text.replace("\0", "").strip(" ")[:_LONGEST_TEXT]


def _decoded(value: bytes, character_set: bytes) -> str:
    from pydicom.charset import convert_encodings, decode_bytes
    from pydicom.valuerep import TEXT_VR_DELIMS

    terms = [term.strip(" \0") for term in character_set.decode("latin-1").split("\\")]
    with warnings.catch_warnings(action="ignore"):
        try:
            text = decode_bytes(value, convert_encodings(terms), TEXT_VR_DELIMS)
            return text.encode(errors="replace").decode()  # so that it has no lone surrogate
        except (LookupError, ValueError):
            return value.decode("latin-1")
