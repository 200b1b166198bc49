"""Restores the files of one archive into a sink, without replacing an only copy."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from hashlib import sha256

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.records import LOST
from tsvq_codec.archive.read.restoration import Restoration
from tsvq_codec.archive.read.salvage import frame_list
from tsvq_codec.archive.report import Report
from tsvq_codec.archive.selection import Selected
from tsvq_codec.batch.runner import reserve_memory
from tsvq_codec.batch.sinks import Sink, file_sink, folder_sink
from tsvq_codec.errors import DamageError, FormatError, InputError
from tsvq_codec.hashing import chunks, size_and_hash
from tsvq_codec.messages import OUTPUT, Message, Notice, NoticeKind
from tsvq_codec.options import DecodeOptions
from tsvq_codec.storage.listing import parent_name, with_parents
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.removal import Receipt
from tsvq_codec.storage.store import Location, StoredFile
from tsvq_codec.threads import Progress
from tsvq_codec.wire import Bytes

_NO_SUCH_FILE = Notice(NoticeKind.LEFT_OUT, "the archive has no such file")


class Restorer:
    """Damage is raised once all that is intact is in place. With no `selected`, it takes all."""

    def __init__(
        self,
        options: DecodeOptions,
        output: Location,
        reference: Location | None,
        file: StoredFile,
        archive: Archive,
        selected: Selected | None,
        threads: int,
    ) -> None:
        self._options, self._output, self._reference = options, output, reference
        self._file, self._archive, self._selected, self._threads = file, archive, selected, threads
        self._receipts: list[Receipt] = []
        self._salvaged: list[str] = []
        picks_one = options.selection.by_name or options.selection.instance
        names_picture = options.pictures and output.name.lower().endswith(".png")
        self._is_one_file = not archive.is_folder or bool(
            (output.is_stream or names_picture)
            and picks_one
            and selected
            and len(selected.files) == 1
        )

    def run(self, progress: Progress) -> tuple[Report, list[Receipt]]:
        """With `remove`, there is a receipt for every file that is in its place."""
        options, archive, output = self._options, self._archive, self._output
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
        if selected:
            report.notices += map(_NO_SUCH_FILE.about, selected.unmatched)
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
            recorded = [entry.as_name for entry in map(self._archive.find, to_make) if entry]
        else:
            recorded = restoration.folders
        of_folders, of_files = (
            {name.path: Attributes(name.permissions, name.mtime_ns) for name in names}
            for names in (recorded, restoration.recorded_names)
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
