"""WADO-RS (PS3.18 10.4): instances, their metadata, their frames and their bulk data."""

import io
import math
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import BinaryIO

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmwrite
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import data_element_generator, read_dataset
from pydicom.filewriter import write_dataset
from pydicom.uid import UID
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tsvq_codec.errors import FormatError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.encapsulated import decoded_as_rgb, first_coding
from tsvq_codec.formats.dicom.header import (
    BIG_ENDIAN,
    DEFLATED,
    EXPLICIT,
    IMPLICIT,
    PIXEL_DATA,
    UNDEFINED,
    Header,
    parse_start,
)
from tsvq_codec.formats.dicom.syntaxes import SYNTAX_BY_UID
from tsvq_codec.formats.image import Fidelity
from tsvq_codec.serve import media
from tsvq_codec.serve.holdings import File, Holdings, Instance
from tsvq_codec.serve.media import DICOM, UNCOMPRESSED, Form, accepted, choose, parts_response
from tsvq_codec.serve.metadata import (
    binary_value,
    bulk_value,
    header_of,
    little_endian,
    metadata,
    pixel_vr,
)
from tsvq_codec.storage.source import Source

MOST_FRAMES = 2000  # in one list
_OTHER_NATIVE_SYNTAXES = (IMPLICIT, DEFLATED, BIG_ENDIAN)


def retrieve_instances(holdings: Holdings, request: Request) -> Response:
    wanted, found = accepted(request), holdings.instances(**request.path_params)
    forms = []
    for instance in found:
        can_convert = instance.syntax in (*_OTHER_NATIVE_SYNTAXES, *SYNTAX_BY_UID)
        others = [Form(DICOM, EXPLICIT)] if can_convert else []
        stored = Form(DICOM, instance.syntax)
        forms.append(choose(wanted, stored, others, _stays_compressed(instance.syntax)))

    def content(instance: Instance, form: Form) -> Iterator[bytes]:
        file = holdings.file(instance)
        if form.syntax != instance.syntax:
            yield from _as_explicit(file)
            return
        yield from iter(partial(file.stream().read, media.CHUNK_BYTES), b"")

    return _marked(parts_response(forms, map(content, found, forms)), found, holdings, request)


def retrieve_metadata(holdings: Holdings, request: Request) -> Response:
    media.require_json(request)
    base, found = media.url_of(request), holdings.instances(**request.path_params)
    urls = (media.url_of(base, each.study, each.series, each.instance) for each in found)
    objects = metadata(zip(map(holdings.file, found), urls, strict=True))
    return _marked(media.json_response(objects), found, holdings, request)


def _marked(
    response: Response, found: Sequence[Instance], holdings: Holdings, request: Request
) -> Response:
    if "instance" not in request.path_params and holdings.may_be_incomplete(found[0].study):
        response.status_code = 206
        media.warn(response, request, "An archive is damaged or missing, so instances may be too")
    if len({each.patient for each in found}) > 1:
        media.warn(response, request, "These instances do not all have the same Patient ID")
    return response


def retrieve_frames(holdings: Holdings, request: Request) -> Response:
    listed = request.path_params["frames"].split(",")
    if len(listed) > MOST_FRAMES or not all(re.fullmatch("0*[1-9][0-9]{0,8}", n) for n in listed):
        raise HTTPException(400, f"list up to {MOST_FRAMES} frames, by numbers from 1")
    file, numbers = _file_named(holdings, request), [int(number) - 1 for number in listed]
    header = header_of(file)
    if max(numbers) >= _frame_count(header):
        raise HTTPException(404, "no such frame")
    return _frames_response(request, file, header, numbers)


def retrieve_bulk_data(holdings: Holdings, request: Request) -> Response:
    file, path = _file_named(holdings, request), request.path_params["path"].split("/")
    header = header_of(file)
    content: Iterable[bytes]
    if not header.pixel_tag or path != [f"{header.pixel_tag:08X}"]:
        content = [bulk_value(header, path)]
    elif header.pixel_length == UNDEFINED:
        return _frames_response(request, file, header, range(_frame_count(header)), joined=True)
    else:
        content = _native_pixels(file, header, 0, header.pixel_length)
    return parts_response([choose(accepted(request), UNCOMPRESSED, [], False)], [content])


def _file_named(holdings: Holdings, request: Request) -> File:
    uids = (request.path_params[level] for level in ("study", "series", "instance"))
    return holdings.file(holdings.instances(*uids)[0])


def _stays_compressed(syntax: str) -> bool:
    """Whether it is sent as it is by default: it is lossy, or tsvq cannot decode it."""
    if syntax in SYNTAX_BY_UID:
        return SYNTAX_BY_UID[syntax].uids[syntax] is not Fidelity.FULL
    return syntax not in (EXPLICIT, *_OTHER_NATIVE_SYNTAXES)


def _frame_count(header: Header) -> int:
    return max(int(header.number(tags.NUMBER_OF_FRAMES)), 1) if header.pixel_tag else 0


def _frames_response(
    request: Request, file: File, header: Header, numbers: Sequence[int], joined: bool = False
) -> Response:
    """With `joined`, uncompressed frames make one part."""
    stored, others = UNCOMPRESSED, []
    if header.pixel_length == UNDEFINED:
        if header.syntax not in media.COMPRESSED_TYPES:
            raise HTTPException(406, "it has no frames that can be sent singly")
        stored = Form(media.COMPRESSED_TYPES[header.syntax], header.syntax)
        others = [UNCOMPRESSED] if header.syntax in SYNTAX_BY_UID else []
    form = choose(accepted(request), stored, others, _stays_compressed(header.syntax))
    if form.syntax == EXPLICIT:
        frames = (_uncompressed_frame(file, header, number) for number in numbers)
    else:
        frames = (file.archive.frame_bytes(file.name, number) for number in numbers)
    if joined and form.syntax == EXPLICIT:
        return parts_response([form], [frames])
    return parts_response([form] * len(numbers), ([frame] for frame in frames))


def _frame_bits(header: Header) -> int:
    sizes = (tags.ROWS, tags.COLUMNS, tags.SAMPLES_PER_PIXEL, tags.BITS_ALLOCATED)
    rows, columns, samples, bits = (header.word(tag) or 1 for tag in sizes)
    return rows * columns * samples * bits


def _uncompressed_frame(file: File, header: Header, number: int) -> bytes:
    """Laid out as the header says. Colours that only a codestream can have come as RGB."""
    allocated = header.word(tags.BITS_ALLOCATED) or 8
    if header.pixel_length == UNDEFINED:
        pixels = file.archive.frame(file.name, number, raw=True)
        if pixels.ndim == 3 and header.word(tags.PLANAR_CONFIGURATION):
            pixels = np.moveaxis(pixels, -1, 0)
        return pixels.astype(f"<{pixels.dtype.kind}{allocated // 8}", copy=False).tobytes()
    bits, is_subsampled = _frame_bits(header), header.text(tags.PHOTOMETRIC).endswith("_422")
    is_plain = allocated in (8, 16) and header.order == "<" and not is_subsampled
    if is_plain and not file.is_stored:
        return file.archive.frame_bytes(file.name, number)
    bits = bits * 2 // 3 if is_subsampled else bits
    # A frame need not begin at a byte if its samples are bits, nor at a word that must be swapped.
    word_bytes = 2 if header.order == ">" else 1
    first_word, skipped = divmod(number * bits, 8 * word_bytes)
    words = math.ceil((skipped + bits) / (8 * word_bytes))
    data = b"".join(_native_pixels(file, header, first_word * word_bytes, words * word_bytes))
    if bits == 8 * len(data):
        return data
    unpacked = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    return np.packbits(unpacked[skipped : skipped + bits], bitorder="little").tobytes()


def _inflated(file: File, header: Header) -> BinaryIO:
    """The file, with its elements at the positions that `header` gives."""
    stream = file.stream()
    return io.BytesIO(parse_start(stream.read()).data) if header.deflated_at else stream


def _native_pixels(file: File, header: Header, start: int, count: int) -> Iterator[bytes]:
    """Some bytes of a pixel element that is not compressed."""
    assert header.pixel_tag
    stream, word_bytes = _inflated(file, header), (header.word(tags.BITS_ALLOCATED) or 8) // 8
    _, value_start, _ = header.elements[header.pixel_tag]
    if header.data[value_start - 8 : value_start - 6] == b"OW":
        word_bytes = max(word_bytes, 2)
    stream.seek(value_start + start)
    for done in range(0, count, media.CHUNK_BYTES):
        data = stream.read(size := min(count - done, media.CHUNK_BYTES))
        if len(data) < size or start + count > header.pixel_length:
            raise FormatError("its pixels are cut short")
        yield little_endian(data, word_bytes, header)


def _as_explicit(file: File) -> Iterator[bytes]:
    """The file as Explicit VR Little Endian, with its pixels decoded frame by frame."""
    header = header_of(file)
    stream, is_compressed = _inflated(file, header), header.pixel_length == UNDEFINED
    before_pixels = io.BytesIO(header.data[header.meta_end : header.end])
    dataset = _elements_in(before_pixels, header)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = UID(EXPLICIT)
    pixels, length = _native_pixels(file, header, 0, header.pixel_length), header.pixel_length
    if is_compressed:
        frames = range(_frame_count(header))
        pixels = (_uncompressed_frame(file, header, number) for number in frames)
        length = len(frames) * _frame_bits(header) // 8
        if length >= UNDEFINED:
            raise HTTPException(406, "it is too large for an uncompressed DICOM file")
        _label_as_decoded(dataset, header, stream)
    dcmwrite(head := io.BytesIO(), dataset, enforce_file_format=True)
    yield head.getvalue()
    if tag := header.pixel_tag:
        vr = pixel_vr(header, is_compressed=False).encode()
        yield struct.pack("<HH2sHI", tag >> 16, tag & 0xFFFF, vr, 0, length + length % 2)
        yield from pixels
        yield bytes(length % 2)
        stream.seek(header.end)
        elements = data_element_generator(
            stream, header.implicit, header.order == "<", defer_size=1
        )
        next(elements)  # steps over the pixels
        tail = DicomBytesIO()
        tail.is_little_endian, tail.is_implicit_VR = True, False
        write_dataset(tail, _elements_in(stream, header))
        yield tail.getvalue()


def _elements_in(stream: BinaryIO, header: Header) -> Dataset:
    dataset = read_dataset(stream, header.implicit, header.order == "<")
    if header.order == ">":  # pydicom swaps numbers when it writes them, but not words of bytes
        for element in dataset.iterall():
            if isinstance(element.value, bytes):
                element.value = binary_value(element, header)
    return dataset


def _label_as_decoded(dataset: Dataset, header: Header, stream: BinaryIO) -> None:
    start = Source.of_bytes(stream.read(header.end + media.CHUNK_BYTES))
    coding = first_coding(start, header)
    if decoded_as_rgb(header, coding):
        dataset.PhotometricInterpretation = "RGB"
    if coding and coding.fidelity is Fidelity.LOSSY:
        dataset.LossyImageCompression = "01"
    del dataset[tags.EXTENDED_OFFSET_TABLE : tags.ENCAPSULATED_TOTAL_LENGTH + 1]
    icons = dataset.get("IconImageSequence", ())
    if any(icon[PIXEL_DATA].is_undefined_length for icon in icons if PIXEL_DATA in icon):
        del dataset.IconImageSequence  # An uncompressed file cannot hold a compressed icon.
