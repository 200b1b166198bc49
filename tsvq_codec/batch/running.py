"""Runs a command over many inputs, on threads or a Dask cluster. One failure stops nothing."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.batch.executors import cluster_workers, forked_workers, may_fork
from tsvq_codec.errors import InputError, UsageError, describe_error
from tsvq_codec.messages import Message, option
from tsvq_codec.storage.durability import make_folders
from tsvq_codec.storage.listing import Listing
from tsvq_codec.storage.location import STANDARD_STREAM, Location, is_stream
from tsvq_codec.storage.new_file import Draft, publish_together
from tsvq_codec.storage.receipts import Receipt
from tsvq_codec.storage.removal import remove_sources, remove_version
from tsvq_codec.storage.stored_file import Version
from tsvq_codec.storage.writers import Writers
from tsvq_codec.threads import Progress, local_workers, no_progress, thread_count

Outcome = Report | Failure
Folders = tuple[tuple[Path, int], ...]  # to be made, parents first, with their modes

REMOVE = option("remove=True", "--rm")
_SMALL_TASKS_TOGETHER = 128
_SMALL_TASKS_A_PROCESS = 32  # with fewer, starting the process costs more than it saves
_MOST_PROCESSES = 16  # each has its own budget of memory


@dataclass
class Done:
    """What an action hands back.

    Attributes
    ----------
    outcome : Report or Failure
    removable : Listing or Version, optional
        The sources, or the archive, that the output makes unnecessary.
    receipts : sequence of Receipt
        The output. Nothing is removed unless the command itself finds all of these.
    recheck : callable, optional
        Is asked instead if a receipt does not hold, since another run may have added to an archive.
    draft : Draft, optional
        The output, if it is left to the runner to publish it together with others.
    """

    outcome: Outcome
    removable: Listing | Version | None = None
    receipts: Sequence[Receipt] = ()
    recheck: Callable[[], bool] | None = None
    draft: Draft | None = field(default=None, repr=False)


# Takes the input, the output, a number of threads and a `Progress`.
Action = Callable[[Location, Location | None, int, Progress], Done]


@dataclass(frozen=True)
class Task:
    name: str  # the input as it is shown
    input: Location
    output: Location | None
    action: Action
    folders: Folders = ()
    small: bool = False  # whether Python and waiting for the disk take longer than coding


def failure(name: str, error: BaseException) -> Failure:
    message = describe_error(error)
    if message.startswith(f"{name}: ") and not isinstance(message, Message):
        message = message.removeprefix(f"{name}: ")
    if isinstance(error, FileNotFoundError) and name != name.strip():
        message += " (the name begins or ends with a space)"
    return Failure(name, message, getattr(error, "lost", ()))


def run_batch(
    plan: Sequence[Task | Outcome],
    *,
    threads: int | None,
    scheduler: str | None,
    progress: Progress,
    remove: bool = False,
) -> Iterator[Outcome]:
    """One outcome for each entry of `plan`, in order. The work is done as they are taken."""
    if (remove or scheduler) and any(map(_uses_stream, plan)):
        asked = REMOVE if remove else option("scheduler", "--scheduler")
        raise UsageError(Message(asked, " needs files, not streams"))
    plan = list(_without_clashes(plan))
    tasks = [entry for entry in plan if isinstance(entry, Task)]
    within = progress if len(tasks) == 1 else no_progress
    writers = Writers()
    with ExitStack() as stack:
        if scheduler:
            results = _on_cluster(tasks, threads or 1, scheduler, stack)
        else:
            results = _on_this_machine(tasks, thread_count(threads), within, stack)
        for number, entry in enumerate(plan, 1):
            done = next(results) if isinstance(entry, Task) else Done(entry)
            outcome = _remove(done, writers) if remove else done.outcome
            progress(number / len(plan))
            yield outcome


def _on_cluster(tasks: list[Task], threads: int, address: str, stack: ExitStack) -> Iterator[Done]:
    workers = stack.enter_context(cluster_workers(address))
    run = partial(_run_job, threads, Path.cwd(), no_progress)
    return chain.from_iterable(workers.map(run, ([task] for task in tasks), _lost_on_cluster))


def _on_this_machine(
    tasks: list[Task], threads: int, progress: Progress, stack: ExitStack
) -> Iterator[Done]:
    """Many small tasks go to processes, and all else to threads."""
    jobs = list(_jobs(tasks, threads))
    small_tasks = sum(task.small for task in tasks)
    processes = min(threads, _MOST_PROCESSES, small_tasks // _SMALL_TASKS_A_PROCESS)
    forks = processes > 1 and may_fork()
    on_threads = [job for job in jobs if not (forks and job[0].small)]
    run = partial(_run_job, max(1, threads // max(1, len(on_threads))), None, progress)
    workers = stack.enter_context(local_workers(threads, len(on_threads), ahead_a_thread=64))
    large = small = workers.map(run, on_threads)
    if forks:
        run = partial(_run_job, 1, None, no_progress)
        small_jobs = [job for job in jobs if job[0].small]
        small = stack.enter_context(forked_workers(processes)).map(
            run, small_jobs, _lost_in_process
        )
    return chain.from_iterable(next(small if job[0].small else large) for job in jobs)


def _uses_stream(entry: Task | Outcome) -> bool:
    if not isinstance(entry, Task):
        return False
    return entry.input == STANDARD_STREAM or (entry.output is not None and is_stream(entry.output))


def _without_clashes(plan: Sequence[Task | Outcome]) -> Iterator[Task | Outcome]:
    """Refuse a task whose output is another's input or output."""
    real_parents: dict[str, str] = {}

    def place(location: Location) -> str:
        parent, name = os.path.split(str(location))
        if parent not in real_parents:
            local = isinstance(location, Path)
            real_parents[parent] = os.path.realpath(parent) if local else parent
        return f"{real_parents[parent]}/{name}"

    inputs = {place(task.input): task.name for task in plan if isinstance(task, Task)}
    taken: dict[str, str] = {}
    for entry in plan:
        if not isinstance(entry, Task) or entry.output in (None, STANDARD_STREAM):
            yield entry
            continue
        assert entry.output
        output = place(entry.output)
        if output in taken:
            yield Failure(entry.name, f"{entry.output} is also the output of {taken[output]}")
        elif inputs.get(output, entry.name) != entry.name:
            yield Failure(entry.name, f"its output {entry.output} is another input")
        else:
            yield entry
        taken.setdefault(output, entry.name)


def _jobs(tasks: Sequence[Task], threads: int) -> Iterator[list[Task]]:
    """Small tasks that follow each other are done in one job, and synced together."""
    for small, neighbours in groupby(tasks, lambda task: task.small):
        run = list(neighbours)
        size = min(_SMALL_TASKS_TOGETHER, -(-len(run) // threads)) if small else 1
        yield from (run[start : start + size] for start in range(0, len(run), size))


def _run_job(threads: int, cwd: Path | None, progress: Progress, tasks: list[Task]) -> list[Done]:
    """`cwd` is the command's working folder, if the job runs in another process."""
    results: list[Done] = []
    try:
        for task in tasks:
            results.append(_run(task, threads, cwd, progress))
        waiting = [(index, done.draft) for index, done in enumerate(results) if done.draft]
        errors = publish_together([draft for _, draft in waiting])
    finally:
        for done in results:
            if done.draft:
                done.draft.discard()
                done.draft = None
    for (index, _), error in zip(waiting, errors, strict=True):
        if error:
            results[index] = _failed(tasks[index], error)
    return results


def _run(task: Task, threads: int, cwd: Path | None, progress: Progress) -> Done:
    def here(location: Location) -> Location:
        return cwd / location if cwd and isinstance(location, Path) else location

    try:
        for folder, mode in task.folders:
            make_folders(cwd / folder if cwd else folder, mode)
        done = task.action(here(task.input), task.output and here(task.output), threads, progress)
    except Exception as error:
        return _failed(task, error)
    if isinstance(done.outcome, Failure):
        done.outcome = Failure(task.name, done.outcome.error, done.outcome.lost)
    else:
        done.outcome.input = task.name
        done.outcome.output = str(task.output) if task.output else None
    return done


def _failed(task: Task, error: Exception) -> Done:
    if isinstance(error, BrokenPipeError) and task.output == STANDARD_STREAM:
        error = InputError("standard output was closed")
    return Done(failure(task.name, error))


def _lost_on_cluster(tasks: list[Task], error: Exception) -> list[Done]:
    return [Done(Failure(task.name, f"the cluster gave no result: {error}")) for task in tasks]


def _lost_in_process(tasks: list[Task], error: Exception) -> list[Done]:
    return [Done(Failure(task.name, "its process has died")) for task in tasks]


def _remove(done: Done, writers: Writers) -> Outcome:
    """Only the command's own process removes anything, and only once it has seen the output."""
    outcome = done.outcome
    if done.removable is None:
        return outcome
    try:
        missing = next((receipt for receipt in done.receipts if not receipt.holds()), None)
        if missing and not (done.recheck and done.recheck()):
            return Failure(
                outcome.input,
                f"nothing was removed, since {missing.location} is not the file that was written",
            )
        if isinstance(done.removable, Version):
            kept = remove_version(done.removable, [each.location for each in done.receipts])
        else:
            kept = remove_sources(done.removable, writers, done.receipts[0].location)
    except Exception as error:
        cause = describe_error(error)
        return Failure(outcome.input, Message("it was written, but ", REMOVE, " failed: ", cause))
    if isinstance(outcome, Report):
        outcome.notices += kept
    return outcome
