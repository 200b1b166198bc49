"""`tsvq decode`."""

from functools import partial
from typing import Any, BinaryIO

import click

from tsvq_codec.batch.decode import decode_all
from tsvq_codec.cli import batches
from tsvq_codec.cli.console import force_option
from tsvq_codec.cli.reporting import report_all
from tsvq_codec.cli.selectors import selector_options
from tsvq_codec.errors import UsageError
from tsvq_codec.options import DecodeOptions


@click.command("decode")
@click.option("-o", "--output", type=batches.PATH, help="Name the file, or the folder to create.")
@batches.output_dir_option
@click.option("-m", "--model", type=batches.PATH, metavar="MODEL", help="The model, if not found.")
@selector_options
@click.option(
    "--format",
    type=click.Choice(["original", "png"]),
    help="png writes the pixels alone, as does an -o name that ends in .png.",
)
@click.option("--partial", is_flag=True, help="Write a PNG preview from the start of a file.")
@click.option(
    "--salvage", is_flag=True, help="Also write what is left of a damaged file, as NAME.damaged."
)
@click.option("--reference", type=batches.PATH, help="Measure the error against this original.")
@click.option("--rm", "remove", is_flag=True, help="Remove each .tsvq file once it is restored.")
@force_option
@click.option(
    "--discard-originals", is_flag=True, help="Let -f replace an original or another image."
)
@batches.skip_option
@batches.batch_options
def command(paths: tuple[str, ...], files_from: BinaryIO | None, **arguments: Any) -> None:
    """Restore files and folders.

    a.dcm.tsvq gives a.dcm, and study.tsvq the folder study. A folder among PATHS stands for the
    .tsvq files below it. With -o - a folder is written as a tar stream.
    """
    inputs = batches.all_inputs(paths, files_from, arguments["catalog"])
    output = (arguments["output"] or "").lower()
    if arguments["partial"] and (arguments["format"] == "original" or output.endswith(".dcm")):
        raise UsageError("--partial writes a preview as PNG only")
    if arguments["format"] is None:
        named_so = any(name.lower().endswith(".png.tsvq") for name in inputs)
        arguments["format"] = "png" if output.endswith(".png") and not named_so else "original"
    to_stdout = batches.refuse_terminal(inputs, arguments["output"], arguments["force"])
    arguments["model"] = batches.load_model(arguments["model"])
    run = partial(decode_all, inputs, DecodeOptions.of(arguments))
    report_all("decode", run, inputs, arguments, to_stdout)
