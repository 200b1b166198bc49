"""NIfTI-1 and NIfTI-2 files that hold header and image together, plain or gzipped.

nibabel is not used here: six fields of the header suffice, and importing it takes longer than
coding a slice. The tests compare with it.
"""

import math
import re
import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tsvq_codec.errors import InputError
from tsvq_codec.formats import gzipped
from tsvq_codec.formats.array_format import ArrayFormat, ArrayHeader
from tsvq_codec.formats.image import CutShort, Display, Image, Unmodelled
from tsvq_codec.formats.measurements import MAP, kind_by_name, kind_by_sidecar
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.source import Source


class _Version(NamedTuple):
    """Where a version's header has its fields: each is an offset and a `struct` format."""

    header_bytes: int
    magic: tuple[int, bytes]  # with "i" for "+" where the image lies in a file of its own
    dim: tuple[int, str]
    datatype: tuple[int, str]
    intent_code: tuple[int, str]
    vox_offset: tuple[int, str]
    scaling: tuple[int, str]


_VERSIONS = (
    _Version(348, (344, b"n+1\0"), (40, "8h"), (70, "h"), (68, "h"), (108, "f"), (112, "2f")),
    _Version(540, (4, b"n+2\0"), (16, "8q"), (12, "h"), (504, "i"), (168, "q"), (176, "2d")),
)
_LONGEST_HEADER = 540
_EXTENSION_FLAG_BYTES = 4  # they follow the header
_TYPES: dict[int, Any] = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    32: "c8",
    64: "f8",
    128: [(channel, "u1") for channel in "RGB"],
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
    1792: "c16",
    2304: [(channel, "u1") for channel in "RGBA"],
}
_PICTURE_INTENTS = (0, 2001)  # none, and a time series
_LABEL_INTENTS = (1002, 1003)  # indices of labels, and of NeuroNames
_DAMAGED = "a damaged NIfTI file"
_EXTENSIONS = re.compile(r"\.(nii|img)(\.gz)?$", re.IGNORECASE)
_LONGEST_SIDECAR = 1 << 24


class Nifti(ArrayFormat):
    name = "NIfTI"

    def recognises(self, start: bytes) -> bool:
        return _version_of(gzipped.content_start(start, _LONGEST_HEADER)) is not None

    def describe(self, source: Source, start: bytes) -> Image:
        image = super().describe(source, start)
        kind = image.never_lossy or kind_by_name(_EXTENSIONS.sub("", source.path.name))
        return replace(image, never_lossy=kind or kind_by_sidecar(_beside(source, ".json")))

    def parse(self, start: bytes) -> ArrayHeader:
        version, order = _whole_header(start)
        if not start.startswith(version.magic[1], version.magic[0]):
            raise Unmodelled("the header of a two-file NIfTI image")
        rank, *lengths = _field(start, order, version.dim)
        [datatype], [intent], [offset] = (
            _field(start, order, field)
            for field in (version.datatype, version.intent_code, version.vox_offset)
        )
        if not 1 <= rank <= len(lengths) or min(lengths[:rank]) < 0 or not math.isfinite(offset):
            raise Unmodelled(_DAMAGED)
        if datatype not in _TYPES:
            raise Unmodelled(f"values of NIfTI type {datatype}")
        dtype, shape = np.dtype(_TYPES[datatype]).newbyteorder(order), tuple(lengths[:rank])
        not_tones = "a label map" if intent in _LABEL_INTENTS else MAP
        return ArrayHeader(
            start=max(int(offset), version.header_bytes + _EXTENSION_FLAG_BYTES),
            dtype=dtype,
            shape=shape,
            fortran_order=True,
            axes=shape[::-1],
            channels=len(dtype.names or "") or 1,
            never_lossy=None if intent in _PICTURE_INTENTS else not_tones,
        )

    def display(self, image: Image) -> Display:
        head, _ = self.envelope(image)
        version, order = _whole_header(head)
        slope, intercept = _field(head, order, version.scaling)
        if not (slope and math.isfinite(slope) and math.isfinite(intercept)):
            slope, intercept = 1.0, 0.0
        return super().display(image)._replace(rescale=(slope, intercept))


def is_second_of_two_files(source: Source) -> bool:
    """Such a file holds only pixels, so nothing but its name and its neighbour tell what it is."""
    if not source.path.name.endswith((".img", ".img.gz")):
        return False
    return Nifti().recognises(_beside(source, ".hdr") or _beside(source, ".hdr.gz"))


def _beside(source: Source, extension: str) -> bytes:
    """The content of the file whose name differs only in its extensions; empty if there is none."""
    if name := source.path.name:
        with suppress(OSError, InputError):
            other = LocalPath(source.path).with_name(_EXTENSIONS.sub("", name) + extension).source()
            return other.read(0, _LONGEST_SIDECAR) if other else b""
    return b""


def _version_of(start: bytes) -> tuple[_Version, str] | None:
    """The version and the byte order, which the header's first field, its size, gives away."""
    for version in _VERSIONS:
        at, magic = version.magic
        for order in "<>":
            size = struct.pack(f"{order}i", version.header_bytes)
            if start.startswith(size) and start.startswith((magic, magic.replace(b"+", b"i")), at):
                return version, order
    return None


def _whole_header(start: bytes) -> tuple[_Version, str]:
    if not (found := _version_of(start)):
        raise Unmodelled(_DAMAGED)
    if len(start) < found[0].header_bytes:
        raise CutShort(f"{_DAMAGED}: it is cut short")
    return found


def _field(header: bytes, order: str, field: tuple[int, str]) -> tuple[Any, ...]:
    at, form = field
    return struct.unpack_from(order + form, header, at)
