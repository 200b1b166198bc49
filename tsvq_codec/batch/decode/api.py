"""Restores .tsvq files, one or many."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.archive.read.opening import SUFFIX, open_archive
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.archive.selection import Selection, Texts
from tsvq_codec.batch.decode.decoding import DecodeJob, restored_path
from tsvq_codec.batch.decode.options import DecodeOptions
from tsvq_codec.batch.decode.restoring import NothingSelected, select
from tsvq_codec.batch.inputs import (
    OUTPUT,
    OUTPUT_DIR,
    SMALL_ARCHIVE_BYTES,
    Input,
    check_destination,
    find_archives,
)
from tsvq_codec.batch.running import REMOVE, Done, Folders, Outcome, Task, run_batch
from tsvq_codec.errors import UsageError
from tsvq_codec.messages import Message, option
from tsvq_codec.storage.durability import make_folders
from tsvq_codec.storage.location import Location, StrPath, StrPaths, locate, path_names, shown
from tsvq_codec.threads import Progress, no_progress

_NOT_SELECTED = "not selected"  # the mode of a report that a batch leaves out


def decode_file(
    path: StrPath,
    output: StrPath | None = None,
    *,
    model: ModelLike = None,
    only: StrPaths = (),
    patient: Texts = (),
    accession: Texts = (),
    study: Texts = (),
    series: Texts = (),
    instance: Texts = (),
    format: str = "original",
    partial: bool = False,
    salvage: bool = False,
    reference: StrPath | None = None,
    force: bool = False,
    discard_originals: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Restore a file or a folder. An array is written as a .npy file.

    Parameters
    ----------
    path : path or URL
    output : path or URL, optional
        The file or folder to create; by default `path` without ".tsvq".
    progress : callable, optional
        Is given the share that is done, from 0 to 1.
    others
        See `DecodeOptions`.

    Raises
    ------
    DamageError
        For a damaged folder archive, after its intact files were restored; `lost` names the rest.
    """
    selection = Selection.of(only, patient, accession, study, series, instance)
    options = DecodeOptions(
        model=model,
        format=format,
        partial=partial,
        salvage=salvage,
        reference=reference,
        force=force,
        discard_originals=discard_originals,
        **vars(selection),
    )
    location = locate(path)
    target = locate(output) if output else restored_path(location, options)
    report = DecodeJob(options, is_named=bool(output))(location, target, threads, progress).outcome
    assert isinstance(report, Report)
    report.input, report.output = shown(path), str(target)
    return report


def decode_files(
    inputs: StrPaths,
    *,
    output: StrPath | None = None,
    output_dir: StrPath | None = None,
    skip_existing: bool = False,
    remove: bool = False,
    scheduler: str | None = None,
    model: ModelLike = None,
    only: StrPaths = (),
    patient: Texts = (),
    accession: Texts = (),
    study: Texts = (),
    series: Texts = (),
    instance: Texts = (),
    format: str = "original",
    partial: bool = False,
    salvage: bool = False,
    reference: StrPath | None = None,
    force: bool = False,
    discard_originals: bool = False,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Iterator[Outcome]:
    """Restore each input as `decode_file` does. A folder stands for the .tsvq files below it.

    The other arguments and the result are those of `encode_files`. With selectors, an archive that
    holds nothing selected gives no result; if none holds anything, the last result is a `Failure`.
    """
    selection, names = (
        Selection.of(only, patient, accession, study, series, instance),
        path_names(inputs),
    )
    options = DecodeOptions(
        model=as_model(model),
        format=format,
        partial=partial,
        salvage=salvage,
        reference=Path(reference).absolute() if scheduler and reference else reference,
        force=force,
        discard_originals=discard_originals,
        **vars(selection),
    )
    check_destination(names, output, output_dir)
    if remove and (options.pictures or selection):
        raise UsageError(Message(REMOVE, " needs everything restored: no selector and no PNG"))
    if skip_existing and force:
        skip = option("skip_existing=True", "--skip-existing")
        raise UsageError(Message("give ", option("force=True", "-f"), " or ", skip, ", not both"))
    entries = list(find_archives(names, output_dir))
    if output is not None and any(isinstance(e, Input) and e.found_in for e in entries):
        raise UsageError(Message("a folder of .tsvq files needs ", OUTPUT_DIR, ", not ", OUTPUT))
    job = DecodeJob(options, output is not None, skip_existing, remove)
    plan = [_task(e, job, output, len(entries) > 1) if isinstance(e, Input) else e for e in entries]
    outcomes = run_batch(
        plan, threads=threads, scheduler=scheduler, progress=progress, remove=remove
    )
    return _selected_only(outcomes, names) if selection else outcomes


def _task(
    entry: Input, job: DecodeJob, output: StrPath | None, is_one_of_many: bool
) -> Task | Outcome:
    options = job.options
    if options.reference is not None and entry.found_in is not None:
        # A file found in a folder has its original at the same place below the reference.
        below = entry.name_below.removesuffix(SUFFIX)
        job = replace(job, options=replace(options, reference=Path(options.reference, below)))
    small = entry.is_smaller_than(SMALL_ARCHIVE_BYTES)
    task = entry.task(output, partial(restored_path, options=options), job, small)
    if not (isinstance(task, Task) and options.selection and is_one_of_many):
        return task
    # Folders are often named after patients, so none is made for an archive that gives nothing.
    folders = tuple((folder.absolute(), mode) for folder, mode in task.folders)
    return replace(task, action=partial(_if_selected, job, folders), folders=())


def _if_selected(
    job: DecodeJob,
    folders: Folders,
    location: Location,
    output: Location | None,
    threads: int,
    progress: Progress,
) -> Done:
    try:
        with open_archive(location) as archive:
            select(archive, job.options.selection, location)
    except NothingSelected:
        return Done(Report("", None, _NOT_SELECTED))
    for folder, mode in folders:
        make_folders(folder, mode)
    return job(location, output, threads, progress)


def _selected_only(outcomes: Iterator[Outcome], names: list[str]) -> Iterator[Outcome]:
    is_empty = True
    for outcome in outcomes:
        if isinstance(outcome, Failure) or outcome.mode != _NOT_SELECTED:
            is_empty = is_empty and isinstance(outcome, Report) and outcome.output is None
            yield outcome
    if is_empty and names:
        from tsvq_codec.batch.finding import nothing_selected

        yield nothing_selected(names)
