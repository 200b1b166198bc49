"""Runs a command over many inputs, on threads or a Dask cluster. One failure stops nothing."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.errors import InputError, UsageError, describe_error
from tsvq_codec.storage.safe_write import STANDARD_STREAM, is_stream, make_folders
from tsvq_codec.storage.source import Tree
from tsvq_codec.threads import Progress, local_workers, no_progress, thread_count

Outcome = Report | Failure
# Takes the input, the output, a number of threads and a `Progress`. Also returns what it read.
Action = Callable[[str, Path | None, int, Progress], tuple[Report, Tree]]


@dataclass(frozen=True)
class Task:
    input: str
    output: Path | None
    action: Action
    folders: tuple[tuple[Path, int], ...] = ()  # to be made for the output, and their modes


def failure(name: str, error: BaseException) -> Failure:
    message = describe_error(error).removeprefix(f"{name}: ")
    if isinstance(error, FileNotFoundError) and name != name.strip():
        message += " (the name begins or ends with a space)"
    return Failure(name, message, getattr(error, "lost", ()))


def run_batch(
    plan: Sequence[Task | Outcome],
    *,
    threads: int | None,
    scheduler: str | None,
    progress: Progress,
    skip_existing: bool = False,
    remove: bool = False,
) -> Iterator[Outcome]:
    """One outcome for each entry of `plan`, in order."""
    streams = [
        task
        for task in plan
        if isinstance(task, Task)
        and (task.input == "-" or (task.output and is_stream(task.output)))
    ]
    if streams and (remove or scheduler):
        raise UsageError(f"{'--rm' if remove else '--scheduler'} needs files, not streams")
    plan = list(_screen(plan, skip_existing))
    tasks = [entry for entry in plan if isinstance(entry, Task)]
    count = thread_count(threads)
    if scheduler:
        from tsvq_codec.batch.cluster import cluster_workers

        pool, run = cluster_workers(scheduler), partial(_run, threads or 1, Path.cwd(), no_progress)
    else:
        pool = local_workers(count, len(tasks), ahead_a_thread=64)
        within = progress if len(tasks) == 1 else no_progress
        run = partial(_run, max(1, count // max(1, len(tasks))), None, within)
    with pool as workers:
        results = workers.map(run, tasks, _lost_on_cluster)
        for done, entry in enumerate(plan, 1):
            # Only this process removes, and only once it has heard of success.
            outcome, read = next(results) if isinstance(entry, Task) else (entry, Tree())
            if remove and isinstance(outcome, Report):
                outcome = _remove(read, outcome)
            progress(done / len(plan))
            yield outcome


def _screen(plan: Sequence[Task | Outcome], skip_existing: bool) -> Iterator[Task | Outcome]:
    """Refuse a task whose output is another's input or output, which -f would overwrite."""
    tasks = [entry for entry in plan if isinstance(entry, Task)]
    parents: dict[Path, Path] = {}

    def place(path: Path) -> Path:
        if path.parent not in parents:
            parents[path.parent] = Path(os.path.realpath(path.parent))
        return parents[path.parent] / path.name

    inputs = {place(Path(task.input)): task.input for task in tasks}
    taken: dict[Path, str] = {}
    for entry in plan:
        if not isinstance(entry, Task) or entry.output is None or is_stream(entry.output):
            yield entry
            continue
        output = place(entry.output)
        if output in taken:
            yield Failure(entry.input, f"{entry.output} is also the output of {taken[output]}")
        elif skip_existing and entry.output.exists():
            yield _skipped(entry.input, entry.output)
        elif inputs.get(output, entry.input) != entry.input:
            yield Failure(entry.input, f"its output {entry.output} is another input")
        else:
            yield entry
        taken.setdefault(output, entry.input)


def _skipped(name: str, output: Path) -> Outcome:
    try:
        newer = name != "-" and Path(name).stat().st_mtime > output.stat().st_mtime + 2
    except OSError as error:
        return failure(name, error)
    stale = newer and output.is_file()
    return Report(name, str(output), "skipped", notices=[f"newer than {output}"] * stale)


def _run(threads: int, cwd: Path | None, progress: Progress, task: Task) -> tuple[Outcome, Tree]:
    """`cwd` is given where the task runs in another process."""
    here = cwd or Path()
    path = str(cwd / task.input) if cwd else task.input
    output = task.output and here / task.output
    try:
        for folder, mode in task.folders:
            make_folders(here / folder, mode)
        report, read = task.action(path, output, threads, progress)
    except Exception as error:
        if isinstance(error, BrokenPipeError) and task.output == STANDARD_STREAM:
            error = InputError("standard output was closed")
        return failure(task.input, error), Tree()
    report.input, report.output = task.input, str(task.output) if task.output else None
    return report, read


def _lost_on_cluster(task: Task, error: Exception) -> tuple[Outcome, Tree]:
    return Failure(task.input, f"the cluster gave no result: {error}"), Tree()


def _remove(read: Tree, report: Report) -> Outcome:
    try:
        for source in read.files:
            if source.matches(source.path.lstat()):
                source.path.unlink()
            else:
                name = f"{source.name}: " if source.name else ""
                report.notices.append(f"{name}not removed: it is a link, or has changed since")
        for folder in reversed(read.folders):
            _remove_if_empty(folder.path)
    except OSError as error:
        return Failure(
            report.input, f"{report.output} is whole, but --rm failed: {describe_error(error)}"
        )
    return report


def _remove_if_empty(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        # It holds something that was not archived, or it is ".", a mount point or a link.
        if error.errno not in (
            errno.ENOTEMPTY,
            errno.EEXIST,
            errno.EINVAL,
            errno.EBUSY,
            errno.ENOTDIR,
        ):
            raise
