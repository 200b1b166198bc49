"""`tsvq evaluate`."""

from collections.abc import Iterator
from typing import Any

import click

from tsvq_codec.cli import console
from tsvq_codec.cli.batches import PATH, load_model
from tsvq_codec.cli.outputs import check_drawing, write_drawing
from tsvq_codec.cli.tables import aligned
from tsvq_codec.evaluation import wording
from tsvq_codec.evaluation.savings import RATIOS, SAMPLES, evaluate
from tsvq_codec.evaluation.trials import PEERS


@click.command("evaluate")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option("-m", "--model", type=PATH, metavar="MODEL", help="Judge this lossy model.")
@click.option(
    "--ratio",
    "ratios",
    type=float,
    multiple=True,
    default=RATIOS,
    metavar="R",
    help=f"A lossy target; may be repeated.  [default: {', '.join(f'{r:g}' for r in RATIOS)}]",
)
@click.option("--against", is_flag=True, help="Add JPEG 2000, HTJ2K, JPEG-LS and JPEG XL.")
@click.option("--peer", "peers", type=click.Choice(PEERS), multiple=True, help="Add only this one.")
@click.option(
    "--samples",
    type=int,
    default=SAMPLES,
    show_default=True,
    metavar="N",
    help="Groups to code in every mode; 16 MiB for each are packed for the saving on disk.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Picks the sample.  [default: 0]")
@click.option("--trust/--no-trust", default=True, help="Check the trees of MODEL.  [default: on]")
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a page with plots and crops.")
@click.option("--names", is_flag=True, help="Put file names, which may identify, in the report.")
@console.force_option
@console.threads_option
@console.json_option
def command(
    paths: tuple[str, ...],
    model: str | None,
    against: bool,
    peers: tuple[str, ...],
    report: str | None,
    names: bool,
    force: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Find what tsvq would save on your files, and how well a model fits them.

    The files, or a sample of a large collection, are coded in memory; none is written or changed.
    """
    check_drawing(report, force, [*paths, *filter(None, [model])])
    with console.progress_bar("evaluate") as progress:
        result = evaluate(
            paths, model=load_model(model), against=peers or against, progress=progress, **arguments
        )
    for problem in result.fields["unreadable"]:
        console.say(f"tsvq: left out: {problem}")
    if as_json:
        console.print_json(result.fields)
    else:
        click.echo("\n".join(_lines(result.fields)))
    if report:
        write_drawing(report, result.html(names).encode(), force, paths)


def _lines(fields: wording.Fields) -> Iterator[str]:
    yield from wording.disk_summary(fields)
    yield from ("", *aligned(wording.disk_table(fields), range(2, 6)), "")
    yield from wording.summary(fields)
    if fields["results"]:
        rows = wording.results_table(fields)
        table = aligned(rows, range(2 if wording.has_peers(fields) else 1, len(rows[0])))
        yield from ("", *table, "", *wording.results_notes(fields))
    for check in fields["trust"] or ():
        yield from ("", wording.tree_heading(check))
        yield from (f"  {name:<12} {text}" for name, text in wording.tree_findings(check).items())
    if fields["trust"] is not None:
        yield from ("", wording.trust_verdict(fields["trust"]))
