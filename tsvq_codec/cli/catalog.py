"""`tsvq catalog`."""

import sys

import click

from tsvq_codec.batch.cataloguing import refresh_catalog
from tsvq_codec.cli.batches import PATH
from tsvq_codec.cli.console import (
    json_option,
    print_json,
    progress_bar,
    quiet_option,
    say,
    threads_option,
)
from tsvq_codec.cli.reporting import report_failure


@click.command("catalog")
@click.argument("file", type=PATH)
@click.argument("archives", nargs=-1, type=PATH)
@click.option(
    "--forget-missing", is_flag=True, help="Forget the archives and files that have gone."
)
@threads_option
@json_option
@quiet_option
def command(
    file: str,
    archives: tuple[str, ...],
    forget_missing: bool,
    threads: int,
    as_json: bool,
    quiet: bool,
) -> None:
    """Enter archives in the catalog FILE, which is made if there is none.

    It enters the archives below each folder or URL among ARCHIVES, and remembers those places. With
    no ARCHIVES it looks at all of them again. Only archives that are new or have changed are read.
    """
    with progress_bar("catalog", quiet) as progress:
        result = refresh_catalog(
            file, archives, forget_missing=forget_missing, threads=threads, progress=progress
        )
    for failure in result.failures:
        report_failure(failure, as_json)
    counts = {
        "entered": result.entered,
        "unchanged": result.unchanged,
        "forgotten": result.forgotten,
        "failed": len(result.failures),
    }
    if as_json:
        print_json(counts)
    elif not quiet:
        say(f"{file}: {', '.join(f'{count:,} {state}' for state, count in counts.items())}")
    sys.exit(bool(result.failures))
