"""Chooses a response's form from the Accept header (PS3.18 8.7), and streams it."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from email.message import Message
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain
from typing import NamedTuple
from urllib.parse import quote
from urllib.request import parse_http_list

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tsvq_codec.formats.dicom.header import EXPLICIT
from tsvq_codec.formats.dicom.syntaxes import RLE_UID
from tsvq_codec.wire import Bytes

DICOM, JSON, OCTETS = "application/dicom", "application/dicom+json", "application/octet-stream"
ROOT = "/dicom-web"
CHUNK_BYTES = 1 << 20
_JPEG_UID = "1.2.840.10008.1.2.4."
COMPRESSED_TYPES = {  # PS3.18 table 8.7.3-5
    **{f"{_JPEG_UID}{end}": "image/jpeg" for end in (50, 51, 57, 70)},
    **{f"{_JPEG_UID}{end}": "image/jls" for end in (80, 81)},
    **{f"{_JPEG_UID}{end}": "image/jp2" for end in (90, 91)},
    **{f"{_JPEG_UID}{end}": "image/jpx" for end in (92, 93)},
    **{f"{_JPEG_UID}{end}": "image/jxl" for end in (110, 111, 112)},
    **{f"{_JPEG_UID}{end}": "image/jphc" for end in (201, 202, 203)},
    RLE_UID: "image/dicom-rle",
}


class Form(NamedTuple):
    """A media type and a transfer syntax: one that is offered, or a pattern that is accepted."""

    type: str
    syntax: str = ""
    is_multipart: bool = True

    def __str__(self) -> str:
        return f"{self.type}; transfer-syntax={self.syntax}"


UNCOMPRESSED = Form(OCTETS, EXPLICIT)


def url_of(start: Request | str, *uids: str) -> str:
    """That of the service as a request names it, or of a study, series or instance below it."""
    base = start if isinstance(start, str) else f"{start.base_url}".rstrip("/") + ROOT
    levels = zip(("studies", "series", "instances"), uids, strict=False)
    return base + "".join(f"/{level}/{quote(uid, '')}" for level, uid in levels)


def accepted(request: Request) -> list[Form]:
    """The most wanted first."""
    values = request.query_params.getlist("accept") or request.headers.getlist("accept")
    return _forms_in(",".join(values))


@lru_cache(maxsize=32)
def _forms_in(text: str) -> list[Form]:
    weighted = []
    for media_range in parse_http_list(text or "*/*"):
        field = Message()
        field["Content-Type"] = media_range
        kind, syntax = field.get_content_type(), str(field.get_param("transfer-syntax", ""))
        is_multipart = kind in ("multipart/related", "multipart/*", "*/*")
        if is_multipart:
            kind = str(field.get_param("type", "*/*")).lower()
        kind = kind.replace("image/x-", "image/")  # as the standard once named some
        try:
            weighted.append(
                (float(str(field.get_param("q", "1"))), Form(kind, syntax, is_multipart))
            )
        except ValueError:
            raise HTTPException(400, "the Accept header is malformed") from None
    return [form for weight, form in sorted(weighted, key=lambda each: -each[0]) if weight > 0]


def choose(wanted: Sequence[Form], stored: Form, others: Sequence[Form], is_lossy: bool) -> Form:
    """Where no syntax is named, it is Explicit VR Little Endian, unless the pixels are lossy."""
    for want in wanted:
        if want.syntax == "*" and want.type == OCTETS and stored.type != DICOM:
            return stored._replace(is_multipart=want.is_multipart)  # how viewers ask for any frame
        is_default = not want.syntax and not is_lossy
        for offer in (stored, *others):
            fits = want.syntax in ("*", "", offer.syntax) and fnmatchcase(offer.type, want.type)
            is_named_by_type = offer.type != DICOM and want.type != "*/*"
            if fits and (not is_default or offer.syntax == EXPLICIT or is_named_by_type):
                return offer._replace(is_multipart=want.is_multipart)
    raise HTTPException(406, f"it can be had as {' or '.join(map(str, (stored, *others)))}")


def require_json(request: Request) -> None:
    types = (JSON, "application/json")
    if not any(fnmatchcase(each, want.type) for want in accepted(request) for each in types):
        raise HTTPException(406, f"it can be had as {JSON}")


def warn(response: Response, request: Request, text: str) -> None:
    response.headers.append("Warning", f'299 {url_of(request)}: "{text}"')


def json_response(objects: Iterable[str]) -> Response:
    """An array of objects that are already JSON."""
    items = (f"{',' if number else ''}{each}".encode() for number, each in enumerate(objects))
    return _streamed(chain([b"["], items, [b"]"]), JSON)


def parts_response(forms: Sequence[Form], contents: Iterable[Iterable[Bytes]]) -> Response:
    """One part for each of the forms, with the next of the contents."""
    if not forms[0].is_multipart:
        if len(forms) > 1:
            raise HTTPException(406, "several parts can be had only as multipart/related")
        return _streamed(chain.from_iterable(contents), str(forms[0]))
    boundary = secrets.token_hex(16)

    def body() -> Iterator[Bytes]:
        for form, content in zip(forms, contents, strict=True):
            yield f"--{boundary}\r\nContent-Type: {form}\r\n\r\n".encode()
            yield from content
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()

    return _streamed(body(), f'multipart/related; type="{forms[0].type}"; boundary={boundary}')


def _streamed(body: Iterable[Bytes], kind: str) -> Response:
    """The start is made before the status is sent, so that most failures get their own status."""
    chunks = _chunks(body)
    first = next(chunks, b"")
    if (second := next(chunks, None)) is None:
        return Response(first, media_type=kind)
    return StreamingResponse(chain([first, second], chunks), media_type=kind)


def _chunks(body: Iterable[Bytes]) -> Iterator[bytes]:
    """Each chunk costs a change of thread, so short parts are joined."""
    waiting: list[Bytes] = []
    size = 0
    for part in body:
        waiting.append(part)
        size += len(part)
        if size >= CHUNK_BYTES:
            yield b"".join(waiting)
            waiting, size = [], 0
    if size:
        yield b"".join(waiting)
