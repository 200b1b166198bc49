"""Runs a command's tasks side by side, within one budget of memory. One failure stops nothing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.batch.executors import cluster_workers, forked_workers, may_fork
from tsvq_codec.batch.inputs import Folders, Input, Outcome, failure
from tsvq_codec.codecs import memory
from tsvq_codec.errors import InputError, TsvqError, UsageError, describe_error
from tsvq_codec.messages import REMOVE, SCHEDULER, Message, Notice
from tsvq_codec.options import BatchOptions
from tsvq_codec.storage.locate import real_locations
from tsvq_codec.storage.removal import Receipt, Writers
from tsvq_codec.storage.store import Draft, Location, Version, publish_together
from tsvq_codec.threads import Progress, local_workers, no_progress, thread_count

if TYPE_CHECKING:
    from tsvq_codec.catalog.catalog import Catalog
    from tsvq_codec.catalog.entering import Contents

_SMALL_ARCHIVE_BYTES = 1 << 18  # about one slice
_SMALL_TASKS_TOGETHER = 128
_SMALL_TASKS_A_PROCESS = 32  # with fewer, starting the process costs more than it saves
_MOST_PROCESSES = 16  # each has its own budget of memory

_budget = memory.MemoryBudget()


@dataclass(frozen=True)
class Task:
    """The work on one input. A command that only reads or rewrites it has it as its output too."""

    name: str  # the input as it is shown
    input: Location
    output: Location
    folders: Folders = ()
    small: bool = False  # whether Python and waiting for the disk take longer than coding

    @classmethod
    def of(
        cls, entry: Input, output: Location | None = None, small_bytes: int = _SMALL_ARCHIVE_BYTES
    ) -> Self:
        """A file in an object store is never quick to deal with, however small it is."""
        small = entry.size is not None and entry.size < small_bytes and not entry.location.is_remote
        folders = entry.destination.to_make if entry.destination else ()
        return cls(entry.name, entry.location, output or entry.location, folders, small)

    def make_folders(self) -> None:
        for folder, mode in self.folders:
            folder.make_folder(mode)

    def absolute(self) -> Self:
        """The same task, for a process with another working folder."""
        folders = tuple((folder.absolute(), mode) for folder, mode in self.folders)
        return replace(
            self, input=self.input.absolute(), output=self.output.absolute(), folders=folders
        )


SomeTask = TypeVar("SomeTask", bound=Task)


def tasks_for(
    entries: Iterable[Input | Outcome], task_of: Callable[[Input], SomeTask]
) -> list[SomeTask | Outcome]:
    """A task for each input, or the reason why it cannot have one."""
    plan: list[SomeTask | Outcome] = []
    for entry in entries:
        if not isinstance(entry, Input):
            plan.append(entry)
            continue
        try:
            plan.append(task_of(entry))
        except (OSError, InputError) as error:
            plan.append(failure(entry.name, error))
    return plan


class Removal(NamedTuple):
    """What a task's output makes unnecessary.

    Attributes
    ----------
    remove : callable
        Removes it, and returns a notice for whatever stays.
    receipts : sequence of Receipt
        The output. Nothing is removed unless the command itself finds all of these.
    recheck : callable, optional
        Is asked instead if a receipt does not hold, since another run may have added to an archive.
    """

    remove: Callable[[Writers], list[Notice]]
    receipts: Sequence[Receipt]
    recheck: Callable[[], bool] | None = None


@dataclass
class Done:
    """What the work on a task hands back to the command, perhaps from another machine.

    Attributes
    ----------
    draft : Draft, optional
        The output, if it is left to the runner to publish it together with others.
    version, contents
        Those of the archive that was written or read, for the catalog.
    replaced : collection of str
        The archived files that were meant to be replaced, and so do not count as lost.
    """

    outcome: Outcome
    removal: Removal | None = None
    draft: Draft | None = field(default=None, repr=False)
    version: Version = ""
    contents: "Contents | None" = None
    replaced: Collection[str] = ()


Work = Callable[[SomeTask, int, Progress], Done]  # The number is the task's share of the threads.


def run_batch(
    plan: Sequence[SomeTask | Outcome],
    work: Work[SomeTask],
    options: BatchOptions,
    progress: Progress,
    prepare: Callable[[SomeTask], SomeTask] = lambda task: task,
) -> Iterator[tuple[SomeTask | None, Done]]:
    """Each entry of `plan` with its result, in order. The work is done as they are taken.

    `prepare` runs in the command's own process, shortly before a task is handed to a worker.
    """
    tasks = [entry for entry in plan if isinstance(entry, Task)]
    has_stream = any(task.input.is_stream or task.output.is_stream for task in tasks)
    if has_stream and (options.remove or options.scheduler):
        asked = REMOVE if options.remove else SCHEDULER
        raise UsageError(Message(asked, " needs files, not streams"))
    clashes = _clashes(tasks)
    tasks = [task for task in tasks if id(task) not in clashes]
    with ExitStack() as stack:
        if options.scheduler:
            workers = stack.enter_context(cluster_workers(options.scheduler))
            run = partial(_run_job, work, options.threads or 1, no_progress)
            jobs = ([prepare(task).absolute()] for task in tasks)
            results = workers.map(run, jobs, partial(_lost, "the cluster gave no result: {}"))
        else:
            within = progress if len(tasks) == 1 else no_progress
            threads = thread_count(options.threads)
            results = _on_this_machine(tasks, work, threads, within, prepare, stack)
        finished = chain.from_iterable(results)
        for number, entry in enumerate(plan, 1):
            if not isinstance(entry, Task):
                task, done = None, Done(entry)
            else:
                task, done = entry, clashes.get(id(entry)) or next(finished)
                done.outcome = named(done.outcome, entry)
            progress(number / len(plan))
            yield task, done


def named(outcome: Outcome, task: Task) -> Outcome:
    """A worker may know the input and the output under other names than the user does."""
    if isinstance(outcome, Failure):
        return replace(outcome, input=task.name)
    is_own_output = task.output == task.input and not task.output.is_stream
    outcome.input, outcome.output = task.name, None if is_own_output else str(task.output)
    return outcome


def _on_this_machine(
    tasks: list[SomeTask],
    work: Work[SomeTask],
    threads: int,
    progress: Progress,
    prepare: Callable[[SomeTask], SomeTask],
    stack: ExitStack,
) -> Iterator[list[Done]]:
    """Many small tasks go to processes, and all else to threads."""

    def prepared(job: list[SomeTask]) -> list[SomeTask]:
        return list(map(prepare, job))

    jobs = list(_jobs(tasks, threads))
    small_tasks = sum(task.small for task in tasks)
    processes = min(threads, _MOST_PROCESSES, small_tasks // _SMALL_TASKS_A_PROCESS)
    forks = processes > 1 and may_fork()
    on_threads = [job for job in jobs if not (forks and job[0].small)]
    run = partial(_run_job, work, max(1, threads // max(1, len(on_threads))), progress)
    workers = stack.enter_context(local_workers(threads, len(on_threads), ahead_a_thread=64))
    from_threads = workers.map(run, map(prepared, on_threads))
    if not forks:
        return from_threads
    from_processes = stack.enter_context(forked_workers(processes)).map(
        partial(_run_job, work, 1, no_progress),
        (prepared(job) for job in jobs if job[0].small),
        partial(_lost, "its process has died"),
    )
    return (next(from_processes if job[0].small else from_threads) for job in jobs)


def _clashes(tasks: Sequence[Task]) -> dict[int, Done]:
    """A failure for each task whose output is another's input or output, by the task's `id`."""
    writing = [task for task in tasks if task.output != task.input and not task.output.is_stream]
    if len(tasks) < 2 or not writing:
        return {}
    readers = dict(zip(real_locations(task.input for task in tasks), tasks, strict=True))
    writers: dict[Location, Task] = {}
    errors = {}
    for task, place in zip(writing, real_locations(each.output for each in writing), strict=True):
        first = writers.setdefault(place, task)
        if first is not task:
            errors[id(task)] = f"{task.output} is also the output of {first.name}"
        elif readers.get(place, task).name != task.name:
            errors[id(task)] = f"its output {task.output} is another input"
    return {key: Done(Failure("", error)) for key, error in errors.items()}


def _jobs(tasks: Sequence[SomeTask], threads: int) -> Iterator[list[SomeTask]]:
    """Small tasks that follow each other are done in one job, and synced together."""
    for small, neighbours in groupby(tasks, lambda task: task.small):
        run = list(neighbours)
        size = min(_SMALL_TASKS_TOGETHER, -(-len(run) // threads)) if small else 1
        yield from (run[start : start + size] for start in range(0, len(run), size))


def _run_job(
    work: Work[SomeTask], threads: int, progress: Progress, tasks: list[SomeTask]
) -> list[Done]:
    results: list[Done] = []
    try:
        for task in tasks:
            try:
                results.append(work(task, threads, progress))
            except Exception as error:
                results.append(_failed(task, error))
        drafts = {index: done.draft for index, done in enumerate(results) if done.draft}
        errors = publish_together(list(drafts.values()))
    finally:
        for done in results:
            if done.draft:
                done.draft.discard()
                done.version, done.draft = done.draft.version, None
    for index, problem in zip(drafts, errors, strict=True):
        if problem:
            results[index] = _failed(tasks[index], problem)
    return results


def _failed(task: Task, error: Exception) -> Done:
    if isinstance(error, BrokenPipeError) and task.output.is_standard_output:
        error = InputError("standard output was closed")
    return Done(failure(task.name, error))


def _lost(wording: str, tasks: Sequence[Task], error: Exception) -> list[Done]:
    return [Done(Failure(task.name, wording.format(error))) for task in tasks]


def enter(catalog: "Catalog | None", task: Task | None, done: Done) -> Done:
    """Tell the catalog of a task's archive. If that fails, nothing is removed."""
    if catalog and task and done.contents and done.version:
        try:
            # Another run may have added to the archive or erased it since, and has entered that.
            with catalog.database.writing():
                if (now := task.output.stat()) and now.version == done.version:
                    catalog.enter(task.output, done.version, done.contents, done.replaced)
        except (OSError, TsvqError) as error:
            cause = describe_error(error)
            return Done(
                Failure(task.name, Message("it is archived, but not in the catalog: ", cause))
            )
    return done


def finish_removal(done: Done, writers: Writers) -> Outcome:
    """Only the command's own process removes anything, and only once it has seen the output."""
    outcome, removal = done.outcome, done.removal
    if removal is None:
        return outcome
    try:
        missing = next((receipt for receipt in removal.receipts if not receipt.holds()), None)
        if missing and not (removal.recheck and removal.recheck()):
            return Failure(
                outcome.input,
                f"nothing was removed, since {missing.location} is not the file that was written",
            )
        kept = removal.remove(writers)
    except Exception as error:
        cause = describe_error(error)
        return Failure(outcome.input, Message("it was written, but ", REMOVE, " failed: ", cause))
    if isinstance(outcome, Report):
        outcome.notices += kept
    return outcome


@contextmanager
def memory_for(job_bytes: int, total_bytes: int, share: int, all_threads: int) -> Iterator[int]:
    """Wait until one task fits beside the others, and yield the number of threads for it.

    Parameters
    ----------
    job_bytes, total_bytes : int
        The memory that its largest group takes, and that all of them would take at once.
    share, all_threads : int
        Its share of the threads, and the whole command's. Where memory lets fewer tasks run than
        there are threads, each gets more than its share.
    """
    budget = memory.BUDGET_BYTES
    is_scarce = job_bytes * all_threads > budget
    size = min(budget, total_bytes if is_scarce else min(total_bytes, job_bytes * share))
    if is_scarce:
        share = max(share, all_threads // (budget // max(size, 1)))
    with _budget.reserved(size):
        yield share


reserve_memory = _budget.reserved
