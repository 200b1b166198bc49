"""Restores many files in the order of their records, and keeps account of what is damaged."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.files import Assembler, Parts, assemble
from tsvq_codec.archive.read.frames import (
    OpenedRecord,
    Proofs,
    decode_record,
    decoding_bytes,
    open_record,
)
from tsvq_codec.archive.read.records import (
    LOST,
    MISSING,
    ArchivedFile,
    Copies,
    DataRecord,
)
from tsvq_codec.archive.read.tally import Tally, zeros_text
from tsvq_codec.archive.report import Report
from tsvq_codec.codecs.memory import threads_that_fit
from tsvq_codec.container.entries import EXACT_MODES
from tsvq_codec.container.framing import RecordType
from tsvq_codec.container.names import Name
from tsvq_codec.container.pieces import Piece
from tsvq_codec.container.reader import WRONG_INDEX
from tsvq_codec.errors import (
    DamageError,
    FormatError,
    LimitError,
    ModelError,
    NewerFormatError,
    TsvqError,
)
from tsvq_codec.limits import MAX_WAITING_BYTES
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.threads import Progress, local_workers, no_progress, threads_within
from tsvq_codec.wire import Bytes

RestoredFile = tuple[list[Name], Iterator[Bytes]]

_FEW_THREADS = 3  # with fewer, it is not worth a read of each record to see what fits in memory


@dataclass
class _Unpacked:
    """The wanted pieces of one record, by their places in it."""

    data: DataRecord
    opened: OpenedRecord | None = None
    parts: Mapping[int, Parts] = field(default_factory=dict)
    error: TsvqError | None = None


class Restoration:
    """One pass over some or all files. Threads decode the records a little ahead of their turns.

    Parameters
    ----------
    names : collection of str, optional
        All files by default.
    whole : bool
        Read every table, and count a fault anywhere as an error, although `names` are given.

    Attributes
    ----------
    names : list of str
    lost : dict
        The error for each file that could not be restored, by name.
    faults : list of str
        The damage that was met, whether or not it cost a file.
    """

    def __init__(
        self,
        archive: Archive,
        threads: int,
        names: Collection[str] | None = None,
        whole: bool = False,
    ) -> None:
        self._archive, self._threads, self._is_whole = archive, threads, whole or names is None
        self._records = records = archive.records(None if self._is_whole else names)
        if names is None:
            # Where the list of contents is lost, the index may still name the files.
            has_names = records.contents is not None or not archive.is_folder
            names = records.names if has_names else [*records.names, *archive.names]
        self.names = list(dict.fromkeys(names))
        self.tally = Tally()
        self.lost: dict[str, TsvqError] = {}
        self.faults = list(records.damage.faults)
        is_indexed = self._is_whole and archive.is_folder and archive.version > 1
        self._entries = archive.entries if is_indexed and not self.faults else {}
        self._counted = set(self.names)
        self._wanted: dict[ArchivedFile, list[Name]] = {}
        self._results: Iterator[_Unpacked] = iter(())
        self._errors: dict[DataRecord, TsvqError | None] = {}  # of the records taken so far
        self._waiting: dict[ArchivedFile, dict[int, Parts]] = {}
        self._waiting_bytes = 0

    @property
    def folders(self) -> list[Name]:
        """All that the archive has, parents first."""
        return self._records.contents.folders if self._records.contents else self._archive.folders

    @property
    def recorded_names(self) -> list[Name]:
        """Those of the files in `names`, with their permissions and times, as far as known."""
        files = {self._records.files[name] for name in self._counted & self._records.files.keys()}
        return [name for file in files for name in file.names if name.path in self._counted]

    @property
    def memory_bytes(self) -> int:
        """What the pass needs at most, judged by its largest record."""
        records = self._records.data
        largest = max(records, key=lambda data: data.record.body_bytes, default=None)
        return decoding_bytes(largest) * min(len(records), self._threads) if largest else 0

    def files(
        self, progress: Progress = no_progress, deflate: bool = True, proofs: Proofs | None = None
    ) -> Generator[RestoredFile, None, None]:
        """For each content, its wanted names and its bytes.

        Take the bytes before the next file. If that raises one of `LOST`, the file is not intact.
        Without `deflate`, PNG and gzipped files are checked, and their content is given as it is.
        """
        return self._files(self.names, progress, deflate, proofs)

    def check(self, decoded: Collection[str], progress: Progress, proofs: Proofs | None) -> None:
        """Check the hashes of these files, and the checksums of all the other records."""
        for _, parts in self._files(decoded, progress, False, proofs):
            try:
                for _ in parts:
                    pass
            except LOST:
                continue
        rest = [data for data in self._records.data if data not in self._errors]
        with local_workers(self._threads, len(rest), ahead_a_thread=1) as workers:
            for done, result in enumerate(workers.map(_opened, rest), 1):
                self._take(result)
                if not decoded:
                    progress(done / len(rest))
        for name in self._counted.difference(decoded):
            self._count_without_decoding(name)

    def salvage(self, name: str) -> tuple[Iterator[Bytes], list[int]] | None:
        """What is left of a lost file, and the numbers of its blank frames."""
        from tsvq_codec.archive.read.salvage import salvage

        file = self._records.files.get(name)
        return salvage(Assembler(self._archive, self._threads), file) if file else None

    def report(self) -> Report:
        return self.tally.report(self._archive.size)

    def raise_if_damaged(self, restored: bool = False, strict: bool = False) -> list[Notice]:
        """Otherwise it returns notices of harmless faults, which `strict` takes for damage too."""
        if not (self._is_whole or self.lost):
            return [Notice(NoticeKind.REMARK, f"elsewhere it is {f}") for f in self.faults[:1]]
        faults = self.faults or self._faults_beside_data()
        zeros = self._archive.records().damage.zeros_after_end
        if zeros and strict:
            faults = [*faults, f"damaged: {zeros_text(zeros)}"]
        if faults or self.lost:
            raise self._error(faults, restored)
        return [Notice(NoticeKind.LEFT_OUT, zeros_text(zeros))] if zeros else []

    def _files(
        self, names: Collection[str], progress: Progress, deflate: bool, proofs: Proofs | None
    ) -> Generator[RestoredFile, None, None]:
        self._plan(names)
        places = (place for file in self._wanted for copies in file.pieces() for place in copies)
        records = list(dict.fromkeys(place.record for place in places))
        side_by_side = self._threads
        if side_by_side >= _FEW_THREADS:
            job_bytes = max(map(decoding_bytes, records), default=0)
            side_by_side = threads_that_fit(self._threads, job_bytes)

        def unpack(index: int) -> _Unpacked:
            within = threads_within(index, len(records), side_by_side)
            threads = self._threads // side_by_side * within
            return self._unpack(records[index], threads, deflate, proofs)

        content_of = partial(self._content, lambda: progress(len(self._errors) / len(records)))
        with local_workers(side_by_side, len(records)) as workers:
            self._results = workers.map(unpack, range(len(records)))
            for file, own_names in list(self._wanted.items()):
                yield own_names, self._restored(file, assemble(file, content_of, deflate), deflate)
                del self._wanted[file]
                for parts in self._waiting.pop(file, {}).values():
                    self._waiting_bytes -= sum(map(len, parts))
            for result in self._results:  # spare copies, and what remains of lost files
                self._take(result)

    def _plan(self, names: Collection[str]) -> None:
        lacking = set(names)
        for file in dict.fromkeys(self._records.files.values()):
            own = [name for name in file.names if name.path in lacking]
            if own and file.in_order():
                self._wanted[file] = own
                lacking.difference_update(name.path for name in own)
        self.lost = dict.fromkeys(lacking, FormatError(MISSING))

    def _unpack(
        self, data: DataRecord, threads: int, deflate: bool, proofs: Proofs | None
    ) -> _Unpacked:
        try:
            opened = open_record(data)
            decoded = decode_record(self._archive.shared, opened, threads)
            parts = {
                index: decoded.content(index, threads, deflate, proofs, self._whole_hash(piece))
                for index, piece in enumerate(data.pieces)
                if self._records.file_of(piece) in self._wanted
            }
        except LOST as error:
            return _Unpacked(data, error=error.with_traceback(None))
        return _Unpacked(data, opened, parts)

    def _whole_hash(self, piece: Piece) -> bytes:
        """A folder's table has only the start of a file's hash, and the index has all of it."""
        entry = self._entries.get(piece.names[0].path)
        return entry.sha256 if entry and piece.out_of == 1 and not piece.deflated else b""

    def _take(self, result: _Unpacked) -> None:
        """Count a record, and keep its pieces until their turns come."""
        self._errors[result.data] = result.error
        if result.opened is None:
            if not isinstance(result.error, ModelError | NewerFormatError):
                self.faults.append(str(result.error))
            return
        self.tally.add_record(result.opened, self._counted)
        for index, parts in result.parts.items():
            piece = result.data.pieces[index]
            file = self._records.file_of(piece)
            if file in self._wanted and piece.number not in self._waiting.setdefault(file, {}):
                self._waiting[file][piece.number] = parts
                self._waiting_bytes += sum(map(len, parts))

    def _content(self, show_progress: Callable[[], None], copies: Copies) -> Parts:
        while any(place.record not in self._errors for place in copies):
            if self._waiting_bytes > MAX_WAITING_BYTES:
                raise LimitError("the pieces of a file are further out of order than the limit")
            self._take(next(self._results))
            show_progress()
        piece = copies[0].piece
        parts = self._waiting.get(self._records.file_of(piece), {}).pop(piece.number, None)
        if parts is None:
            raise self._errors[copies[0].record] or FormatError(MISSING)
        self._waiting_bytes -= sum(map(len, parts))
        return parts

    def _restored(
        self, file: ArchivedFile, pieces: Iterator[Parts], deflate: bool
    ) -> Iterator[Bytes]:
        size = 0
        try:
            for parts in pieces:
                size += sum(map(len, parts))
                yield from parts
        except LOST as error:
            self.lost.update((name.path, error) for name in self._wanted[file])
            raise
        if file.first_piece.deflated and not deflate:
            size = file.first_piece.file_bytes
        self.tally.restored_bytes += size * len(self._wanted[file])

    def _count_without_decoding(self, name: str) -> None:
        file = self._records.files.get(name)
        for copies in (file and file.in_order()) or [[]]:
            errors = [self._errors.get(place.record, FormatError(MISSING)) for place in copies]
            if None not in errors:
                self.lost[name] = next(filter(None, errors), FormatError(MISSING))
                return
        if file and self._archive.version > 1:
            self.tally.restored_bytes += file.first_piece.file_bytes
        elif entry := self._archive.find(name):
            self.tally.restored_bytes += entry.size

    def _faults_beside_data(self) -> list[str]:
        """Those of the records that hold no files: models, dictionaries, contents and index."""
        archive, records = self._archive, self._archive.records()
        try:
            for record in records.others:
                archive.reader.body(record)
            for (record_type, _), copies in records.shared.items():
                is_model = record_type == RecordType.MODEL
                read = archive.shared.read_model if is_model else archive.shared.read_dictionary
                for place in copies:
                    read(place)
        except LOST as error:
            return [str(error)]
        if not archive.is_folder or archive.version == 1 or records.damage.zeros_after_end:
            return []
        return [] if archive.index_agrees() and self._modes_agree() else [WRONG_INDEX]

    def _modes_agree(self) -> bool:
        """Whether the index calls just those files exact that are."""
        entries, modes = self._archive.entries, self.tally.modes
        intact = modes.keys() - self.lost.keys()
        return all((entries[n].mode in EXACT_MODES) == (modes[n] in EXACT_MODES) for n in intact)

    def _error(self, faults: list[str], restored: bool) -> TsvqError:
        archive, errors, total = self._archive, list(self.lost.values()), len(self.names)
        if not faults and all(isinstance(each, ModelError | NewerFormatError) for each in errors):
            return errors[0]
        cause = (faults or errors)[0]
        if not archive.is_folder:
            intact = "; the file was restored" if restored else "; the file is intact"
            return FormatError(f"{cause}{'' if errors or not total else intact}")
        has_list = archive.records().contents or archive.has_index
        return DamageError(
            f"{cause}; {total - len(self.lost)} of {total} files"
            f" {'were restored' if restored else 'are intact'}"
            f"{'' if has_list else ', and the list of contents is lost'}",
            tuple(sorted(self.lost)),
        )


def _opened(data: DataRecord) -> _Unpacked:
    try:
        return _Unpacked(data, open_record(data))
    except LOST as error:
        return _Unpacked(data, error=error.with_traceback(None))
