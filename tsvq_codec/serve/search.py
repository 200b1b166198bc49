"""QIDO-RS (PS3.18 10.6): searches for studies, series and instances, in the catalog."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from sqlite3 import Row
from typing import Any, NamedTuple

from pydicom.datadict import dictionary_VR, tag_for_keyword
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from tsvq_codec.catalog import database
from tsvq_codec.catalog.database import FILES, SERIES, marks
from tsvq_codec.catalog.entering import key_of
from tsvq_codec.formats.dicom import tags
from tsvq_codec.serve.holdings import Holdings, Instance
from tsvq_codec.serve.media import json_response, require_json, url_of, warn
from tsvq_codec.serve.metadata import top_level_attributes

MOST_OFFSET = 100_000
_MOST_VALUES, _LONGEST_VALUE = 500, 1024
_FEW_SERIES = 5000  # of a modality, which are then quicker to sort than to find among the others
_MODALITIES_IN_STUDY = 0x00080061
_AVAILABLE_SYNTAX = 0x00083002
_RETRIEVE_URL = "00081190"
_STUDY_COUNTS, _SERIES_COUNT = ("00201206", "00201208"), "00201209"


class Level(NamedTuple):
    uid: str  # the column of its unique key
    columns: dict[str, int]  # each with its attribute's tag
    most_results: int


STUDY = Level(
    "study",
    {
        "study": tags.STUDY_UID,
        "accession": tags.ACCESSION_NUMBER,
        "patient": tags.PATIENT_ID,
        "patient_name": tags.PATIENT_NAME,
        "date": tags.STUDY_DATE,
        "issuer": tags.ISSUER_OF_PATIENT_ID,
        "birth_date": tags.BIRTH_DATE,
        **database.STUDY_DETAILS,
    },
    1000,
)
SERIES_LEVEL = Level(
    "series",
    {"series": tags.SERIES_UID, "modality": tags.MODALITY, **database.SERIES_DETAILS},
    1000,
)
INSTANCE = Level(
    "instance",
    {
        "instance": tags.INSTANCE_UID,
        "class": tags.CLASS_UID,
        "syntax": _AVAILABLE_SYNTAX,
        "number": tags.INSTANCE_NUMBER,
        "height": tags.ROWS,
        "width": tags.COLUMNS,
        "bits": tags.BITS_ALLOCATED,
        "frames": tags.NUMBER_OF_FRAMES,
    },
    10_000,
)
_LEVELS = (STUDY, SERIES_LEVEL, INSTANCE)
_TAGS = STUDY.columns | SERIES_LEVEL.columns | INSTANCE.columns | database.STEP_DETAILS
_COLUMNS = {tag: column for column, tag in _TAGS.items()} | {_MODALITIES_IN_STUDY: "modality"}
_VRS = {column: dictionary_VR(tag) for column, tag in _TAGS.items()}
# The columns whose index can lead a search, from the one that is likely to match the fewest.
_INDEXED = ("instance", "series", "study", "accession", "patient", "study_number", "patient_name")
_INDEXED_LAST = ("referring_physician", "study_description")
_ABSENT_IF_ZERO = ("height", "width", "bits", "frames")
_Found = list[tuple[Row, list[Row]]]  # each result, with the series of its study


class _Query(NamedTuple):
    keys: dict[str, list[str]]  # by column, the values of which one must match
    included: set[int]
    offset: int
    limit: int
    warnings: list[str]


def search(holdings: Holdings, level: Level, request: Request) -> Response:
    require_json(request)
    query = _parse(request, level)
    holdings.look_for_new_archives()

    def ask() -> tuple[_Found, list[Row]]:
        rows = _matches(holdings, level, query)
        series = {study: _series_of(holdings, study) for study in set(map(_study_of, rows))}
        found = [(row, series[_study_of(row)]) for row in rows]
        return found, [*rows, *chain.from_iterable(series.values())]

    found, response = holdings.up_to_date(ask), Response(None, 204)
    if page := found[: query.limit]:
        response = json_response(_results(holdings, level, request, query, page))
    if len(found) > query.limit:
        warn(response, request, "There are additional results that can be requested")
    for text in query.warnings:
        warn(response, request, text)
    return response


def _results(
    holdings: Holdings, level: Level, request: Request, query: _Query, found: _Found
) -> Iterator[str]:
    """Each also has the attributes of the levels above it, but for those that the path names."""
    base, levels = url_of(request), _LEVELS[: _LEVELS.index(level) + 1]
    shown = [
        each
        for each in levels
        if each.uid not in request.path_params or query.included & set(each.columns.values())
    ]
    from_header = query.included - _COLUMNS.keys() if level is INSTANCE else set()
    for row, series in found:
        url = url_of(base, *(row[each.uid] for each in levels))
        result = _attributes(row, [each.uid for each in levels])
        if from_header:
            instance = Instance(*(row[field] for field in Instance._fields))
            result |= top_level_attributes(holdings.file(instance), from_header, url)
        for each in shown:
            result |= _attributes(row, each.columns) | _derived(each, row, series)
        result |= {_RETRIEVE_URL: _element("UR", url), "00080005": _element("CS", "ISO_IR 192")}
        yield json.dumps(result, sort_keys=True)


def _parse(request: Request, level: Level) -> _Query:
    keys: dict[str, list[str]] = {}
    included: set[int] = set()
    warnings = []
    paging = {"offset": 0, "limit": level.most_results}
    for name, value in request.query_params.multi_items():
        if name in paging:
            paging[name] = _whole_number(value, "[0-9]{1,18}")
        elif name == "includefield":
            included.update(_tag(each) for each in value.split(",") if each not in ("", "all"))
        elif name.endswith("matching") and value == "true":
            warnings.append("Only literal matching has been performed")
        elif name[:1].isupper() or name[:1].isdigit():  # The standard has others ignored.
            *outer, tag = map(_tag, name.split("."))
            column = _COLUMNS.get(tag, "")
            is_in_place = outer == [database.REQUEST_ATTRIBUTES] * (column in database.STEP_DETAILS)
            included.add(outer[0] if outer else tag)
            if value.strip(" *") and not (column and is_in_place):
                warnings.append(f"The attribute {tag:08X} is not supported for matching")
            elif value.strip(" *"):
                values = re.split(r"[,\\]", value) if _VRS[column] in ("UI", "CS") else [value]
                keys.setdefault(column, []).extend(each.strip(" ") for each in values)
    for column, value in request.path_params.items():
        keys[column] = [value] if value in keys.get(column, [value]) else []
    values = [value for of_key in keys.values() for value in of_key]
    if len(values) > _MOST_VALUES or any(len(v) > _LONGEST_VALUE or "\0" in v for v in values):
        raise HTTPException(
            400, f"give up to {_MOST_VALUES} values, of {_LONGEST_VALUE} characters"
        )
    if paging["offset"] > MOST_OFFSET:
        raise HTTPException(400, f"the offset may be at most {MOST_OFFSET}: narrow the search")
    limit = min(paging["limit"], level.most_results)
    return _Query(keys, included, paging["offset"], limit, list(dict.fromkeys(warnings)))


def _tag(name: str) -> int:
    tag = int(name, 16) if re.fullmatch("[0-9A-Fa-f]{8}", name) else tag_for_keyword(name)
    if tag is None:
        raise HTTPException(400, "an attribute is neither a DICOM keyword nor a tag")
    return tag


def _whole_number(text: str, form: str = "[-+]?[0-9]{1,18}") -> int:
    if not re.fullmatch(form, text):
        raise HTTPException(400, "a value must be a whole number")
    return int(text)


def _matches(holdings: Holdings, level: Level, query: _Query) -> list[Row]:
    """One row for each result, and for one more if there is one.

    They come in the order of the index that leads the search, so that it can stop at the limit.
    """
    terms = {column: _term(column, values) for column, values in query.keys.items()}
    leader = _leader(holdings, query.keys)
    # SQLite uses no index for a term with a plus sign.
    conditions = [f"{'' if c == leader else '+'}({term})" for c, (term, _) in terms.items()]
    order = ["date DESC", "studies.id"]
    if leader in STUDY.columns and leader != "date":
        order.insert(0, leader)
    if level is not STUDY:
        order += ["series_number", "series.id"]
    tables, served = SERIES, "instances AND series != ''"
    if level is INSTANCE or terms.keys() & INSTANCE.columns.keys():
        tables, served = FILES, "instance != '' AND series != '' AND NOT is_superseded"
        order += ["number", "files.id"]
    if leader in STUDY.columns:
        tables = tables.replace(" JOIN ", " CROSS JOIN ")  # which keeps the order of the tables
    conditions += [served, holdings.condition]
    statement = (
        f"SELECT * FROM {tables} WHERE {' AND '.join(conditions)} ORDER BY {', '.join(order)}"
    )
    values = [value for _, of_term in terms.values() for value in of_term] + holdings.values
    seen: set[tuple[str, ...]] = set()

    def is_new(row: Row) -> bool:
        """A study or a series may lie in several archives."""
        count = len(seen)
        seen.add((*_study_of(row), row[level.uid]))
        return len(seen) > count

    with holdings.searches.cursor(statement, values) as rows:
        return list(islice(filter(is_new, rows), query.offset, query.offset + query.limit + 1))


def _leader(holdings: Holdings, keys: dict[str, list[str]]) -> str:
    """The column whose index is searched. A value that begins with a wildcard scans all of it."""
    indexed = [column for column in (*_INDEXED, "date", *_INDEXED_LAST) if column in keys]
    narrow = [c for c in indexed if not any(value.startswith(("*", "?")) for value in keys[c])]
    if not indexed and "modality" in keys:
        term, values = _term("modality", keys["modality"])
        count = f"SELECT count(*) FROM (SELECT 1 FROM series WHERE {term} LIMIT {_FEW_SERIES})"
        if holdings.searches.value(count, *values) < _FEW_SERIES:
            return "modality"
    return [*narrow, *indexed, "date"][0]


def _term(column: str, wanted: list[str]) -> tuple[str, list[Any]]:
    """That a column matches one of these values (PS3.4 C.2.2.2), and the values to bind."""
    if column == "instance":
        keys = [*map(key_of, wanted), *wanted]
        return f"instance_key IN ({marks(wanted)}) AND instance IN ({marks(wanted)})", keys
    if _VRS[column] == "UI":
        return f"{column} IN ({marks(wanted)})", wanted
    terms = [_match(column, value) for value in wanted]
    return " OR ".join(term for term, _ in terms), [each for _, values in terms for each in values]


def _match(column: str, value: str) -> tuple[str, list[Any]]:
    vr = _VRS[column]
    if vr in ("IS", "US"):
        return f"{column} = ?", [_whole_number(value)]
    if vr in ("DA", "TM"):
        form = "[0-9]{8}" if vr == "DA" else r"[0-9]{2,6}(?:\.[0-9]{1,6})?"
        if not (ends := re.fullmatch(f"({form})?(?:(-)({form})?)?", value)) or value == "-":
            raise HTTPException(400, "a date is YYYYMMDD and a time HHMMSS, or a range with '-'")
        first, last = ends[1] or "0", (ends[3] if ends[2] else ends[1]) or "9"
        # A time may lack its seconds, or have a fraction: 12, 1200 and 120000.0 are the same.
        return f"{column} BETWEEN ? AND ?", [first.rstrip("0.") or "0", f"{last}~"]
    if vr != "PN" and column not in ("study_description", "series_description"):
        if set(value).isdisjoint("*?"):
            return f"{column} = ?", [value]
        return f"{column} GLOB ?", [value.replace("[", "[[]")]
    # Case does not matter here. LIKE can use an index, but knows only the case of ASCII letters.
    value = value.rstrip("^")
    like = re.sub(r"[^\0-\x7f]|\?", "_", value).replace("*", "%") + "%"
    glob = "".join(map(_either_case, value))
    # A name may end in empty parts, or be followed by other ways to write it.
    exact = f"rtrim({column}, '^') GLOB ? OR {column} GLOB ?"
    return f"{column} LIKE ? AND ({exact})", [like, glob, f"{glob}=*"]


def _either_case(letter: str) -> str:
    other = letter.swapcase()[:1]
    return f"[{letter}{other}]" if other != letter or letter == "[" else letter


def _study_of(row: Row) -> tuple[str, str, str]:
    return row["study"], row["patient"], row["issuer"]


def _series_of(holdings: Holdings, study: tuple[str, str, str]) -> list[Row]:
    """A row for each of its series in each archive, with the number of its instances."""
    where = f"WHERE study = ? AND +patient = ? AND +issuer = ? AND {holdings.condition}"
    values = [*study, *holdings.values]
    columns = "location, version, series, modality"
    rows = holdings.searches.run(f"SELECT {columns}, instances FROM {SERIES} {where}", *values)
    if len({row["series"] for row in rows}) == len(rows):
        return rows
    # Two archives may hold copies of one file, which must be counted once.
    files = f"""SELECT {columns} FROM {FILES} {where} AND NOT is_superseded AND instance != ''
        GROUP BY instance"""
    counts = f"SELECT *, count(*) AS instances FROM ({files}) GROUP BY {columns}"
    return holdings.searches.run(counts, *values)


def _attributes(row: Row, columns: Iterable[str]) -> dict[str, Any]:
    present = (column for column in columns if row[column] or column not in _ABSENT_IF_ZERO)
    return {f"{_TAGS[column]:08X}": _element(_VRS[column], row[column]) for column in present}


def _derived(level: Level, row: Row, of_study: list[Row]) -> dict[str, Any]:
    """The attributes that no single column holds."""
    served = [each for each in of_study if each["instances"] and each["series"]]
    if level is STUDY:
        modalities = sorted({each["modality"] for each in served})
        counts = len({each["series"] for each in served}), sum(e["instances"] for e in served)
        return {
            f"{_MODALITIES_IN_STUDY:08X}": _element("CS", *modalities),
            **{
                tag: _element("IS", count) for tag, count in zip(_STUDY_COUNTS, counts, strict=True)
            },
        }
    if level is INSTANCE:
        return {}
    count = sum(each["instances"] for each in served if each["series"] == row["series"])
    result = {_SERIES_COUNT: _element("IS", count)}
    if any(row[column] for column in database.STEP_DETAILS):
        item = _attributes(row, database.STEP_DETAILS)
        result[f"{database.REQUEST_ATTRIBUTES:08X}"] = {"vr": "SQ", "Value": [item]}
    return result


def _element(vr: str, *values: Any) -> dict[str, Any]:
    """As PS3.18 F.2 has it. Going through pydicom would take longer than the search."""
    kept = [value for value in values if value not in (None, "")]
    if vr == "IS":
        kept = [value for value in kept if isinstance(value, int)]
    elif vr == "PN":
        groups = ("Alphabetic", "Ideographic", "Phonetic")
        kept = [{g: p for g, p in zip(groups, name.split("="), strict=False) if p} for name in kept]
    return {"vr": vr, "Value": kept} if kept else {"vr": vr}
