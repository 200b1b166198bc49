"""Where something is kept: at a path, in a stream, or at a URL that fsspec understands."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tsvq_codec.errors import UsageError

StrPath = str | os.PathLike[str]
StrPaths = StrPath | Iterable[StrPath]

STANDARD_STREAM = Path("-")
STANDARD_OUTPUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
# Names of open descriptors, which are streams even where the shell has sent them to a file.
_OPEN_STREAM = re.compile(r"-|/dev/std(out|err)|/(dev|proc/self)/fd/\d+")
_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_URL_WITH_ONE_SLASH = re.compile(r"[a-z][a-z0-9]+:(?=/)")  # what `pathlib` makes of a URL
# A user's name and password, and the query of a signed web address.
_SECRET_PARTS = re.compile(r"(?<=://)[^/:@]*:(?!\d+/)[^@]*@|(?<=://)[^/@]*@|\?[^?/]*=.*")


@dataclass(frozen=True, repr=False)
class Url:
    """A URL with those methods of `Path` that handle names. As text it shows no credentials."""

    address: str

    def __str__(self) -> str:
        return _SECRET_PARTS.sub("", self.address)

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __truediv__(self, name: StrPath) -> "Url":
        return Url("/".join([self.address, *PurePosixPath(name).parts]))

    @property
    def secrets(self) -> list[str]:
        return [part.strip("?@") for part in _SECRET_PARTS.findall(self.address)]

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return Url(self.address.rpartition("/")[0])

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def absolute(self) -> "Url":
        return self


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
        return Url(text.rstrip("/"))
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
