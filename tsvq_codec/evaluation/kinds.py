"""Names a file's modality and transfer syntax, in words that cannot hold a patient's."""

import re
from typing import NamedTuple

from tsvq_codec.formats.identify import FileInfo

_DICOM_ROOT = "1.2.840.10008.1.2"
_SYNTAX_NAMES = {
    "": "Implicit VR Little Endian",
    ".1": "Explicit VR Little Endian",
    ".1.99": "Deflated",
    ".2": "Explicit VR Big Endian",
    ".4.50": "JPEG Baseline",
    ".4.51": "JPEG Extended",
    ".4.57": "JPEG Lossless",
    ".4.70": "JPEG Lossless SV1",
    ".4.80": "JPEG-LS Lossless",
    ".4.81": "JPEG-LS Near-Lossless",
    ".4.90": "JPEG 2000 Lossless",
    ".4.91": "JPEG 2000",
    ".4.201": "HTJ2K Lossless",
    ".4.202": "HTJ2K Lossless RPCL",
    ".4.203": "HTJ2K",
    ".5": "RLE Lossless",
}


class FileKind(NamedTuple):
    modality: str  # empty if the file has none
    transfer_syntax: str  # a UID; empty unless the file is DICOM
    encoding: str  # the transfer syntax's name, or the file's format

    @classmethod
    def of(cls, file: FileInfo) -> "FileKind":
        modality = modality_code(file.identifiers.modality)
        if not file.syntax:
            image = file.image or file.readable
            return cls(modality, "", image.format if image else "Other files")
        if not re.fullmatch(r"[0-9.]{1,64}", file.syntax):
            return cls(modality, "", "Unknown transfer syntax")
        name = _SYNTAX_NAMES.get(file.syntax.removeprefix(_DICOM_ROOT), file.syntax)
        return cls(modality, file.syntax, name)


def modality_code(text: str) -> str:
    """The text if it looks like one of DICOM's codes, and else nothing."""
    is_code = re.fullmatch(r"[A-Z]{2,3}|RT[A-Z]{3,9}|IVUS|IVOCT|OPTBSV|OPTENF", text)
    return text if is_code else ""
