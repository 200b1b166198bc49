"""Files' headers as DICOM JSON (PS3.18 F), and the long values that it only points to."""

import base64
import io
import json
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset
from pydicom.filereader import read_dataset
from pydicom.valuerep import BYTES_VR
from starlette.exceptions import HTTPException

from tsvq_codec.errors import LimitError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import UNDEFINED, Header, parse_start
from tsvq_codec.formats.dicom.walk_kernel import span_at
from tsvq_codec.limits import MAX_HEADER_BYTES
from tsvq_codec.serve.holdings import File

_LONGEST_INLINE = 1024  # bytes of a binary value; a longer one is bulk data
_FIRST_READ_BYTES = 1 << 16
# The elements that say how others are to be read, besides the creators of private ones.
_CONTEXT = (tags.CHARACTER_SET, tags.BITS_ALLOCATED, tags.PIXEL_REPRESENTATION, 0x00283002)
_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
_FLOAT_PIXEL_VRS = {0x7FE00008: "OF", 0x7FE00009: "OD"}
_UTF_8 = '"00080005":{"vr":"CS","Value":["ISO_IR 192"]}'


def header_of(file: File) -> Header:
    """No pixels are decoded for it."""
    header = parse_start(b"" if file.is_stored else file.archive.head(file.name))
    if file.is_stored:
        stream, data = file.stream(), b""
        while not header.pixel_tag and (more := stream.read(max(len(data), _FIRST_READ_BYTES))):
            if len(data := data + more) > MAX_HEADER_BYTES:
                raise LimitError(f"no pixels within the first {MAX_HEADER_BYTES} bytes")
            header = parse_start(data)
    return header


def metadata(files: Iterable[tuple[File, str]]) -> Iterator[str]:
    """One object for each file, which comes with its URL.

    pydicom is slow, and slices differ in few elements. So it converts only those that differ from
    the file before.
    """
    known: dict[bytes, str] = {}
    known_context = None
    for file, url in files:
        header = header_of(file)
        elements = _elements(header)
        context = header.order, header.implicit, [elements[t] for t in elements if _is_context(t)]
        if context != known_context:
            known, known_context = {}, context
        new = _converted(header, elements, {t for t in elements if elements[t] not in known}, url)
        members = {t: f'"{t:08X}":{new[t]}' if t in new else known[e] for t, e in elements.items()}
        # A BulkDataURI is the file's own.
        known = {elements[tag]: text for tag, text in members.items() if url not in text}
        members[tags.CHARACTER_SET] = _UTF_8
        if tag := header.pixel_tag:
            vr = pixel_vr(header, is_compressed=header.pixel_length == UNDEFINED)
            pointer = {"vr": vr, "BulkDataURI": f"{url}/bulkdata/{tag:08X}"}
            members[tag] = f'"{tag:08X}":{json.dumps(pointer)}'
        yield f"{{{','.join(members[tag] for tag in sorted(members))}}}"


def top_level_attributes(file: File, wanted: set[int], url: str) -> dict[str, Any]:
    header = header_of(file)
    elements = _elements(header)
    converted = _converted(header, elements, elements.keys() & wanted, url)
    return {f"{tag:08X}": json.loads(text) for tag, text in converted.items()}


def bulk_value(header: Header, path: Sequence[str]) -> bytes:
    """`path` is a tag, or a sequence's tag, an item's number and the path within that item."""
    try:
        dataset = _dataset(header, _elements(header), [int(path[0], 16)])
        for tag, item in zip(path[:-1:2], path[1::2], strict=True):
            dataset = dataset[int(tag, 16)].value[int(item)]
        if len(path) % 2 and isinstance((element := dataset[int(path[-1], 16)]).value, bytes):
            return binary_value(element, header)
    except (LookupError, ValueError, TypeError, OverflowError):
        pass
    raise HTTPException(404, "no such bulk data")


def pixel_vr(header: Header, is_compressed: bool) -> str:
    is_bytes = is_compressed or header.word(tags.BITS_ALLOCATED) in (1, 8)
    return _FLOAT_PIXEL_VRS.get(header.pixel_tag or 0, "OB" if is_bytes else "OW")


def little_endian(value: bytes, word_bytes: int, header: Header) -> bytes:
    if header.order == "<" or word_bytes < 2:
        return value
    return np.frombuffer(value, f"u{word_bytes}").byteswap().tobytes()


def _elements(header: Header) -> dict[int, bytes]:
    """Those before the pixels, but for the lengths of groups. `header` lists no private ones."""
    elements, at, end = {}, header.meta_end, header.end
    with suppress(EOFError, ValueError):  # A damaged header gives what it can.
        while at < end:
            tag, _, stop = span_at(header.data, at, header.order == ">", header.implicit)
            if tag & 0xFFFF:
                elements[tag] = header.data[at:stop]
            at = stop
    return elements


def _is_context(tag: int) -> bool:
    return tag & 0x1FF00 == 0x10000 or tag in _CONTEXT


def _dataset(header: Header, elements: dict[int, bytes], wanted: Container[int]) -> Dataset:
    data = b"".join(each for tag, each in elements.items() if tag in wanted or _is_context(tag))
    return read_dataset(io.BytesIO(data), header.implicit, header.order == "<")


def _converted(
    header: Header, elements: dict[int, bytes], wanted: set[int], url: str
) -> dict[int, str]:
    dataset = _dataset(header, elements, wanted)
    return {tag: _as_json(dataset, tag, header, f"{url}/bulkdata") for tag in wanted}


def _as_json(dataset: Dataset, tag: int, header: Header, url: str) -> str:
    """A value that breaks the rules of its VR is given as unknown bytes."""
    raw, url = dataset.get_item(tag, keep_deferred=True), f"{url}/{tag:08X}"
    try:
        element = dataset[tag]
        if element.VR == "SQ":
            items = [_item(item, header, f"{url}/{n}") for n, item in enumerate(element.value)]
            return f'{{"vr":"SQ","Value":[{",".join(items)}]}}' if items else '{"vr":"SQ"}'
        if not isinstance(element.value, bytes) and element.VR not in BYTES_VR:
            return json.dumps(element.to_json_dict(None, 0), allow_nan=False)
        vr, value = element.VR[-2:], binary_value(element, header)  # the VR may be "OB or OW"
        if len(value) > _LONGEST_INLINE:
            return json.dumps({"vr": vr, "BulkDataURI": url})
    except Exception:  # pydicom raises errors of many kinds
        vr, value = "UN", raw.value if raw is not None and isinstance(raw.value, bytes) else b""
    inline = {"InlineBinary": base64.b64encode(value).decode()} if value else {}
    return json.dumps({"vr": vr, **inline})


def _item(item: Dataset, header: Header, url: str) -> str:
    members = (f'"{tag:08X}":{_as_json(item, tag, header, url)}' for tag in sorted(item.keys()))
    return f"{{{','.join(members)}}}"


def binary_value(element: DataElement, header: Header) -> bytes:
    return little_endian(element.value or b"", _WORD_BYTES.get(element.VR, 1), header)
