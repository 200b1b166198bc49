"""`decode`: from each archive to its files, without replacing an only copy."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

from tsvq_codec.archive.archive import Archive, archive_in, own_name
from tsvq_codec.archive.read.records import LOST
from tsvq_codec.archive.read.restoration import Restoration
from tsvq_codec.archive.read.salvage import frame_list
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.archive.selection import Selected, pick
from tsvq_codec.batch import cataloguing
from tsvq_codec.batch.inputs import (
    SMALL_ARCHIVE_BYTES,
    SUFFIX,
    Input,
    Outcome,
    check_arguments,
    failure,
    find_archives,
    nothing_selected,
)
from tsvq_codec.batch.runner import (
    Done,
    Removal,
    Task,
    finish_removal,
    named,
    reserve_memory,
    run_batch,
)
from tsvq_codec.batch.sinks import Sink, file_sink, folder_sink
from tsvq_codec.container.reader import Damage
from tsvq_codec.errors import DamageError, FormatError, InputError, UsageError
from tsvq_codec.hashing import chunks, size_and_hash
from tsvq_codec.messages import CATALOG, OUTPUT, OUTPUT_DIR, Message, Notice, NoticeKind
from tsvq_codec.options import DecodeOptions
from tsvq_codec.selection import Selection
from tsvq_codec.storage.listing import parent_name, with_parents
from tsvq_codec.storage.locate import locate, scratch_folder, shown
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.removal import Receipt, Writers, remove_archive
from tsvq_codec.storage.store import Location, StoredFile, StrPath, Version
from tsvq_codec.threads import Progress, no_progress, thread_count
from tsvq_codec.wire import Bytes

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
    plan: list[DecodeTask | Outcome] = []
    for entry in entries:
        try:
            plan.append(
                _task(entry, options, len(entries) > 1) if isinstance(entry, Input) else entry
            )
        except (OSError, InputError) as error:
            assert isinstance(entry, Input)
            plan.append(failure(entry.name, error))
    return _outcomes(plan, names or [options.catalog or ""], options, progress)


def _archives(names: Sequence[str], options: DecodeOptions) -> list[Input | Outcome]:
    """The catalog says which archives to open, and only the archives say what they hold."""
    if names and not options.selection:
        return find_archives(names, options.output_dir)
    with cataloguing.opened(options.catalog) as catalog:
        # An archive that is named is opened in any case.
        scope = cataloguing.Scope.of([name for name in names if not name.endswith(SUFFIX)], catalog)
        if scope.catalog is None or (names and not scope.within):
            return find_archives(names, options.output_dir)
        if options.output is None and options.output_dir is None:
            raise UsageError(
                Message("with ", CATALOG, ", say where the files go: give ", OUTPUT_DIR)
            )
        known = list(scope.catalog.archives(options.selection, scope.within))
        others = [*scope.others, *(name for name in names if name.endswith(SUFFIX))]
        return [
            *(Failure(each.location, each.problem) for each in known if each.problem),
            *scope.inputs((each for each in known if not each.is_missing), options.output_dir),
            *find_archives(others, options.output_dir),
        ]


def _task(entry: Input, options: DecodeOptions, is_one_of_many: bool) -> DecodeTask:
    def restored_name(name: str) -> str:
        stem = name.removesuffix(SUFFIX)
        if stem in (name, "", ".", ".."):
            entry.location.open().close()  # A missing file is the more likely mistake.
            cause = "its name does not end in .tsvq, so name the output with "
            raise InputError(Message(cause, OUTPUT))
        return stem + (".preview.png" if options.partial else ".png" if options.pictures else "")

    reference = None if options.reference is None else locate(options.reference).absolute()
    if reference and entry.name_below:
        # A file that was found in a folder has its original at the same place below the reference.
        reference /= entry.name_below.removesuffix(SUFFIX)
    output, small = (
        entry.output(options.output, restored_name),
        entry.is_smaller_than(SMALL_ARCHIVE_BYTES),
    )
    output.check_not_input(entry.location)
    return DecodeTask(
        entry.name, entry.location, output, entry.folders, small, reference, is_one_of_many
    )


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
        archive = archive_in(file, options.model)
        try:
            selected = _select(archive, options.selection, own_name(task.input))
        except _NothingSelected:
            if not task.is_one_of_many:
                raise
            return Done(Report("", None, _NOT_SELECTED))
        task.make_folders()  # only now, since folders are often named after patients
        decoding = _Decoding(options, task, file, archive, selected, threads)
        is_derived = options.pictures or archive.is_array
        if (
            options.skip_existing
            and is_derived
            and not task.output.is_stream
            and task.output.exists()
        ):
            report, receipts = _compare_again(options, task, file, archive, selected, threads)
        else:
            report, receipts = decoding.run(progress)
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
    selected = pick(archive, selection, name)
    if selected.files or selected.folders:
        return selected
    if archive.known_faults:
        raise FormatError(archive.known_faults[0])
    raise _NothingSelected(f"it holds no {(selected.unmatched or ['such file'])[0]}")


def _compare_again(
    options: DecodeOptions,
    task: DecodeTask,
    file: StoredFile,
    archive: Archive,
    selected: Selected | None,
    threads: int,
) -> tuple[Report, list[Receipt]]:
    """An archive has no hashes of pictures or of a .npy file, so they are made again."""
    with scratch_folder() as scratch:
        again = replace(task, output=scratch.location / "output")
        _Decoding(options, again, file, archive, selected, threads).run(no_progress)
        receipts = []
        for made in scratch.files():
            below = made.name.partition("/")[2]
            with (scratch.location / made.name).open() as copy:
                receipts.append(Receipt.of(copy, task.output / below if below else task.output))
    if not all(receipt.holds() for receipt in receipts):
        raise InputError(f"{task.output} exists, and is not what the archive holds")
    return Report("", None, "skipped"), receipts


class _Decoding:
    """Restores one archive. Damage is raised once all that is intact is in place."""

    def __init__(
        self,
        options: DecodeOptions,
        task: DecodeTask,
        file: StoredFile,
        archive: Archive,
        selected: Selected | None,
        threads: int,
    ) -> None:
        self._options, self._output, self._reference = options, task.output, task.reference
        self._file, self._archive, self._selected, self._threads = file, archive, selected, threads
        self._receipts: list[Receipt] = []
        self._salvaged: list[str] = []
        picks_one = options.selection.by_name or options.selection.instance
        names_picture = options.pictures and task.output.name.lower().endswith(".png")
        self._is_one_file = not archive.is_folder or bool(
            (task.output.is_stream or names_picture)
            and picks_one
            and selected
            and len(selected.files) == 1
        )

    def run(self, progress: Progress) -> tuple[Report, list[Receipt]]:
        """With `remove`, there is a receipt for every file that is in its place."""
        options, archive, output = self._options, self._archive, self._output
        if options.partial or archive.is_array:
            from tsvq_codec.batch.pixel_output import write_array, write_preview

            attributes = self._file.attributes(output)
            if options.partial:
                return write_preview(archive, output, attributes, options.force), []
            return write_array(archive, output, attributes, options, self._threads)
        selected = self._selected
        restoration = Restoration(archive, self._threads, selected.files if selected else None)
        folders = selected.folders if selected else [each.path for each in restoration.folders]
        self._refuse_loss(restoration.names)
        if options.skip_existing and not (options.pictures or output.is_stream):
            missing = [name for name in restoration.names if not self._is_restored(name)]
            is_begun = len(missing) < len(restoration.names)
            restoration = Restoration(archive, self._threads, missing, whole=not selected)
            if not missing and all(self._has_folder(name, is_begun) for name in folders):
                self._raise_if_damaged(restoration, restored=False)
                return Report("", None, "skipped"), self._receipts
        try:
            with reserve_memory(restoration.memory_bytes), self._sink(restoration, folders) as sink:
                report = self._restore(restoration, sink, progress)
            notices = self._raise_if_damaged(restoration, restored=True)
        except FormatError as error:
            if not self._salvaged:
                raise
            message = "; ".join([str(error), *self._salvaged])
            raise DamageError(message, getattr(error, "lost", ())) from None
        for name in selected.unmatched if selected else []:
            report.notices.append(Notice(NoticeKind.LEFT_OUT, "the archive has no such file", name))
        report.notices += notices
        return report, self._receipts

    def _place(self, name: str) -> Location:
        return self._output if self._is_one_file else self._output / name

    def _original(self, name: str, is_only_file: bool) -> Location:
        assert self._reference
        is_named = is_only_file and not self._reference.is_folder()
        return self._reference if is_named else self._reference / name

    def _refuse_loss(self, names: Sequence[str]) -> None:
        options = self._options
        if self._reference:
            for name in names:
                original = self._original(name, len(names) == 1)
                if original.exists() and self._place(name).is_same_file(original):
                    cause = f"the output would replace the reference {original}; use "
                    raise InputError(Message(cause, OUTPUT))
        if not options.force or options.discard_originals or not self._output.exists():
            return
        from tsvq_codec.archive.match import loss_by_restoring
        from tsvq_codec.formats.identify import identify

        any_image = options.output is None and not options.pictures
        for name in names:
            place = self._place(name)
            present = None if place.is_link() else place.source()  # Only a link itself is replaced.
            what = present and loss_by_restoring(self._archive, name, identify(present), any_image)
            if what:
                raise InputError(Message(f"{place} {what}; name another place with ", OUTPUT))

    def _is_restored(self, name: str) -> bool:
        """Whether this file is already in its place. It is an error if another one is."""
        from tsvq_codec.archive.match import is_restored
        from tsvq_codec.formats.identify import identify

        place = self._place(name)
        present = place.source()
        if present is None:
            return False
        if not is_restored(self._archive, name, identify(present)):
            raise InputError(f"{place} exists, and is not the file that the archive holds")
        if self._options.remove:
            self._receipts.append(
                Receipt(place, *size_and_hash(chunks(present.read, present.size)))
            )
        return True

    def _has_folder(self, name: str, is_begun: bool) -> bool:
        """An object store has no empty folders to restore."""
        return is_begun if self._output.is_remote else (self._output / name).is_folder()

    def _sink(
        self, restoration: Restoration, folders: Sequence[str]
    ) -> AbstractContextManager[Sink]:
        if self._is_one_file:
            return file_sink(self._output, self._file.attributes(self._output), self._options)
        to_make = with_parents([*map(parent_name, restoration.names), *folders])
        if self._selected:  # Only the pages of the index that hold these names are read.
            find = self._archive.find
            folder_names = [entry.as_name for entry in map(find, to_make) if entry]
            file_names = [entry.as_name for entry in map(find, restoration.names) if entry]
        else:
            folder_names, files = restoration.folders, self._archive.records().files
            file_names = [name for file in set(files.values()) for name in file.names]
        of_folders, of_files = (
            {name.path: Attributes(name.permissions, name.mtime_ns) for name in names}
            for names in (folder_names, file_names)
        )
        attributes = self._file.restored_attributes(self._output, of_folders, of_files)
        return folder_sink(self._output, to_make, attributes, self._options)

    def _restore(self, restoration: Restoration, sink: Sink, progress: Progress) -> Report:
        with closing(restoration.files(progress)) as files:
            for names, parts in files:
                paths = [name.path for name in names]
                with suppress(*LOST):
                    sink.add(paths, self._with_receipts(paths, parts))
        if self._options.salvage:
            for name in sorted(restoration.lost):
                left = restoration.salvage(name)
                if left and (new_name := sink.add_damaged(name, left[0])):
                    blank = frame_list(left[1])
                    self._salvaged.append(f"{new_name} has what is left, with {blank} blank")
        intact = [name for name in restoration.names if name not in restoration.lost]
        if restoration.lost and not intact and (self._is_one_file or not self._salvaged):
            self._raise_if_damaged(restoration, restored=False)
        report = restoration.report()
        if self._reference:
            from tsvq_codec.batch.measuring import measure

            is_only_file = len(restoration.names) == 1
            report.set_quality(
                measure((self._original(name, is_only_file), sink.source(name)) for name in intact)
            )
        sink.finish(report, intact)
        return report

    def _with_receipts(self, names: Sequence[str], parts: Iterable[Bytes]) -> Iterator[Bytes]:
        if not self._options.remove:
            yield from parts
            return
        size, digest = 0, sha256()
        for part in parts:
            size += len(part)
            digest.update(part)
            yield part
        self._receipts += (Receipt(self._place(name), size, digest.digest()) for name in names)

    def _raise_if_damaged(self, restoration: Restoration, restored: bool) -> list[Notice]:
        archive = self._archive
        if self._options.selection.by_header and archive.known_faults and archive.hides_files:
            unknown = set(archive.names) - archive.entries.keys()
            cause = f"{archive.faults[0]}; the files that are lost may match the selection too"
            raise DamageError(cause, tuple(sorted({*unknown, *restoration.lost})))
        return restoration.raise_if_damaged(restored)
