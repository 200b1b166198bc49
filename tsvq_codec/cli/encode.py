"""`tsvq encode`."""

from typing import Any, BinaryIO

import click

from tsvq_codec.batch.encode_batch import encode_files
from tsvq_codec.cli import batches
from tsvq_codec.cli.console import force_option
from tsvq_codec.errors import UsageError


@click.command("encode")
@click.option("-o", "--output", type=batches.PATH, metavar="FILE", help="Name the output.")
@batches.output_dir_option
@click.option("--each", is_flag=True, help="One .tsvq a file below a folder, in a mirrored tree.")
@click.option("--rate", type=float, metavar="BPP", help="Lossy: at most this many bits a pixel.")
@click.option("--ratio", type=float, metavar="R", help="Lossy: at least this compression ratio.")
@click.option("--psnr", type=float, metavar="DB", help="Lossy: at least this PSNR in every slice.")
@click.option("--max-error", type=int, metavar="N", help="No pixel moves by more than N units.")
@click.option("--lossless", is_flag=True, help="Lose nothing, even with -m.")
@click.option(
    "-m", "--model", type=batches.PATH, metavar="MODEL", help="Use this model. Alone, it is lossy."
)
@click.option(
    "--paths",
    "path_coding",
    type=click.Choice(["entropy", "raw"]),
    default="entropy",
    help="How tree paths are stored; raw needs a pixels or residuals model.",
)
@click.option("--embed-model", is_flag=True, help="Put the model inside the file, not beside it.")
@click.option("--transcode", is_flag=True, help="Recode compressed DICOM; it returns uncompressed.")
@click.option("--recompress", is_flag=True, help="Allow loss in files that are already lossy.")
@click.option("--lossy-mammograms", is_flag=True, help="Allow loss in mammograms.")
@click.option("--keep-uids", is_flag=True, help="Give lossy DICOM files no new SOPInstanceUID.")
@click.option("--verify/--no-verify", default=True, help="Decode the output first.  [default: on]")
@click.option("--rm", "remove", is_flag=True, help="Remove sources once they are safely archived.")
@click.option("--discard-originals", is_flag=True, help="Allow --rm after lossy coding.")
@force_option
@batches.skip_option
@batches.batch_options
def command(
    paths: tuple[str, ...],
    files_from: BinaryIO | None,
    lossless: bool,
    path_coding: str,
    **options: Any,
) -> None:
    """Compress DICOM and PNG files, and folders.

    Each of PATHS becomes one file: a.dcm gives a.dcm.tsvq, and the folder study gives study.tsvq.
    With no target and no model, nothing is lost.
    """
    if lossless:
        if options["max_error"] is not None:
            raise UsageError("give only one of rate, ratio, psnr, max-error and lossless")
        options["max_error"] = 0
    inputs, style = batches.all_inputs(paths, files_from), batches.take_style(options)
    to_stdout = batches.refuse_terminal(inputs, options["output"], options["force"])
    options.update(model=batches.load_model(options["model"]), paths=path_coding)
    batches.report_all(
        "encode",
        lambda bar: encode_files(inputs, progress=bar, **options),
        inputs,
        style,
        to_stdout,
    )
