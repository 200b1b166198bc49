"""What encode, decode and verify share: their list of inputs, and the report of each outcome."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import click

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.cli.console import (
    json_option,
    print_json,
    progress_bar,
    quiet_option,
    say,
    threads_option,
)
from tsvq_codec.errors import TsvqError, UsageError
from tsvq_codec.messages import for_command
from tsvq_codec.models.model import Model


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
    "--output-dir", type=PATH, metavar="DIR", help="Put all output in this folder."
)
skip_option = click.option(
    "--skip-existing", is_flag=True, help="Pass over inputs whose output exists, to resume a batch."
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
    """Returns whether the output goes to standard output."""
    to_stdout = output in ("-", "/dev/stdout", "/dev/fd/1") or (output is None and "-" in paths)
    if to_stdout and sys.stdout.isatty() and not force:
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


def report_all(
    label: str,
    run: Callable[[Callable[[float], None]], Iterator[Report | Failure]],
    inputs: Sequence[str],
    style: dict[str, Any],
    to_stdout: bool = False,
) -> None:
    """Print each outcome as it comes, then the summary, and exit with 1 if any input failed."""
    counts: Counter[str] = Counter()
    quiet, verbose, as_json = style["quiet"], style["verbose"], style["as_json"]
    alone = False
    with progress_bar(label, quiet) as progress:
        for outcome in run(progress):
            alone = [outcome.input] == inputs
            if as_json:
                print_json(outcome.as_dict(), err=to_stdout)
            if isinstance(outcome, Failure):
                counts["failed"] += 1
                say(f"tsvq: error: {outcome.input}: {for_command(outcome.error)}")
                for name in outcome.lost:
                    say(f"tsvq: lost: {Path(outcome.input, name)}")
                continue
            counts["skipped" if outcome.mode == "skipped" else "done"] += 1
            counts["exact"] += outcome.files.keys() <= {"lossless", "stored"} and bool(
                outcome.files
            )
            if not quiet and (verbose or not as_json):
                for notice in outcome.notices if verbose else _gathered(outcome):
                    say(f"{outcome.input}: {notice}")
                if verbose or alone:
                    say(summary_line(outcome))
    if not (quiet or alone):
        say(
            f"{counts['done']} done ({counts['exact']} kept exact),"
            f" {counts['skipped']} skipped, {counts['failed']} failed"
        )
    sys.exit(bool(counts["failed"]))


def _gathered(report: Report) -> Iterator[str]:
    """One line for all the files of a folder that have the same notice."""
    if report.mode != "mixed":
        yield from report.notices
        return
    files = defaultdict(list)
    for notice in report.notices:
        name, _, text = notice.partition(": ")
        files[text].append(name)
    for text, names in files.items():
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        yield ": ".join(filter(None, [", ".join(names[:3]) + more, text]))


def summary_line(report: Report) -> str:
    where = f"{report.input} -> {report.output}" if report.output else report.input
    if report.mode == "skipped":
        return f"{report.input}: skipped" + f", {report.output} exists" * bool(report.output)
    parts = [report.mode if report.output else f"OK, {report.mode}"]
    if report.mode == "mixed":
        modes = ", ".join(f"{count} {mode}" for mode, count in sorted(report.files.items()))
        total = sum(report.files.values())
        files = "1 file" if total == 1 else f"{total} files"
        parts[0] = parts[0].replace("mixed", f"{files} ({modes or 'empty'})")
    sizes = [f"{size:,}" for size in (report.bytes_in, report.bytes_out) if size is not None]
    parts.append(f"{' -> '.join(sizes)} bytes")
    if report.ratio:
        parts.append(f"ratio {report.ratio:.2f}")
    if report.bpp:
        parts.append(f"{report.bpp:.3f} bpp")
    if report.psnr is not None:
        parts.append(f"PSNR {report.psnr:.2f} dB, max error {report.max_error}")
    return f"{where}: {', '.join(parts)}"


def take_style(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in ("quiet", "verbose", "as_json")}
