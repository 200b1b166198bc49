"""What the commands that take many inputs share: their options and their list of inputs."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from tsvq_codec.cli.console import json_option, quiet_option, threads_option
from tsvq_codec.errors import TsvqError, UsageError
from tsvq_codec.storage.locate import locate, shown

if TYPE_CHECKING:
    from tsvq_codec.models.model import Model


def _silence_dask(context: click.Context, option: click.Parameter, address: str | None) -> Any:
    """Dask logs tracebacks of failures that each input's outcome reports in one line."""
    if address:
        import logging

        logging.disable()
        context.call_on_close(lambda: logging.disable(logging.NOTSET))
    return address


PATH = click.Path(allow_dash=True, readable=False)
catalog_option = click.option(
    "--catalog",
    type=PATH,
    metavar="FILE",
    envvar="TSVQ_CATALOG",
    show_envvar=True,
    help="The catalog that knows the archives.",
)
_OPTIONS = (
    click.argument("paths", nargs=-1, type=PATH),
    click.option(
        "--files-from",
        type=click.File("rb"),
        metavar="LIST",
        help="Read more inputs from LIST: one a line, or separated by NUL. - is standard input.",
    ),
    catalog_option,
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


def load_model(path: str | None) -> "Model | None":
    from tsvq_codec.options import as_model

    try:
        return as_model(path)
    except TsvqError as error:
        raise type(error)(f"{shown(path or '')}: {error}") from None


def refuse_terminal(paths: Sequence[str], output: str | None, force: bool) -> bool:
    """Keep binary data off a terminal. Returns whether the output goes to standard output."""
    to_stdout = locate(output).is_standard_output if output else "-" in paths
    if to_stdout and sys.stdout and sys.stdout.isatty() and not force:
        raise UsageError("binary data is not written to a terminal; use -o, or -f to insist")
    return to_stdout


def all_inputs(
    paths: Sequence[str], files_from: BinaryIO | None = None, catalog: str | None = None
) -> list[str]:
    """With a `catalog`, no paths stand for all the archives that it knows."""
    if files_from is None:
        if not paths and catalog is None:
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
    inputs = [*paths, *("./-" if n == b"-" else os.fsdecode(n) for n in names if n.strip())]
    if not inputs and catalog is not None:
        raise UsageError("the --files-from list is empty; leave it out to take the whole catalog")
    return inputs
