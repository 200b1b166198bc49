"""What the commands that take many inputs share: their options and their list of inputs."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import click

from tsvq_codec.cli.console import json_option, quiet_option, threads_option
from tsvq_codec.cli.reporting import report_all as report_all
from tsvq_codec.cli.reporting import summary_line as summary_line
from tsvq_codec.errors import TsvqError, UsageError
from tsvq_codec.models.model import Model
from tsvq_codec.storage.location import STANDARD_OUTPUT_NAMES


def _silence_dask(context: click.Context, option: click.Parameter, address: str | None) -> Any:
    """Dask logs tracebacks of failures that each input's outcome reports in one line."""
    if address:
        import logging

        logging.disable()
        context.call_on_close(lambda: logging.disable(logging.NOTSET))
    return address


PATH = click.Path(allow_dash=True, readable=False)
_OPTIONS = (
    click.argument("paths", nargs=-1, type=PATH),
    click.option(
        "--files-from",
        type=click.File("rb"),
        metavar="LIST",
        help="Read more inputs from LIST: one a line, or separated by NUL. - is standard input.",
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", callback=_silence_dask, help="Run on this Dask cluster."
    ),
    threads_option,
    json_option,
    quiet_option,
    click.option("-v", "--verbose", is_flag=True, help="Report every input and every notice."),
)
output_dir_option = click.option(
    "--output-dir", type=PATH, metavar="DIR", help="Put all output in this folder, or at a URL."
)
skip_option = click.option(
    "--skip-existing", is_flag=True, help="Pass over work that is already done."
)


def batch_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load_model(path: str | None) -> Model | None:
    try:
        return None if path is None else Model.load(path)
    except TsvqError as error:
        raise type(error)(f"{path}: {error}") from None


def refuse_terminal(paths: Sequence[str], output: str | None, force: bool) -> bool:
    """Keep binary data off a terminal. Returns whether the output goes to standard output."""
    to_stdout = output in STANDARD_OUTPUT_NAMES or (output is None and "-" in paths)
    if to_stdout and sys.stdout and sys.stdout.isatty() and not force:
        raise UsageError("binary data is not written to a terminal; use -o, or -f to insist")
    return to_stdout


def all_inputs(paths: Sequence[str], files_from: BinaryIO | None) -> list[str]:
    if files_from is None:
        if not paths:
            raise UsageError("name at least one input, or - for standard input")
        return list(paths)
    listed = files_from.read()
    if listed.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UsageError("the --files-from list is in UTF-16; save it as UTF-8")
    names = (
        listed.split(b"\0")
        if b"\0" in listed
        else listed.removeprefix(b"\xef\xbb\xbf").splitlines()
    )
    return [
        *paths,
        *("./-" if name == b"-" else os.fsdecode(name) for name in names if name.strip()),
    ]


def take_style(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the options that say how to report, and return them."""
    return {name: options.pop(name) for name in ("quiet", "verbose", "as_json")}
