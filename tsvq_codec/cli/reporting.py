"""Prints the outcome of each input of a batch, and then the batch's summary."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.cli.console import print_json, progress_bar, say
from tsvq_codec.messages import Notice, NoticeKind, counted, for_command
from tsvq_codec.storage.locate import shown
from tsvq_codec.threads import Progress

# These mean that a file is not where, or not what, the user will expect, so even -q shows them.
_NEVER_SILENT = (NoticeKind.LEFT_OUT, NoticeKind.NOT_REMOVED, NoticeKind.WARNING)
_NAMES_IN_A_LINE = 3


@dataclass
class _Totals:
    done: int = 0
    exact: int = 0
    skipped: int = 0
    failed: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    worst_psnr: float | None = None

    def add(self, outcome: Report | Failure) -> None:
        if isinstance(outcome, Failure):
            self.failed += 1
        elif outcome.mode == "skipped":
            self.skipped += 1
        else:
            self.done += 1
            if outcome.files and outcome.files.keys() <= {"lossless", "stored"}:
                self.exact += 1
            self.bytes_in += outcome.bytes_in or 0
            self.bytes_out += outcome.bytes_out or 0
            figures = [psnr for psnr in (self.worst_psnr, outcome.worst_psnr) if psnr is not None]
            self.worst_psnr = min(figures, default=None)

    def line(self, compressing: bool) -> str:
        is_lossy = self.worst_psnr is not None
        exact = f" ({self.exact} kept exact)" if is_lossy else ""
        counts = f"{self.done} done{exact}, {self.skipped} skipped, {self.failed} failed"
        if not self.done:
            return counts
        figures = _sizes(self.bytes_in, self.bytes_out, compressing)
        if self.worst_psnr is not None:
            figures += f", worst PSNR {self.worst_psnr:.2f} dB"
        return f"in all {figures}; {counts}"


def report_all(
    label: str,
    run: Callable[[Progress], Iterator[Report | Failure]],
    inputs: Sequence[str],
    arguments: Mapping[str, Any],
    to_stdout: bool = False,
) -> None:
    """Print each outcome as it comes, then the summary, and exit with 1 if any input failed."""
    quiet, verbose, as_json = arguments["quiet"], arguments["verbose"], arguments["as_json"]
    totals, compressing, alone = _Totals(), label in ("encode", "repack"), False
    with progress_bar(label, quiet) as progress:
        for outcome in run(progress):
            totals.add(outcome)
            alone = len(inputs) == 1 and outcome.input == shown(inputs[0])
            if isinstance(outcome, Failure):
                report_failure(outcome, as_json, to_stdout)
                continue
            if as_json:
                print_json(outcome.as_dict(), err=to_stdout)
            in_full = not quiet and (verbose or not as_json)
            notices = [notice for notice in outcome.notices if in_full or _is_never_silent(notice)]
            for text in map(for_command, notices) if verbose else _gathered(notices):
                say(f"{outcome.input}: {text}")
            if in_full and (verbose or alone):
                say(summary_line(outcome, compressing))
    if not (quiet or alone):
        say(totals.line(compressing))
    sys.exit(1 if totals.failed else 0)


def report_failure(failure: Failure, as_json: bool, to_stdout: bool = False) -> None:
    if as_json:
        print_json(failure.as_dict(), err=to_stdout)
    say(f"tsvq: error: {failure.input}: {for_command(failure.error)}")
    for name in failure.lost:
        say(f"tsvq: lost: {failure.input}/{name}")


def _is_never_silent(notice: str) -> bool:
    return isinstance(notice, Notice) and notice.kind in _NEVER_SILENT


def _gathered(notices: Iterable[str]) -> Iterator[str]:
    """One line for all the files of a folder that have the same notice."""
    files: dict[str, list[str]] = defaultdict(list)
    for notice in notices:
        if isinstance(notice, Notice) and notice.name:
            files[for_command(notice.about(""))].append(notice.name)
        else:
            yield for_command(notice)
    for text, names in files.items():
        listed = ", ".join(names[:_NAMES_IN_A_LINE])
        if len(names) > _NAMES_IN_A_LINE:
            listed += f" and {len(names) - _NAMES_IN_A_LINE} more"
        yield f"{listed}: {text}"


def _sizes(bytes_in: int, bytes_out: int, compressing: bool) -> str:
    """A plain ratio is always that of the two sizes before it."""
    text = f"{bytes_in:,} -> {bytes_out:,} bytes"
    if not (compressing and bytes_in and bytes_out):
        return text
    saved = 1 - bytes_out / bytes_in
    change = f"{saved:.1%} saved" if saved >= 0 else f"{-saved:.1%} more"
    return f"{text}, ratio {bytes_in / bytes_out:.2f}, {change}"


def summary_line(report: Report, compressing: bool = False) -> str:
    if report.mode == "skipped":
        done_before = f", {report.output} is up to date" if report.output else ""
        return f"{report.input}: skipped{done_before}"
    parts = [] if report.output else ["OK"]
    if report.mode != "model" and sum(report.files.values()) != 1:
        modes = ", ".join(f"{count} {mode}" for mode, count in sorted(report.files.items()))
        parts.append(f"{counted(sum(report.files.values()), 'file')} ({modes or 'empty'})")
    else:
        parts.append(report.mode)
    if report.bytes_out is None:
        parts.append(f"{report.bytes_in:,} bytes")
    else:
        parts.append(_sizes(report.bytes_in or 0, report.bytes_out, compressing))
    if report.ratio and report.bpp:
        parts.append(f"coded pixels {report.ratio:.2f}:1 at {report.bpp:.3f} bpp")
    if report.psnr is not None:
        parts.append(f"PSNR {report.psnr:.2f} dB, max error {report.max_error}")
    where = f"{report.input} -> {report.output}" if report.output else report.input
    return f"{where}: {', '.join(parts)}"
