"""Writes the records of a file or a folder archive."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from operator import call
from typing import BinaryIO

from tsvq_codec.archive.container import FOLDER, Holds, file_header, frame
from tsvq_codec.archive.group_packing import Packed, SeriesPacker, name_of
from tsvq_codec.archive.pieces import Contents, Piece, digest_of, pack, write_body, write_table
from tsvq_codec.archive.portions import NO_LOSS_NEEDED, Portion, labelled_envelope, why_stored
from tsvq_codec.archive.spool import Spool
from tsvq_codec.archive.treatment import EncodeOptions, Treatment, decide, needs_dicom_decoder
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.errors import LimitError
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.series import Series, form_series
from tsvq_codec.limits import MAX_FRAMES, MAX_PIECES
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.models.model import Model
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import Progress, Workers, local_workers, thread_count, threads_within
from tsvq_codec.wire import Bytes

_STORED_BYTES = 1 << 23  # a record's worth of stored files
_SPARE_MODEL = 20  # an archive this many times its model's size holds a second copy, against damage

Job = Callable[[], Packed]


class Packer:
    """Makes records in worker threads, and writes them in an order that threads do not affect.

    Attributes
    ----------
    notices : list of (Source, str)
    needs_model : bool
        Whether any record needs the custom model.
    """

    def __init__(self, file: BinaryIO, kind: int, options: EncodeOptions, embed: bool) -> None:
        self._file, self._kind, self._options, self._embed = file, kind, options, embed
        self._threads = thread_count(options.threads)
        self._records = 0
        self._left_over: list[Source] = []
        self._portions: list[Portion] = []  # of a file of several groups that is being written
        self._before_portions = (0, 0, False, 0)
        self.notices: list[tuple[Source, str]] = []
        self.needs_model = False

    def write(
        self,
        infos: Sequence[FileInfo],
        folders: Sequence[Source],
        referenced: Set[bytes],
        progress: Progress,
    ) -> None:
        self._file.write(file_header(self._kind))
        contents = b""
        if self._kind == FOLDER:
            files = [found.source.name for found in infos]
            contents = Contents([name_of(folder) for folder in folders], files).write()
            self._record(b"", contents, holds=Holds.CONTENTS)
        series = self._sort(infos, referenced)
        groups = sum(len(one.groups) for one, _ in series)
        stored = sum(source.size for source in self._left_over) // _STORED_BYTES + 1
        with local_workers(self._threads, groups + stored - 1) as workers:
            for done, packed in enumerate(workers.map(call, self._jobs(series, groups, workers))):
                self._take(packed)
                progress((done + 1) / (groups + stored))
            for done, packed in enumerate(workers.map(call, self._stored_jobs())):
                self._record(packed.body, packed.table, last=self._ends_file(packed))
                progress(min(1.0, (groups + done + 1) / (groups + stored)))
        if self._kind == FOLDER:
            model = self._options.model
            if model and self.needs_model and self._file.tell() > _SPARE_MODEL * len(model.data):
                self._embed_model(model)
            self._record(b"", contents, holds=Holds.CONTENTS, last=True)

    def _embed_model(self, model: Model) -> None:
        self._record(pack(model.data), bytes.fromhex(model.id), holds=Holds.MODEL)

    def _sort(
        self, infos: Iterable[FileInfo], referenced: Set[bytes]
    ) -> list[tuple[Series, Settings]]:
        images: dict[Treatment, list[Image]] = {Treatment.TARGET: [], Treatment.EXACT: []}
        for found in infos:
            treatment, notice = decide(found, self._options, referenced)
            if notice:
                self.notices.append((found.source, notice))
            if found.image and treatment in images:
                images[treatment].append(found.image)
            else:
                self._left_over.append(found.source)
        settings = {Treatment.TARGET: self._options.settings, Treatment.EXACT: Settings()}
        return [(one, settings[key]) for key in images for one in form_series(images[key])]

    def _jobs(
        self, series: list[tuple[Series, Settings]], groups: int, workers: Workers
    ) -> Iterator[Job]:
        done = 0
        for one, settings in series:
            if len(one.groups) == 1:
                threads = threads_within(done, groups, self._threads)
                yield partial(self._pack_whole, one, settings, threads)
            else:
                rejected, packer = self._prepare(one, settings, workers)
                yield partial(lambda packed: packed, rejected)
                for index in range(len(packer.groups) if packer else 0):
                    assert packer
                    threads = threads_within(done + index, groups, self._threads)
                    yield partial(packer.pack, index, threads)
            done += len(one.groups)

    def _prepare(
        self, series: Series, settings: Settings, workers: Workers
    ) -> tuple[Packed, SeriesPacker | None]:
        """The files that no decoder can read, and a packer for the rest."""
        spool, rejected = Spool(series, workers), Packed()
        for source, cause in spool.rejected:
            rejected.leave(source, cause)
        if not spool.series.images:
            return rejected, None
        return rejected, SeriesPacker(spool, settings, self._options, self._kind, workers)

    def _pack_whole(self, series: Series, settings: Settings, threads: int) -> Packed:
        with local_workers(threads, sum(map(needs_dicom_decoder, series.images))) as workers:
            rejected, packer = self._prepare(series, settings, workers)
        packed = packer.pack(0, threads) if packer else Packed()
        packed.notices += rejected.notices
        packed.left_over += rejected.left_over
        return packed

    def _take(self, packed: Packed) -> None:
        if packed.portion and not self._portions:
            state = (self._file.tell(), self._records, self.needs_model, len(self.notices))
            self._before_portions = state
        self.notices += packed.notices
        self._left_over += packed.left_over
        if not packed.table:
            return
        model = self._options.model
        uses_model = model and packed.model_id == model.id and not builtin_model(model.id)
        if model and uses_model and not self.needs_model:
            self.needs_model = True
            if self._embed:
                self._embed_model(model)
        self._record(packed.body, packed.table, packed.chunked, last=self._ends_file(packed))
        if packed.portion:
            image, groups, portion = packed.portion
            self._portions.append(portion)
            if len(self._portions) == groups:
                self._take(self._head(image))

    def _head(self, image: Image) -> Packed:
        """The first piece of a file of several groups. Its label depends on them all."""
        portions, self._portions, packed, source = self._portions, [], Packed(), image.source
        if reason := why_stored(image, portions, self._options):
            position, self._records, self.needs_model, notices = self._before_portions
            self._file.truncate(self._file.seek(position))
            del self.notices[notices:]
            packed.leave(source, reason)
            return packed
        if not (self._options.lossless or any(portion.max_error for portion in portions)):
            noticed = any(file is source for file, _ in self.notices)
            self.notices += [] if noticed else [(source, NO_LOSS_NEEDED)]
        head, _ = labelled_envelope(image, portions, self._options)
        piece = Piece(name_of(source), source.size, digest_of(head), 0, len(portions) + 1)
        return self._plain([(piece, head)], final=True)

    def _stored_jobs(self) -> Iterator[Job]:
        """Small files share a record; a large one takes several."""
        batch: list[Source] = []
        room = _STORED_BYTES
        for source in self._left_over:
            out_of = -(-source.size // _STORED_BYTES)
            if out_of > MAX_FRAMES:
                raise LimitError(f"a file may have at most {MAX_FRAMES * _STORED_BYTES} bytes")
            if out_of > 1:
                yield from (partial(self._store, [source], n, out_of) for n in range(out_of))
                continue
            if source.size > room or len(batch) == MAX_PIECES:
                yield partial(self._store, batch, 0, 1)
                batch, room = [], _STORED_BYTES
            batch.append(source)
            room -= source.size
        if batch:
            yield partial(self._store, batch, 0, 1)

    def _store(self, sources: list[Source], number: int, out_of: int) -> Packed:
        heads = [source.read(number * _STORED_BYTES, _STORED_BYTES) for source in sources]
        pieces = [
            (Piece(name_of(source), source.size, digest_of(head), number, out_of), head)
            for source, head in zip(sources, heads, strict=True)
        ]
        return self._plain(pieces, final=number == out_of - 1)

    def _plain(self, pieces: list[tuple[Piece, bytes]], final: bool) -> Packed:
        table = write_table([piece for piece, _ in pieces], named=self._kind == FOLDER)
        return Packed(table, write_body(b"", b"", ((head, b"") for _, head in pieces)), final=final)

    def _ends_file(self, packed: Packed) -> bool:
        return self._kind != FOLDER and packed.final

    def _record(
        self,
        body: Bytes,
        table: Bytes,
        chunked: bool = False,
        holds: Holds = Holds.DATA,
        last: bool = False,
    ) -> None:
        self._file.writelines(
            frame(
                self._kind,
                self._records,
                body,
                holds=holds,
                table=table,
                chunked=chunked,
                last=last,
            )
        )
        self._records += 1
