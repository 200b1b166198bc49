"""`tsvq compare`."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from tsvq_codec.cli import console
from tsvq_codec.cli.batches import PATH, load_model
from tsvq_codec.cli.outputs import check_drawing, write_drawing
from tsvq_codec.errors import UsageError
from tsvq_codec.evaluation import wording
from tsvq_codec.evaluation.comparison import Comparison, compare
from tsvq_codec.messages import counted


@click.command("compare")
@click.argument("original", type=PATH)
@click.argument("other", type=PATH)
@click.option("-m", "--model", type=PATH, metavar="MODEL", help="The model that OTHER needs.")
@click.option("--picture", type=PATH, metavar="FILE.png", help="Draw the worst slice.")
@click.option(
    "--window",
    metavar="WINDOW",
    help="For the picture: lung, soft-tissue, bone, brain or CENTRE,WIDTH.  [default: the file's]",
)
@click.option("-v", "--verbose", is_flag=True, help="Report every slice.")
@console.force_option
@console.threads_option
@console.json_option
def command(
    original: str,
    other: str,
    model: str | None,
    picture: str | None,
    window: str | None,
    verbose: bool,
    force: bool,
    threads: int,
    as_json: bool,
) -> None:
    """Measure how far OTHER is from ORIGINAL.

    Both are DICOM, PNG, NIfTI or .npy files, or folders; OTHER may be a .tsvq file. Padding is
    left out.
    """
    if window and not picture:
        raise UsageError("--window needs --picture")
    check_drawing(picture, force, [original, other])
    with console.progress_bar("compare") as progress:
        result = compare(
            original,
            other,
            model=load_model(model),
            picture=bool(picture),
            window=window,
            threads=threads,
            progress=progress,
        )
    if picture and result.picture:
        write_drawing(picture, result.picture, force, [original])
    if as_json:
        console.print_json(result.fields | ({"each": result.slices} if verbose else {}))
    else:
        click.echo("\n".join(map(console.printable, _lines(result, verbose))))
    for name in result.fields["missing"]:
        console.say(f"tsvq: error: {result.fields['other']} has no {name}")
    sys.exit(bool(result.fields["missing"]))


def _lines(result: Comparison, verbose: bool) -> Iterator[str]:
    fields = result.fields
    hounsfield = fields["units"] == "HU"

    def figures(of: dict[str, Any]) -> str:
        if of["psnr"] is None and fields["background_changed"]:
            return "identical outside the background"
        return wording.error_text(of, hounsfield)

    def place(of: dict[str, Any]) -> str:
        name: str = of["name"]
        return f"{name}, frame {of['frame']}" if name in multi_frame else name

    multi_frame = {each["name"] for each in result.slices if each["frame"] > 1}
    if verbose:
        yield from (f"{place(each)}: {figures(each)}" for each in result.slices)
    peak = f" (peak {fields['peak']:g}{' HU' if hounsfield else ''})" if fields["psnr"] else ""
    yield f"{counted(fields['slices'], 'slice')}{peak}: {figures(fields)}"
    yield from wording.fidelity_lines(fields, hounsfield)
    if fields["worst"] and fields["slices"] > 1:
        yield f"Worst is {place(fields['worst'])}: {figures(fields['worst'])}"
    if fields["background_changed"]:
        yield "Padding or background pixels changed too; the figures leave them out."
    if fields["skipped"]:
        yield f"Files without usable pixels, which were not compared: {fields['skipped']:,}"
