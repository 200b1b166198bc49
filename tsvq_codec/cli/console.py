"""What every command shares: common options, messages, JSON lines and progress bars."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import click

from tsvq_codec.messages import for_command

_M_ARENA_MAX = -8  # the number of this setting in glibc's <malloc.h>
_MOST_ARENAS = 2


def _limit_arenas(context: click.Context, option: click.Parameter, threads: int) -> int:
    """glibc keeps freed memory in an arena for each thread, so memory would grow with threads."""
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # other C libraries have no such setting
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _MOST_ARENAS)
    return threads


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
force_option = click.option("-f", "--force", is_flag=True, help="Overwrite existing output.")
quiet_option = click.option(
    "-q", "--quiet", is_flag=True, help="Print only errors, and files that were left."
)
threads_option = click.option(
    "-T",
    "--threads",
    type=click.IntRange(0, 4096),
    default=0,
    callback=_limit_arenas,
    metavar="N",
    help="Threads to use.  [default: all the cores allowed]",
)


def printable(text: object) -> str:
    """`text` on one line, with whatever a terminal might act on spelled as an escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(message: object) -> None:
    """One line on standard error, clear of any progress bar."""
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(printable(message), file=sys.stderr)
    else:
        click.echo(printable(message), err=True)


def print_json(fields: Mapping[str, Any], *, err: bool = False) -> None:
    worded = {name: _for_command(value) for name, value in fields.items()}
    click.echo(json.dumps(worded, allow_nan=False), err=err)


def _for_command(value: Any) -> Any:
    """An error, or a list of notices, with options named by their flags."""
    if isinstance(value, list):
        return [_for_command(each) for each in value]
    return for_command(value) if isinstance(value, str) else value


@contextmanager
def progress_bar(label: str, quiet: bool = False) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done, 0 to 1. The bar shows only on a terminal."""
    if quiet or not sys.stderr.isatty():
        yield lambda share_done: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread would keep a batch from forking
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, desc=label, bar_format=layout, leave=False, delay=0.5) as bar:
        yield lambda share_done: bar.update(min(share_done, 1.0) - bar.n)
