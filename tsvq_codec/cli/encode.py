"""`tsvq encode`."""

from functools import partial
from typing import Any, BinaryIO

import click

from tsvq_codec.batch.encode import encode_all
from tsvq_codec.cli import batches
from tsvq_codec.cli.reporting import report_all
from tsvq_codec.codecs.settings import EFFORTS
from tsvq_codec.errors import UsageError
from tsvq_codec.options import EncodeOptions


def _ratio(text: str) -> float:
    """A number, which may be written as 10:1."""
    try:
        return float(text.removesuffix(":1"))
    except ValueError:
        raise ValueError(f"{text!r} is not a ratio such as 10 or 10:1") from None


effort_option = click.option(
    "--effort",
    type=click.Choice(EFFORTS),
    default="default",
    help="Time against size, for all that is not approximated by a lossy codec.",
)
group_option = click.option(
    "--group", type=int, metavar="N", help="At most N slices a group; 1 reads quickest."
)


@click.command("encode")
@click.option("-o", "--output", type=batches.PATH, metavar="FILE", help="Name the output.")
@batches.output_dir_option
@click.option("--each", is_flag=True, help="One .tsvq a file below a folder, in a mirrored tree.")
@click.option("--by", type=click.Choice(["study"]), help="One .tsvq a study, from any layout.")
@click.option(
    "--relative-to", type=batches.PATH, metavar="DIR", help="Keep each input's path below DIR."
)
@click.option("--exclude", multiple=True, metavar="GLOB", help="Pass over these files and folders.")
@click.option("--update", is_flag=True, help="Add to each archive what it lacks.")
@click.option("--rate", type=float, metavar="BPP", help="Lossy: at most this many bits a pixel.")
@click.option("--ratio", type=_ratio, metavar="R", help="Lossy: at least R:1 for the pixels.")
@click.option("--psnr", type=float, metavar="DB", help="Lossy: at least this PSNR in every slice.")
@click.option("--max-error", type=int, metavar="N", help="No pixel moves by more than N units.")
@click.option("--lossless", is_flag=True, help="Lose nothing. This is the default.")
@effort_option
@group_option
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
@click.option("--discard-originals", is_flag=True, help="Allow --rm where bytes are lost.")
@click.option("-f", "--force", is_flag=True, help="Replace output whose sources are all present.")
@batches.skip_option
@batches.batch_options
def command(
    paths: tuple[str, ...],
    files_from: BinaryIO | None,
    lossless: bool,
    path_coding: str,
    **arguments: Any,
) -> None:
    """Compress DICOM, JPEG, TIFF, PNG, NIfTI and .npy files, folders, and zip and tar files.

    Each of PATHS becomes one file: a.dcm gives a.dcm.tsvq, and the folder study gives study.tsvq.
    With no target and no model, every byte comes back, except that PNG and .nii.gz files come back
    with the same content in other bytes.
    """
    if lossless:
        if arguments["max_error"] is not None:
            raise UsageError("give only one of rate, ratio, psnr, max-error and lossless")
        arguments["max_error"] = 0
    inputs = batches.all_inputs(paths, files_from)
    to_stdout = batches.refuse_terminal(inputs, arguments["output"], arguments["force"])
    arguments.update(model=batches.load_model(arguments["model"]), paths=path_coding)
    run = partial(encode_all, inputs, EncodeOptions.of(arguments))
    report_all("encode", run, inputs, arguments, to_stdout)
