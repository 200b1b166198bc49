"""`verify` and `info`: checks and describes .tsvq files and models."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from tsvq_codec.archive.archive import archive_in
from tsvq_codec.archive.check import check, describe
from tsvq_codec.archive.read.restoration import Restoration
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.inputs import Outcome, check_arguments, find_archives
from tsvq_codec.batch.runner import Done, Task, reserve_memory, run_batch, tasks_for
from tsvq_codec.limits import MAX_MODEL_BYTES
from tsvq_codec.models.model import MAGIC as MODEL_MAGIC
from tsvq_codec.models.model import Model
from tsvq_codec.options import VerifyOptions
from tsvq_codec.storage.locate import locate, shown
from tsvq_codec.storage.store import StoredFile, StrPath
from tsvq_codec.threads import Progress, thread_count


def verify_all(
    names: Sequence[str], options: VerifyOptions, progress: Progress
) -> Iterator[Outcome]:
    """With a catalog, each pass is recorded at once, so an interrupted audit can be resumed."""
    check_arguments(names)
    with ExitStack() as resources:
        catalog = resources.enter_context(cataloguing.opened(options.catalog))
        scope = cataloguing.Scope.of(names, catalog)
        failures = scope.refresh(options.threads)
        entries = [*failures, *find_archives(scope.others)]
        if scope.catalog:
            due = scope.catalog.due(options.older_than, options.quick, scope.within)
            failed = {each.input for each in failures}
            entries += scope.inputs(known for known in due if known.location not in failed)
            if not (entries or any(scope.catalog.archives(within=scope.within))):
                entries.append(Failure(shown(options.catalog or ""), "it knows no archive there"))
        work = partial(_verify_task, options)
        for task, done in run_batch(tasks_for(entries, Task.of), work, options, progress):
            if catalog and task and isinstance(done.outcome, Report):
                catalog.record_pass(task.input, done.version, options.quick)
            elif catalog and task:
                catalog.record_failure(task.input)
            yield done.outcome


def verify_one(path: StrPath, options: VerifyOptions, progress: Progress) -> Report:
    """Like `verify_all` for one file, but whatever goes wrong is raised."""
    task = Task(shown(path), locate(path), locate(path))
    report = _verify_task(options, task, thread_count(options.threads), progress).outcome
    assert isinstance(report, Report)
    report.input = task.name
    return report


def _verify_task(options: VerifyOptions, task: Task, threads: int, progress: Progress) -> Done:
    with task.input.open() as file:
        if model := _model_in(file):
            return Done(Report("", None, "model", len(model.data), model=model.id))
        archive = archive_in(file, options.model)
        decodes_files = not (options.quick or archive.is_array)
        with reserve_memory(Restoration(archive, threads).memory_bytes if decodes_files else 0):
            report = check(archive, threads=threads, decode=not options.quick, progress=progress)
        return Done(report, version=file.version)


def describe_file(path: StrPath) -> dict[str, Any]:
    """The fields of `Report`, and what a .tsvq file holds. It needs no model and decodes nothing.

    Returns
    -------
    dict
        Also has ``kind`` ("file", "folder" or "array"), ``version`` and ``model_embedded``; then
        ``shape`` (slices, channels, rows, columns) and ``dtype``, or for a folder ``contents``:
        each file's ``name``, ``bytes`` and ``mode``. For a model file it has ``kind`` ("model"),
        ``model`` (the hash), ``vectors``, ``bytes_in`` and ``facts`` about its training.
    """
    with locate(path).open() as file:
        if model := _model_in(file):
            return {
                "input": shown(path),
                "kind": "model",
                "model": model.id,
                "vectors": model.kind,
                "bytes_in": len(model.data),
                "facts": model.facts,
            }
        return describe(archive_in(file)) | {"input": shown(path)}


def _model_in(file: StoredFile) -> Model | None:
    if file.read_at(0, len(MODEL_MAGIC)) != MODEL_MAGIC:
        return None
    return Model(file.read_at(0, MAX_MODEL_BYTES + 1))
