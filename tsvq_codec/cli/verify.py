"""`tsvq verify`."""

from functools import partial
from typing import Any, BinaryIO

import click

from tsvq_codec.batch.verify import verify_all
from tsvq_codec.cli import batches
from tsvq_codec.cli.reporting import report_all
from tsvq_codec.options import VerifyOptions


@click.command("verify")
@click.option("-m", "--model", type=batches.PATH, metavar="MODEL", help="The model, if not found.")
@click.option("--quick", is_flag=True, help="Check the checksums, and decode nothing.")
@click.option(
    "--older-than",
    type=float,
    metavar="DAYS",
    help="Only the catalog's archives that have not passed for so long, oldest first.",
)
@batches.batch_options
def command(paths: tuple[str, ...], files_from: BinaryIO | None, **arguments: Any) -> None:
    """Decode .tsvq files in full and check them, writing nothing.

    A folder among PATHS stands for the .tsvq files below it. A model is checked too, if named. With
    a catalog, an archive that is missing, or that has lost files, fails as well.
    """
    inputs = batches.all_inputs(paths, files_from, arguments["catalog"])
    arguments["model"] = batches.load_model(arguments["model"])
    report_all(
        "verify", partial(verify_all, inputs, VerifyOptions.of(arguments)), inputs, arguments
    )
