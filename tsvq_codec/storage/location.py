"""Where something is kept: at a path, in a stream, or at a URL that fsspec understands."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from tsvq_codec.errors import UsageError
from tsvq_codec.storage.remote import Url as Url
from tsvq_codec.storage.s3 import S3Url

StrPath = str | os.PathLike[str]
StrPaths = StrPath | Iterable[StrPath]

STANDARD_STREAM = Path("-")
STANDARD_OUTPUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
# Names of open descriptors, which are streams even where the shell has sent them to a file.
_OPEN_STREAM = re.compile(r"-|/dev/std(out|err)|/(dev|proc/self)/fd/\d+")
_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_URL_WITH_ONE_SLASH = re.compile(r"[a-z][a-z0-9]+:(?=/)")  # what `pathlib` makes of a URL


Location = Path | Url


def locate(name: StrPath | Url) -> Location:
    """The location that a user's text stands for."""
    if isinstance(name, Url) or (isinstance(name, Path) and ":" not in str(name)):
        return name
    text = os.fspath(name)
    if not text:  # `Path` would take it for the current folder
        raise UsageError("a file's name is empty")
    if text.startswith("file://"):
        return Path(text.removeprefix("file://"))
    if _URL.match(text):
        return (S3Url if text.startswith("s3://") else Url)(text.rstrip("/"))
    if (scheme := _URL_WITH_ONE_SLASH.match(text)) and not Path(scheme[0]).is_dir():
        raise UsageError(f"a URL is text that begins with {scheme[0]}//, with two slashes")
    if text != "-" and Path(text) == STANDARD_STREAM:  # `Path` drops the "./" of "./-"
        return Path(text).absolute()
    return Path(text)


def shown(name: StrPath | Url) -> str:
    """A name as the user gave it, but without any credentials."""
    text = name.address if isinstance(name, Url) else os.fspath(name)
    return str(Url(text)) if _URL.match(text) else text


def path_names(paths: StrPaths) -> list[str]:
    """The names in an argument that may be one path or an iterable of paths."""
    each = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in each]


def is_stream(location: Location) -> bool:
    """Whether it is standard output, a pipe or a device, which is written to and never replaced."""
    if isinstance(location, Url):
        return False
    if _OPEN_STREAM.fullmatch(str(location)):
        return True
    try:
        mode = location.stat().st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISBLK(mode))
