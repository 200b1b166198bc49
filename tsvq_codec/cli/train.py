"""`tsvq train`."""

import re

import click

from tsvq_codec.cli import console
from tsvq_codec.cli.batches import PATH, refuse_terminal
from tsvq_codec.cli.model_output import output_option, save_and_report
from tsvq_codec.cli.outputs import check_output
from tsvq_codec.errors import UsageError
from tsvq_codec.training import VECTORS, train


@click.command("train")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@output_option
@click.option(
    "--rate",
    type=float,
    metavar="BPP",
    help="The rate to train for, in bits a pixel.  [default: 1]",
)
@click.option(
    "--vectors",
    type=click.Choice(VECTORS),
    default=VECTORS[0],
    show_default=True,
    help="Tree codes for residuals or pixels, or a transform codec like the built-in one.",
)
@click.option(
    "--block", metavar="HxW", help="The vector's shape (by the rate), or the transform's size."
)
@click.option("--classes", type=int, metavar="N", help="Of residuals, each with its own trees.")
@click.option("--prune/--no-prune", default=True, help="Grow further, then prune.  [default: on]")
@click.option("--max-leaves", type=int, metavar="N", help="The most leaves that a tree may have.")
@click.option(
    "--distortion-power",
    type=float,
    default=2.0,
    metavar="R",
    help="Minimise the distance to this power; for pixels and residuals.  [default: 2]",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Picks the sample.  [default: 0]")
@console.force_option
@console.threads_option
@console.json_option
@console.quiet_option
def command(
    paths: tuple[str, ...],
    output: str,
    rate: float | None,
    vectors: str,
    block: str | None,
    classes: int | None,
    prune: bool,
    max_leaves: int | None,
    distortion_power: float,
    seed: int,
    force: bool,
    as_json: bool,
    quiet: bool,
    threads: int | None,
) -> None:
    """Train a model on image files and folders.

    Large folders are sampled, and their other files are skipped. A tenth of the images is held
    back, to compare the model with the built-in one.
    """
    shape = None if block is None else _parse_block(block)
    refuse_terminal((), output, force)
    check_output(output, force, paths)
    notices: list[str] = []
    with console.progress_bar("train", quiet) as progress:
        model = train(
            paths,
            rate=rate,
            vectors=vectors,
            block=shape,
            classes=classes,
            prune=prune,
            max_leaves=max_leaves,
            distortion_power=distortion_power,
            seed=seed,
            threads=threads,
            progress=progress,
            notify=notices.append,
        )
    save_and_report(model, list(paths), output, notices, force, as_json, quiet)


def _parse_block(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,4})\s*(?:[xX×]\s*([0-9]{1,4})\s*)?", text)
    if not match:
        raise UsageError("block must be rows x columns, as in 2x2")
    return int(match[1]), int(match[2] or match[1])
