"""`tsvq prune`."""

import click

from tsvq_codec.cli import console
from tsvq_codec.cli.batches import PATH, load_model, refuse_terminal
from tsvq_codec.cli.model_output import output_option, save_and_report
from tsvq_codec.cli.outputs import check_output
from tsvq_codec.training import prune


@click.command("prune")
@click.argument("path", metavar="MODEL", type=PATH)
@click.option("--rate", type=float, required=True, metavar="BPP", help="The new, lower rate.")
@output_option
@console.force_option
@console.json_option
@console.quiet_option
def command(path: str, rate: float, output: str, force: bool, as_json: bool, quiet: bool) -> None:
    """Cut a pixels or residuals model back to a lower rate.

    The result is a new model: files that were coded with the old one still need the old one.
    """
    refuse_terminal((), output, force)
    check_output(output, force, [path])
    model = load_model(path)
    pruned = prune(model, rate)
    notices = ["the model is within that rate already, and is unchanged"] if pruned is model else []
    save_and_report(pruned, path, output, notices, force, as_json, quiet)
