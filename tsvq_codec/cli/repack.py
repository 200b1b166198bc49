"""`tsvq repack`."""

from functools import partial
from typing import Any, BinaryIO

import click

from tsvq_codec.batch.repack import repack_all
from tsvq_codec.cli import batches
from tsvq_codec.cli.encode import effort_option, group_option
from tsvq_codec.cli.reporting import report_all
from tsvq_codec.options import EncodeOptions


@click.command("repack")
@effort_option
@group_option
@batches.batch_options
def command(paths: tuple[str, ...], files_from: BinaryIO | None, **arguments: Any) -> None:
    """Write archives again with today's codecs. Every file comes back as it did before.

    Stored and lossless files are coded again, and lossy ones are copied. An archive is replaced
    only if that makes it smaller, or if --group is given. A folder among PATHS stands for the .tsvq
    files below it.
    """
    inputs = batches.all_inputs(paths, files_from, arguments["catalog"])
    report_all(
        "repack", partial(repack_all, inputs, EncodeOptions.of(arguments)), inputs, arguments
    )
