"""Which archived files a command is about, by their names or by what their headers say."""

import datetime
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from tsvq_codec.errors import UsageError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.storage.source import StrPaths

Texts = str | Iterable[str]

_DAY = r"\d{8}|\d{4}-\d\d-\d\d"
_DAYS = re.compile(rf"(?P<day>{_DAY})|(?P<first>{_DAY})?-(?P<last>{_DAY})?", re.ASCII)
_FIRST_DAY, _LAST_DAY = "00000000", "99999999"
_SERIES_FIELDS = ("patient", "issuer", "accession", "study", "series")


@dataclass(frozen=True)
class Selection:
    """A file is selected if it matches any value of every selector that has values.

    `only` and `glob` count as one selector. Each also selects all below a folder that it matches.

    Attributes
    ----------
    only : tuple of str
        Names. Unless `literal` is set, one that an archive lacks is taken for a shell pattern.
    glob : tuple of str
        Shell patterns.
    date : tuple of (str, str)
        The first and the last StudyDate of each range, as YYYYMMDD.
    """

    only: tuple[str, ...] = ()
    glob: tuple[str, ...] = ()
    patient: tuple[str, ...] = ()
    issuer: tuple[str, ...] = ()
    accession: tuple[str, ...] = ()
    study: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    instance: tuple[str, ...] = ()
    modality: tuple[str, ...] = ()
    date: tuple[tuple[str, str], ...] = ()
    literal: bool = False

    @classmethod
    def given(cls, *, literal: bool = False, **selectors: Texts | StrPaths | None) -> "Selection":
        """Each selector has one value or several, or is None where it is not given.

        An empty list or text is an error. A query that found no instances, or a shell variable that
        is not set, must not widen an erasure to the whole patient.
        """
        checked: dict[str, Any] = {
            name: tuple(_checked(name, value) for value in _listed(name, values))
            for name, values in selectors.items()
            if values is not None
        }
        return cls(**checked, literal=literal)

    def __bool__(self) -> bool:
        return self.by_name or self.by_header

    @property
    def by_name(self) -> bool:
        return bool(self.only or self.glob)

    @property
    def by_header(self) -> bool:
        others = (self.instance, self.modality, self.date)
        return any(others) or any(getattr(self, field) for field in _SERIES_FIELDS)

    def admits_series(self, found: Identifiers) -> bool:
        """Whether all selectors match, apart from the names and the instance."""
        for field in _SERIES_FIELDS:
            if (wanted := getattr(self, field)) and getattr(found, field) not in wanted:
                return False
        if self.modality and found.modality.upper() not in self.modality:
            return False
        day = re.sub("[.-]", "", found.date)  # DICOM's forerunner wrote YYYY.MM.DD
        return not self.date or any(day and first <= day <= last for first, last in self.date)

    def admits(self, found: Identifiers) -> bool:
        return (not self.instance or found.instance in self.instance) and self.admits_series(found)

    def admits_name(self, name: str) -> bool:
        """Judged by this name alone, so `only` may be a pattern wherever it is not `literal`."""
        if not self.by_name:
            return True
        path = PurePosixPath(name)
        *places, top = map(str, (path, *path.parents))
        patterns = self.glob if self.literal else self.glob + self.only
        is_named = any(place in self.only for place in (*places, top))
        return is_named or any(fnmatchcase(place, each) for place in places for each in patterns)


def _listed(selector: str, values: Any) -> list[Any]:
    is_several = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(values) if is_several else [values]
    if not listed:
        raise UsageError(f"{selector} has no values")
    return listed


def _checked(selector: str, value: Any) -> str | tuple[str, str]:
    is_name = selector in ("only", "glob")
    text = os.fspath(value) if is_name and isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise UsageError("an identifier must be given as text")
    if not text.strip():
        raise UsageError("a selector's value is empty")
    if is_name:
        return PurePosixPath(text).as_posix()
    if selector == "date":
        return _date_range(text.strip())
    return text.strip().upper() if selector == "modality" else text.strip()


def _date_range(text: str) -> tuple[str, str]:
    found = _DAYS.fullmatch(text)
    if not found or text == "-":
        raise UsageError(f"a date is YYYYMMDD or YYYY-MM-DD, or a range of two with '-': {text}")
    first, last = found["day"] or found["first"], found["day"] or found["last"]
    days = _day(first) if first else _FIRST_DAY, _day(last) if last else _LAST_DAY
    if days[0] > days[1]:
        raise UsageError(f"the range of dates ends before it begins: {text}")
    return days


def _day(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text).isoformat().replace("-", "")
    except ValueError:
        raise UsageError(f"there is no such date: {text}") from None
