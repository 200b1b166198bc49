"""`tsvq list`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from tsvq_codec.archive.report import Failure
from tsvq_codec.batch.list import ListedFile, ListedStudy, list_archived
from tsvq_codec.cli.batches import PATH, all_inputs, catalog_option
from tsvq_codec.cli.console import json_option, print_json, printable, say
from tsvq_codec.cli.reporting import report_failure
from tsvq_codec.cli.selectors import selector_options
from tsvq_codec.cli.tables import aligned
from tsvq_codec.selection import Selection

_HEADINGS = (
    "PATIENT",
    "DATE",
    "ACCESSION",
    "MODALITIES",
    "SERIES",
    "FILES",
    "BYTES",
    "STUDY",
    "IN",
)
_NUMBER_COLUMNS = range(4, 7)
_ROWS_AT_ONCE = 10_000  # that are aligned with each other, so that memory does not grow


@click.command("list")
@click.argument("archives", nargs=-1, type=PATH)
@catalog_option
@selector_options
@click.option("-v", "--verbose", is_flag=True, help="Print a line a file.")
@json_option
def command(
    archives: tuple[str, ...], catalog: str | None, verbose: bool, as_json: bool, **selectors: Any
) -> None:
    """Find studies, series and files in archives.

    It prints a line a study: patient, date, accession number, modalities, the numbers of series,
    files and bytes, the study's UID, and the archive. A folder among ARCHIVES stands for the .tsvq
    files below it. A selector may be repeated, and different selectors must all hold.
    """
    names, selection = all_inputs(archives, catalog=catalog), Selection.given(**selectors)
    failed, table = False, _StudyTable()
    for result in list_archived(names, selection, catalog, by_study=not (verbose or as_json)):
        if isinstance(result, Failure):
            failed = True
            report_failure(result, as_json)
        elif isinstance(result, ListedStudy):
            table.add(result)
        elif as_json:
            print_json(result.as_dict())
        else:
            click.echo(file_line(result))
    table.finish()
    sys.exit(failed)


def file_line(file: ListedFile) -> str:
    texts = (file.patient, file.accession, file.study, file.series, file.instance)
    identifiers = "  ".join(text or "-" for text in texts)
    return printable(f"{file.mode:<9}{file.bytes:>13,}  {identifiers}  {file.archive}: {file.name}")


class _StudyTable:
    """Files of no study have a row of their own only where there is nothing else to show."""

    def __init__(self) -> None:
        self._rows: list[Sequence[str]] = []
        self._of_no_study: list[ListedStudy] = []
        self._has_headings = False

    def add(self, study: ListedStudy) -> None:
        if not (study.study or study.patient):
            self._of_no_study.append(study)
            return
        self._rows.append(_cells(study))
        if len(self._rows) == _ROWS_AT_ONCE:
            self._print()

    def finish(self) -> None:
        if not (self._rows or self._has_headings):
            self._rows, self._of_no_study = list(map(_cells, self._of_no_study)), []
        if self._rows:
            self._print()
        if self._of_no_study:
            say(f"files of no study: {sum(each.files for each in self._of_no_study):,}")

    def _print(self) -> None:
        headings, *lines = aligned([_HEADINGS, *self._rows], _NUMBER_COLUMNS)
        if not self._has_headings:
            click.echo(headings)
        click.echo("\n".join(lines))
        self._rows, self._has_headings = [], True


def _cells(study: ListedStudy) -> Sequence[str]:
    first, *others = study.archives
    cells = (
        study.patient,
        study.date,
        study.accession,
        ",".join(sorted(study.modalities)),
        str(len(study.series)),
        str(study.files),
        f"{study.bytes:,}",
        study.study,
        f"{first} and {len(others)} more" if others else first,
    )
    return [printable(cell or "-") for cell in cells]
