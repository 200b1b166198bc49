"""`decode`: finds the archives to restore, and removes them afterwards if that is asked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tsvq_codec.archive.archive import Archive, archive_in, own_name
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.archive.selection import Selected, pick
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.inputs import (
    Input,
    Outcome,
    check_arguments,
    find_archives,
    nothing_selected,
)
from tsvq_codec.batch.restoring import Restorer
from tsvq_codec.batch.runner import Done, Removal, Task, finish_removal, named, run_batch, tasks_for
from tsvq_codec.container.reader import Damage
from tsvq_codec.errors import FormatError, InputError, UsageError
from tsvq_codec.messages import CATALOG, OUTPUT, OUTPUT_DIR, Message, Notice, NoticeKind
from tsvq_codec.options import DecodeOptions
from tsvq_codec.selection import Selection
from tsvq_codec.storage.locate import locate, scratch_folder, shown
from tsvq_codec.storage.removal import Receipt, Writers, remove_archive
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location, StrPath, Version
from tsvq_codec.threads import Progress, thread_count

_NOT_SELECTED = "not selected"  # the mode of a report that a batch leaves out


class _NothingSelected(InputError):
    """No file of this archive matches. In a batch that is an error only if it holds for all."""


@dataclass(frozen=True)
class DecodeTask(Task):
    reference: Location | None = None  # the original to measure against
    is_one_of_many: bool = False  # so that it is no error if nothing is selected in it


def decode_all(
    names: Sequence[str], options: DecodeOptions, progress: Progress
) -> Iterator[Outcome]:
    """Usage errors are raised at once, and the work is done as the outcomes are taken."""
    check_arguments(names, options.output, options.output_dir)
    entries = _archives(names, options)
    inputs = [entry for entry in entries if isinstance(entry, Input)]
    if options.output is not None and (len(inputs) > 1 or any(e.name_below for e in inputs)):
        raise UsageError(Message("a folder of .tsvq files needs ", OUTPUT_DIR, ", not ", OUTPUT))
    plan = tasks_for(entries, partial(_task, options=options, is_one_of_many=len(entries) > 1))
    return _outcomes(plan, names or [options.catalog or ""], options, progress)


def _archives(names: Sequence[str], options: DecodeOptions) -> list[Input | Outcome]:
    """The catalog says which archives to open, and only the archives say what they hold."""
    if names and not options.selection:
        return find_archives(names, options.output_dir)
    with cataloguing.opened(options.catalog) as catalog:
        # An archive that is named is opened in any case.
        scope = cataloguing.Scope.of(
            [name for name in names if not name.endswith(ARCHIVE_SUFFIX)], catalog
        )
        if scope.catalog is None or (names and not scope.within):
            return find_archives(names, options.output_dir)
        if options.output is None and options.output_dir is None:
            raise UsageError(
                Message("with ", CATALOG, ", say where the files go: give ", OUTPUT_DIR)
            )
        known = list(scope.catalog.archives(options.selection, scope.within))
        others = [*scope.others, *(name for name in names if name.endswith(ARCHIVE_SUFFIX))]
        return [
            *(Failure(each.location, each.problem) for each in known if each.problem),
            *scope.inputs((each for each in known if not each.is_missing), options.output_dir),
            *find_archives(others, options.output_dir),
        ]


def _task(entry: Input, options: DecodeOptions, is_one_of_many: bool) -> DecodeTask:
    def restored_name(name: str) -> str:
        stem = name.removesuffix(ARCHIVE_SUFFIX)
        if stem in (name, "", ".", ".."):
            entry.location.open().close()  # A missing file is the more likely mistake.
            cause = "its name does not end in .tsvq, so name the output with "
            raise InputError(Message(cause, OUTPUT))
        return stem + (".preview.png" if options.partial else ".png" if options.pictures else "")

    reference = None if options.reference is None else locate(options.reference).absolute()
    if reference and entry.name_below:
        # A file that was found in a folder has its original at the same place below the reference.
        reference /= entry.name_below.removesuffix(ARCHIVE_SUFFIX)
    output = entry.output(options.output, restored_name)
    output.check_not_input(entry.location)
    task = DecodeTask.of(entry, output)
    return replace(task, reference=reference, is_one_of_many=is_one_of_many)


def _outcomes(
    plan: Sequence[DecodeTask | Outcome],
    names: Sequence[StrPath],
    options: DecodeOptions,
    progress: Progress,
) -> Iterator[Outcome]:
    writers, has_found = Writers(), False
    with cataloguing.opened(options.catalog if options.remove else None) as catalog:
        for task, done in run_batch(plan, partial(_decode_task, options), options, progress):
            outcome = finish_removal(done, writers)
            if catalog and task and done.removal and not task.input.exists():
                catalog.forget(task.input)
            if isinstance(outcome, Failure) or outcome.mode != _NOT_SELECTED:
                has_found = has_found or task is not None or isinstance(outcome, Failure)
                yield outcome
    if options.selection and not has_found and any(names):
        yield nothing_selected(names)


def decode_one(path: StrPath, options: DecodeOptions, progress: Progress) -> Report:
    """Like `decode_all` for one archive, but whatever goes wrong is raised."""
    task = _task(Input(shown(path), locate(path)), options, is_one_of_many=False)
    done = _decode_task(options, task, thread_count(options.threads), progress)
    report = named(done.outcome, task)
    assert isinstance(report, Report)
    return report


def _decode_task(
    options: DecodeOptions, task: DecodeTask, threads: int, progress: Progress
) -> Done:
    with task.input.open() as file:
        archive, output = archive_in(file, options.model), task.output
        try:
            selected = _select(archive, options.selection, own_name(task.input))
        except _NothingSelected:
            if not task.is_one_of_many:
                raise
            return Done(Report("", None, _NOT_SELECTED))

        def write(place: Location) -> tuple[Report, list[Receipt]]:
            if not (options.partial or archive.is_array):
                restorer = Restorer(
                    options, place, task.reference, file, archive, selected, threads
                )
                return restorer.run(progress)
            from tsvq_codec.batch.pixel_output import write_array, write_preview

            if options.partial:
                return write_preview(archive, place, file.attributes(place), options.force), []
            return write_array(archive, place, file.attributes(place), options, threads)

        task.make_folders()  # only now, since folders are often named after patients
        is_derived = (options.pictures or archive.is_array) and not output.is_stream
        is_done = options.skip_existing and is_derived and output.exists()
        report, receipts = _compare_again(write, output) if is_done else write(output)
        if not options.remove:
            return Done(report)
        if not all(record.is_known for record in archive.reader.records(Damage())):
            reason = "it holds records that only a newer tsvq can read"
            report.notices.append(Notice(NoticeKind.NOT_REMOVED, reason))
            return Done(report)
        restored = [receipt.location for receipt in receipts]
        return Done(report, Removal(partial(_remove, task.input, file.version, restored), receipts))


def _remove(
    archive: Location, version: Version, restored: list[Location], _: Writers
) -> list[Notice]:
    return remove_archive(archive, version, restored)


def _select(archive: Archive, selection: Selection, name: str) -> Selected | None:
    """None stands for everything. Damage may be the reason why nothing is found."""
    if not selection:
        return None
    if archive.is_array:
        if selection.by_header or not selection.admits_name(name):
            raise _NothingSelected("it holds an array, and no files to select from")
        return None
    selected = pick(archive, selection, name, reread=True)
    if selected.files or selected.folders:
        return selected
    if archive.known_faults:
        raise FormatError(archive.known_faults[0])
    raise _NothingSelected(f"it holds no {(selected.unmatched or ['such file'])[0]}")


def _compare_again(
    write: Callable[[Location], object], output: Location
) -> tuple[Report, list[Receipt]]:
    """An archive has no hashes of pictures or of a .npy file, so they are made again."""
    with scratch_folder() as scratch:
        write(scratch.location / "output")
        receipts = []
        for made in scratch.files():
            below = made.name.partition("/")[2]
            with (scratch.location / made.name).open() as copy:
                receipts.append(Receipt.of(copy, output / below if below else output))
    if not all(receipt.holds() for receipt in receipts):
        raise InputError(f"{output} exists, and is not what the archive holds")
    return Report("", None, "skipped"), receipts
