"""Decides who may ask, and logs who did."""

import hmac
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tsvq_codec.errors import FormatError
from tsvq_codec.storage.store import NeedsRecallError

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass
class Guard:
    """Passes on only requests that read, name this server, and have the token if there is one.

    A web page can make its own name lead to this machine, so the Host header must be a known one.
    """

    app: ASGIApp
    hosts: Collection[str]
    token: bytes | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = _HOST.fullmatch(headers.get("host", "").lower())
        own_address = scope["server"][0]
        if not host or (host[1] or host[2]) not in (*_LOOPBACK_NAMES, own_address, *self.hosts):
            return PlainTextResponse("unknown host: see --allow-host", 400)
        if self.token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode("latin-1"), self.token)
            if not is_right or scheme.lower() != "bearer":
                return PlainTextResponse("a token is needed", 401, {"WWW-Authenticate": "Bearer"})
        if scope["method"] != "GET":
            return PlainTextResponse("this server only reads", 405, {"Allow": "GET"})
        return None


@dataclass
class Log:
    """Writes a line for each request, and turns each error into a failure that a client can see.

    A query, a file's name or an error's own text may name a patient, so none of them is logged.
    """

    app: ASGIApp
    write: Callable[[str], None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, remark = 0, ""

        async def send_privately(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_PRIVATE)
            await send(message)

        try:
            await self.app(scope, receive, send_privately)
        except Exception as error:
            code, remark = failure_of(error)
            if status:  # Returning now breaks the connection, so the response does not look whole.
                remark = f"cut short: {remark}"
            else:
                await PlainTextResponse(remark, code)(scope, receive, send_privately)
        study = scope.get("path_params", {}).get("study", "")
        is_uid = status == 200 or re.fullmatch("[0-9.]{1,64}", study)
        fields = (
            time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            quote(scope["client"][0], ":"),
            str(status),
            getattr(scope.get("route"), "name", "-"),
            quote(study) if study and is_uid else "-",
            remark,
        )
        self.write(" ".join(fields).rstrip())


def failure_of(error: Exception) -> tuple[int, str]:
    if isinstance(error, NeedsRecallError):
        return 503, "the archive is in cold storage, and must be recalled"
    if isinstance(error, FormatError):
        return 500, "the archive is damaged, or needs a newer tsvq"
    return 503 if isinstance(error, OSError) else 500, f"cannot be read ({type(error).__name__})"
