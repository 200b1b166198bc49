"""`tsvq remove`."""

import sys
from typing import Any

import click

from tsvq_codec.archive.report import Failure
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.remove import Erasure, ErasurePlan, erase, plan_erasure
from tsvq_codec.cli.batches import PATH, all_inputs, catalog_option
from tsvq_codec.cli.console import json_option, print_json, quiet_option, say, threads_option
from tsvq_codec.cli.list import file_line
from tsvq_codec.cli.reporting import report_failure
from tsvq_codec.cli.selectors import selector_options
from tsvq_codec.errors import InputError
from tsvq_codec.messages import counted, for_command
from tsvq_codec.selection import Selection


@click.command("remove")
@click.argument("archives", nargs=-1, type=PATH)
@catalog_option
@selector_options
@click.option("-f", "--force", is_flag=True, help="Do not ask first.")
@threads_option
@json_option
@quiet_option
def command(
    archives: tuple[str, ...],
    catalog: str | None,
    force: bool,
    threads: int,
    as_json: bool,
    quiet: bool,
    **selectors: Any,
) -> None:
    """Erase files from archives, headers and pixels alike.

    It names the selected files and their patients, and asks. All others come back exactly as
    before, and an archive that holds nothing else is removed. A folder among ARCHIVES stands for
    the .tsvq files below it. The exit status is 1 if anything may be left of the patient there.
    """
    names, selection = (
        all_inputs(archives, catalog=catalog),
        Selection.given(literal=True, **selectors),
    )
    failed = False
    with cataloguing.opened(catalog) as known:
        plan = plan_erasure(names, selection, known, threads)
        if plan.erasures and not force:
            _ask(plan)
        for result in erase(plan, known, threads):
            if isinstance(result, Failure):
                failed = True
                report_failure(result, as_json)
            else:
                _report(result, as_json, name_files=force and not quiet, quiet=quiet)
    sys.exit(failed)


def _ask(plan: ErasurePlan) -> None:
    files = [file for erasure in plan.erasures for file in erasure.files]
    for file in files:
        say(file_line(file))
    for person in plan.people:
        say(f"patient {person.patient or 'with no ID'}: {person}")
    for failure in plan.failures:
        say(f"{failure.input}: {for_command(failure.error)}")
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
