"""Tells phase images and parametric maps, whose values are measurements, by the terms for them."""

import json
import re
from functools import lru_cache

PHASE, MAP = "a phase or velocity image", "a parametric map"

# Values of ImageType and FrameType. A term that ends in MAP, such as T1_MAP, needs no entry.
_MAP_TERMS = {
    # PS3.3 C.8.16.1.4, for all enhanced images
    *("MTT", "RCBF", "RCBV", "TTP", "STD_DEVIATION", "T_TEST", "Z_SCORE", "QUANTITY"),
    # C.8.13.1.1.1, for MR
    *("ADC", "DIFFUSION_ANISO", "DIFFUSION_ATTNTD", "FAT_FRACTION", "WATER_FRACTION"),
    *("NEI", "R_COEFFICIENT", "RHO", "SCM", "TCS", "TEMPERATURE"),
    # C.8.2.1.1.1, for multi-energy CT
    *("EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "MAT_FRACTIONAL", "MAT_MODIFIED", "MAT_REMOVED"),
    *("MAT_SPECIFIC", "MAT_VALUE_BASED"),
    # The terms of scanners' makers
    *("CBF", "CBV", "EADC", "FA", "PARAMETRIC"),
}
_MAP_PATTERN = re.compile(r"(.*[ _]|[TR][12](STAR)?|B[01]|FIELD)MAP")
_PHASE_PATTERN = re.compile(r"P|PHASE([ _]MAP| SUBTRACT)?|.*VELOCITY.*")

# The suffixes and entities of BIDS, and the endings that dcm2niix gives. The first match counts.
_NAME_PATTERNS = (
    (PHASE, r"part-phase_.*|ph|phMag|phase[12]?|phasediff"),
    (MAP, r"[^_]*map|fieldmaphz|(exp)?ADC|(col)?FA|MTsat|T1rho|TB1RFM|TB1TFL|cbf"),
    ("a segmentation", r"dseg|probseg|(deface)?mask"),
)
_KINDS_BY_UNIT = {"rad": PHASE, "Hz": MAP, "rad/s": MAP, "T": MAP}  # as a BIDS sidecar has them


@lru_cache(256)
def kind_by_terms(value: str) -> str | None:
    """`value` holds the terms of ImageType or a like attribute, between backslashes."""
    terms = [term.strip(" \0").upper() for term in value.split("\\")]
    if any(map(_PHASE_PATTERN.fullmatch, terms)):
        return PHASE
    is_map = any(term in _MAP_TERMS or _MAP_PATTERN.fullmatch(term) for term in terms)
    return MAP if is_map else None


def kind_by_name(stem: str) -> str | None:
    """`stem` is the name of a NIfTI file without its extensions."""
    for kind, pattern in _NAME_PATTERNS:
        if re.search(rf"(^|_)({pattern})$", stem, re.IGNORECASE):
            return kind
    return None


def kind_by_sidecar(sidecar: bytes) -> str | None:
    """`sidecar` is the JSON file beside a NIfTI file. One that is not valid says nothing."""
    try:
        fields = dict(json.loads(sidecar))
    except (ValueError, TypeError, RecursionError):
        return None
    terms: list[object] = []
    for name in ("ImageType", "ImageTypeText", "ComplexImageComponent"):
        value = fields.get(name, "")
        terms += value if isinstance(value, list) else [value]
    return kind_by_terms("\\".join(map(str, terms))) or _KINDS_BY_UNIT.get(str(fields.get("Units")))
