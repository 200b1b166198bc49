"""`tsvq remove`."""

import sys

import click

from tsvq_codec.archive.report import Failure
from tsvq_codec.archive.selection import Selection
from tsvq_codec.batch.erasing import Erasure, erase, plan_erasures
from tsvq_codec.cli.batches import PATH
from tsvq_codec.cli.console import json_option, print_json, quiet_option, say, threads_option
from tsvq_codec.cli.list import file_line
from tsvq_codec.cli.reporting import counted
from tsvq_codec.cli.selectors import selector_options
from tsvq_codec.errors import InputError
from tsvq_codec.messages import for_command


@click.command("remove")
@click.argument("archives", nargs=-1, required=True, type=PATH)
@selector_options
@click.option("-f", "--force", is_flag=True, help="Do not ask first.")
@threads_option
@json_option
@quiet_option
def command(
    archives: tuple[str, ...],
    force: bool,
    threads: int,
    as_json: bool,
    quiet: bool,
    **selectors: tuple[str, ...],
) -> None:
    """Erase files from archives, headers and pixels alike.

    It names the selected files, and asks. All others come back exactly as before, and an archive
    that holds nothing else is removed. A folder among ARCHIVES stands for the .tsvq files below it.
    """
    planned = list(plan_erasures(archives, Selection.of(**selectors)))
    erasures = [each for each in planned if isinstance(each, Erasure)]
    failed = [each for each in planned if isinstance(each, Failure)]
    for failure in failed:
        _report_failure(failure, as_json)
    if erasures and not force:
        _ask(erasures)
    for erasure in erasures:
        result = erase(erasure, threads)
        if isinstance(result, Failure):
            failed.append(result)
            _report_failure(result, as_json)
        else:
            _report(result, as_json, name_files=force and not quiet, quiet=quiet)
    sys.exit(bool(failed))


def _ask(erasures: list[Erasure]) -> None:
    files = [file for erasure in erasures for file in erasure.files]
    for file in files:
        say(file_line(file))
    try:
        question = f"Erase {counted(len(files), 'file')} for good?"
        agreed = sys.stdin is not None and click.confirm(question, err=True)
    except click.Abort:
        agreed = False
        click.echo(err=True)
    if not agreed:
        raise InputError("nothing was erased")


def _report(erasure: Erasure, as_json: bool, name_files: bool, quiet: bool) -> None:
    for file in erasure.files:
        if as_json:
            print_json(file.as_dict())
        elif name_files:
            click.echo(file_line(file))
    for notice in erasure.notices:
        say(f"{erasure.archive}: {notice}")
    if not quiet:
        gone = ", and the archive too, which held nothing else" if erasure.is_gone else ""
        say(f"{erasure.archive}: erased {counted(len(erasure.entries), 'file')}{gone}")


def _report_failure(failure: Failure, as_json: bool) -> None:
    say(f"tsvq: error: {failure.input}: {for_command(failure.error)}")
    if as_json:
        print_json(failure.as_dict())
