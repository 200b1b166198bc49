"""Finds the store that a user's text stands for."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tsvq_codec.errors import UsageError
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.local import scratch_folder as scratch_folder
from tsvq_codec.storage.source import path_names as path_names
from tsvq_codec.storage.store import Location, StrPath
from tsvq_codec.storage.stream import StandardStream, Stream, names_stream

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_URL_WITH_ONE_SLASH = re.compile(r"[a-z][a-z0-9]+:(?=/)")  # what `pathlib` makes of a URL


def locate(name: StrPath | Location) -> Location:
    if isinstance(name, Location):
        return name
    text = os.fspath(name)
    if not text:  # `Path` would take it for the current folder
        raise UsageError("a file's name is empty")
    if text == "-":
        return StandardStream(Path(text))
    if text.startswith("file://"):
        text = text.removeprefix("file://")
    elif _URL.match(text):
        return _url(text.rstrip("/"))
    elif (scheme := _URL_WITH_ONE_SLASH.match(text)) and not Path(scheme[0]).is_dir():
        raise UsageError(f"a URL is text that begins with {scheme[0]}//, with two slashes")
    path = Path(text)
    return Stream(path) if names_stream(path) else LocalPath(path, text.endswith(("/", "/.")))


def _url(address: str) -> Location:
    """These stores are imported only now, so that a command on local files starts sooner."""
    from tsvq_codec.storage.remote import Url
    from tsvq_codec.storage.s3 import S3Url

    return S3Url(address) if address.startswith(("s3://", "s3a://")) else Url(address)


def shown(name: StrPath | Location) -> str:
    """A name as the user gave it, but without any credentials."""
    if isinstance(name, Location):
        return str(name)
    text = os.fspath(name)
    return str(_url(text)) if _URL.match(text) else text


def real_locations(locations: Iterable[Location]) -> list[Location]:
    """Each one's `real()`. It is quick for many files in few folders."""
    resolved = cache(lambda folder: folder.resolved())
    return [
        resolved(each.parent) / each.name
        if type(each) is LocalPath and each.name not in ("", "..")
        else each.real()
        for each in locations
    ]
