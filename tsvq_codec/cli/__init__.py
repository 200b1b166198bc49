"""The `tsvq` command. Each sub-command is the `command` of the module that bears its name."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import click

from tsvq_codec import __version__
from tsvq_codec.batch.executors import allow_forking, stop_forked_workers
from tsvq_codec.cli.console import say
from tsvq_codec.errors import UsageError, describe_error
from tsvq_codec.messages import for_command
from tsvq_codec.storage.temporary import clean_up_before_exit

# The summaries are here so that `tsvq --help` imports no sub-command.
COMMANDS = {
    "encode": "Compress image files and folders.",
    "decode": "Restore files and folders.",
    "list": "Find studies, series and files in archives.",
    "remove": "Erase files from archives.",
    "verify": "Decode in full and check, writing nothing.",
    "catalog": "Enter archives in a catalog, to find and audit them.",
    "repack": "Write archives again with today's codecs.",
    "serve": "Let viewers and PACS read archives, by DICOMweb.",
    "info": "Describe a .tsvq file or a model.",
    "train": "Train a model on your own images.",
    "prune": "Cut a model back to a lower rate.",
    "compare": "Measure and draw the error of a result.",
    "evaluate": "Find what tsvq would save on your images.",
}


@contextmanager
def _one_line_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, click.exceptions.Exit, BrokenPipeError):
        raise
    except click.UsageError as error:
        say(f"tsvq: error: {error.format_message()}")
        ctx.exit(2)
    except Exception as error:
        say(f"tsvq: error: {for_command(describe_error(error))}")
        ctx.exit(2 if isinstance(error, UsageError) else 1)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([*COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors(ctx):
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="tsvq %(version)s")
def tsvq() -> None:
    """Compress medical images.

    Unless you give a target or a model, every byte comes back. PNG and .nii.gz files are the
    exception: their content comes back, but compressed afresh, so their bytes differ.
    """


def _stop(number: int, frame: object) -> None:
    """Leave nothing half written, then die of the signal, so that a calling shell stops too."""
    stop_forked_workers()
    clean_up_before_exit()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # reached only as a container's first process


def _import_quickly(commands: list[str]) -> None:
    """Importing makes many lasting objects, which the garbage collector need never look at."""
    gc.disable()
    for name in COMMANDS.keys() & commands:
        with suppress(Exception):  # it fails again where errors are reported
            import_module(f"{__name__}.{name}")
    gc.freeze()
    gc.enable()


def _exit_quickly(statuses: list[int]) -> None:
    """Skip freeing every object one by one, which takes longer than coding a slice does."""
    with suppress(OSError):  # Python's own exit reports a stream that cannot be flushed
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        for status in statuses:
            os._exit(status)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    # A shell may close a standard stream, as with 2>&-. No output file must get its descriptor.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    sys.stderr = sys.stderr or os.fdopen(descriptor, "w")
    # The commands run their own threads, and idle BLAS threads spin for a while after import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    allow_forking()
    statuses: list[int] = []
    atexit.register(_exit_quickly, statuses)  # the first to be registered is the last to run
    _import_quickly(sys.argv[1:2])
    try:
        tsvq(sys.argv[1:], prog_name="tsvq")
    except SystemExit as end:
        statuses.append(int(end.code or 0))
        raise
