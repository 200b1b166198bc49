"""Which DICOM images must not be approximated, as their headers tell."""

import re
import struct

from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import Header
from tsvq_codec.formats.dicom.identity import class_uid
from tsvq_codec.formats.measurements import MAP, PHASE, kind_by_terms

STORAGE = "1.2.840.10008.5.1.4.1.1."  # how the UIDs of the storage classes begin

_SEGMENTATIONS = {STORAGE + end for end in ("66.4", "66.7", "66.8")}
_DOSE = STORAGE + "481.2"
# Parametric Map, Ophthalmic Thickness Map and Corneal Topography Map.
_MAPS = {STORAGE + end for end in ("30", "81.1", "82.1")}
_MAMMOGRAMS = {STORAGE + end for end in ("1.2", "1.2.1", "13.1.3", "13.1.4", "13.1.5")}
_GREY = ("MONOCHROME1", "MONOCHROME2")
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "YBR_ICT")

_GE_PHASE = 1  # of its private image type, where 0 is magnitude

_WITHOUT_X_RAYS = ("MR", "US", "PT", "NM")
_BREAST_CODES = (b"76752008", b"T-04000")  # in SNOMED CT, and in its older form
_BREAST_WORDS = re.compile(rb"MAMMO|\bDBT\b", re.IGNORECASE)
_TOMOSYNTHESIS = re.compile(rb"TOMO(?!GRA)", re.IGNORECASE)
_MOST_MAMMOGRAPHIC_KV = 50  # a CT scanner's tube has 70 or more
_LONGEST_VALUE = 256


def why_not_continuous_tone(header: Header) -> str | None:
    """What the pixels are, if they are not the shades of a picture."""
    modality, kind = header.text(tags.MODALITY), class_uid(header)
    photometric = header.text(tags.PHOTOMETRIC)
    if modality == "SEG" or kind in _SEGMENTATIONS:
        return "a segmentation"
    if modality == "RTDOSE" or kind == _DOSE:
        return "a dose grid"
    if photometric == "PALETTE COLOR" or tags.RED_PALETTE_DESCRIPTOR in header.elements:
        return "palette indices"
    if tags.PIXEL_VALUE_TO_CODE_SEQUENCE in header.elements:
        return "pixels that are codes of categories"
    if _tag_bytes(header, tags.PIXEL_COMPONENT_ORGANIZATION) in header.value(
        tags.ULTRASOUND_REGIONS
    ):
        return "ultrasound pixels that are calibrated codes or bit fields"
    if photometric not in (_COLOUR if header.word(tags.SAMPLES_PER_PIXEL) == 3 else _GREY):
        return "an unknown photometric interpretation"
    return None


def why_loss_falsifies(header: Header, tail: bytes) -> str | None:
    """Why a picture's values or header would be untrue after loss. `tail` follows the pixels."""
    if tags.MAC_PARAMETERS in header.elements or (
        tail and _tag_bytes(header, tags.DIGITAL_SIGNATURES) in tail
    ):
        return "a digitally signed file"
    if header.contradicts_itself:
        return "a file that gives one element two values"
    if header.value(tags.CONCATENATION_UID):
        return "a part of a concatenation"  # all parts must carry the same labels
    if class_uid(header) in _MAPS:
        return MAP
    if header.value(tags.GE_PARAMETERS_CREATOR).startswith(b"GEMS_PARM_01"):
        phase = struct.pack(f"{header.order}H", _GE_PHASE)
        if any(header.data[start:end] == phase for start, end in header.nested(tags.GE_IMAGE_TYPE)):
            return PHASE
    terms = {header.value(tags.IMAGE_TYPE), header.value(tags.COMPLEX_IMAGE_COMPONENT)}
    if has_functional_groups(header):
        for tag in (tags.FRAME_TYPE, tags.COMPLEX_IMAGE_COMPONENT, tags.ULTRASOUND_DATA_TYPE):
            terms.update(header.nested_values(tag))
    return kind_by_terms(b"\\".join(value[:_LONGEST_VALUE] for value in terms).decode("latin-1"))


def is_mammogram(header: Header) -> bool:
    """Also true of breast tomosynthesis that is stored as CT or as a secondary capture."""
    modality = header.text(tags.MODALITY)
    if modality == "MG" or class_uid(header) in _MAMMOGRAMS:
        return True
    if modality in _WITHOUT_X_RAYS:
        return False
    body_part, region = header.text(tags.BODY_PART), header.value(tags.ANATOMIC_REGION_SEQUENCE)
    description = header.value(tags.SERIES_DESCRIPTION)[:_LONGEST_VALUE]
    if header.text(tags.POSITIONER_TYPE) == "MAMMOGRAPHIC" or _BREAST_WORDS.search(description):
        return True
    image_type = header.value(tags.IMAGE_TYPE)
    if b"TOMOSYNTHESIS" in image_type and not (body_part or region):
        return True
    is_tomosynthesis = bool(_TOMOSYNTHESIS.search(image_type) or _TOMOSYNTHESIS.search(description))
    if "BREAST" in body_part.upper() or any(code in region for code in _BREAST_CODES):
        has_soft_rays = 0 < header.number(tags.KVP) <= _MOST_MAMMOGRAPHIC_KV
        return modality != "CT" or is_tomosynthesis or has_soft_rays
    return is_tomosynthesis and b"BREAST" in description.upper()


def has_functional_groups(header: Header) -> bool:
    return tags.SHARED_GROUPS in header.elements or tags.PER_FRAME_GROUPS in header.elements


def _tag_bytes(header: Header, tag: int) -> bytes:
    return struct.pack(f"{header.order}HH", tag >> 16, tag & 0xFFFF)
