"""`tsvq verify`."""

from typing import Any, BinaryIO

import click

from tsvq_codec.batch.checking import verify_files
from tsvq_codec.cli import batches


@click.command("verify")
@click.option("-m", "--model", type=batches.PATH, metavar="MODEL", help="The model, if not found.")
@batches.batch_options
def command(paths: tuple[str, ...], files_from: BinaryIO | None, **options: Any) -> None:
    """Decode .tsvq files in full and check them, writing nothing.

    A folder among PATHS stands for the .tsvq files below it. A model is checked too, if named.
    """
    inputs, style = batches.all_inputs(paths, files_from), batches.take_style(options)
    options["model"] = batches.load_model(options["model"])
    batches.report_all(
        "verify", lambda bar: verify_files(inputs, progress=bar, **options), inputs, style
    )
