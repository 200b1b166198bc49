"""`tsvq list`."""

import sys
from collections.abc import Iterable, Sequence

import click

from tsvq_codec.archive.report import Failure
from tsvq_codec.archive.selection import Selection
from tsvq_codec.batch.finding import ListedFile, ListedStudy, list_files, list_studies
from tsvq_codec.cli.batches import PATH
from tsvq_codec.cli.console import json_option, print_json, printable, say
from tsvq_codec.cli.selectors import selector_options
from tsvq_codec.messages import for_command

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


@click.command("list")
@click.argument("archives", nargs=-1, required=True, type=PATH)
@selector_options
@click.option("-v", "--verbose", is_flag=True, help="Print a line a file.")
@json_option
def command(
    archives: tuple[str, ...], verbose: bool, as_json: bool, **selectors: tuple[str, ...]
) -> None:
    """Find studies, series and files in archives.

    It prints a line a study: patient, date, accession number, modalities, the numbers of series,
    files and bytes, the study's UID, and the archive. A folder among ARCHIVES stands for the .tsvq
    files below it. A selector may be repeated, and different selectors must all hold.
    """
    failed, studies = False, []
    results: Iterable[ListedFile | ListedStudy | Failure]
    if verbose or as_json:
        results = list_files(
            archives, **{name: values or None for name, values in selectors.items()}
        )
    else:
        results = list_studies(archives, Selection.of(**selectors))
    for result in results:
        if isinstance(result, ListedStudy):
            studies.append(result)
            continue
        if isinstance(result, Failure):
            failed = True
            say(f"tsvq: error: {result.input}: {for_command(result.error)}")
        if as_json:
            print_json(result.as_dict())
        elif isinstance(result, ListedFile):
            click.echo(file_line(result))
    _print_studies(studies)
    sys.exit(failed)


def file_line(file: ListedFile) -> str:
    texts = (file.patient, file.accession, file.study, file.series, file.instance)
    identifiers = "  ".join(text or "-" for text in texts)
    return printable(f"{file.mode:<9}{file.bytes:>13,}  {identifiers}  {file.archive}: {file.name}")


def _print_studies(studies: Sequence[ListedStudy]) -> None:
    """Files of no study have a line of their own only where there is nothing else to show."""
    shown = [study for study in studies if study.study or study.patient] or studies
    rows = [_cells(study) for study in shown]
    if rows and sys.stdout.isatty():
        rows.insert(0, _HEADINGS)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if number in _NUMBER_COLUMNS else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        click.echo("  ".join(cells).rstrip())
    if others := sum(study.files for study in studies) - sum(study.files for study in shown):
        say(f"files of no study: {others:,}")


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
