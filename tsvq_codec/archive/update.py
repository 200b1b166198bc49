"""Carries an archive's records into a new one, to add files or to erase some.

A body is copied as it is, unless it holds something of an erased file.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.read.catalogue import DataRecord
from tsvq_codec.archive.read.records import OpenedRecord, decode_record, envelopes_of, open_record
from tsvq_codec.archive.read.scanning import with_hashes
from tsvq_codec.archive.write.builder import ArchiveBuilder, NewRecord
from tsvq_codec.archive.write.sharing import InputFile, dictionary_from, source_hash
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.container.index import EXACT_MODES
from tsvq_codec.container.names import Contents, Name
from tsvq_codec.container.packed import Dictionary, dictionary_of, pack, pack_files
from tsvq_codec.container.pieces import Body, Envelope, Piece, join_envelopes
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.limits import MAX_NAMES
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.threads import thread_count
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Reader, Writer


class Copier:
    """Copies all of the folder archive `base` but the files and folders in `drop`."""

    def __init__(self, base: Archive, drop: Set[str], options: EncodeOptions) -> None:
        if not base.is_folder:
            raise InputError("it is not the archive of a folder")
        self._base, self._drop, self._options = base, drop, options
        self._threads = thread_count(options.threads)
        base.catalogue.refuse_unknown_records()
        if faults := base.catalogue.damage.faults or base.faults:
            raise FormatError(faults[0])
        kept = (entry for entry in base.entries.values() if entry.name not in drop)
        self._entries = {entry.name: entry for entry in with_hashes(base, kept, self._threads)}
        if base.entries.keys() != base.catalogue.files.keys():
            raise FormatError("damaged: the index does not match the records")
        if not all(entry.sha256 for entry in self._entries.values()):
            raise FormatError("damaged: a file cannot be restored")
        dropped = (base.entries[name] for name in drop if name in base.entries)
        self._dropped_series = {entry.identifiers.series for entry in dropped}
        self._added_names: dict[str, list[Name]] = defaultdict(list)  # by the file's first name
        self._dictionaries: dict[bytes, Dictionary | None] = {}  # what takes each one's place

    def contents_with(self, added: Contents) -> Contents:
        if taken := self._entries.keys() & set(added.files):
            raise InputError(f"the archive already holds {min(taken)}")
        kept = (folder for folder in self._base.folders if folder.path not in self._drop)
        folders = {folder.path: folder for folder in (*kept, *added.folders)}
        files = sorted([*self._entries, *added.files])
        if clash := folders.keys() & set(files):
            raise InputError(f"{min(clash)} would be both a file and a folder in the archive")
        return Contents([folders[path] for path in sorted(folders)], files)

    def adopt_duplicates(self, inputs: Sequence[InputFile]) -> list[InputFile]:
        """Give a content that is already here its new names. Returns the other inputs."""
        exact = [entry for entry in self._entries.values() if entry.mode in EXACT_MODES]
        alike = {(entry.size, entry.identifiers.instance) for entry in exact}
        by_hash = {entry.sha256: entry for entry in exact}
        others = []
        for file in inputs:
            may_match = (file.source.size, file.info.identifiers.instance) in alike
            entry = by_hash.get(source_hash(file.source)) if may_match else None
            names = self._base.catalogue.files[entry.name].names if entry else ()
            added = self._added_names[names[0].path] if names else []
            if entry is None or len(names) + len(added) + len(file.names) > MAX_NAMES:
                others.append(file)
                continue
            added += file.names
            for name in file.names:
                self._entries[name.path] = entry._replace(
                    name=name.path, permissions=name.permissions, mtime_ns=name.mtime_ns
                )
        return others

    def copy_into(self, builder: ArchiveBuilder) -> None:
        for data in self._base.catalogue.data:
            kept = {index: self._carried(piece) for index, piece in enumerate(data.pieces)}
            if pieces := {index: piece for index, piece in kept.items() if piece.names}:
                builder.write(self._record(data, pieces))
        for entry in self._entries.values():
            builder.add_entry(entry)

    def _carried(self, piece: Piece) -> Piece:
        """The piece under the names that it now has, and with the facts that version 1 lacks."""
        names = [name for name in piece.names if name.path not in self._drop]
        piece = piece._replace(names=(*names, *self._added_names.get(piece.names[0].path, ())))
        if piece.names and piece.number == 0:
            entry = self._entries[piece.names[0].path]
            if entry.size != piece.source_bytes:
                piece = piece._replace(restored_bytes=entry.size)
            if piece.out_of > 1 or piece.deflated:
                piece = piece._replace(file_hash=entry.sha256)
        return piece

    def _record(self, data: DataRecord, pieces: dict[int, Piece]) -> NewRecord:
        """`pieces` are those that stay, by their places in the record."""
        opened = open_record(data)
        body, kept = opened.body, list(pieces.values())
        dictionary_id = dictionary_of(body.envelopes)
        old = self._base.find_dictionary(dictionary_id) if dictionary_id else None
        dictionary = old
        if self._drop and (old or len(pieces) < len(data.pieces)):
            envelopes = [e for n, e in enumerate(envelopes_of(self._base, opened)) if n in pieces]
            dictionary = self._replacement(old, envelopes[0]) if old else None
            if dictionary is not old or len(pieces) < len(data.pieces):
                packer = pack if opened.header else pack_files
                packed = packer(join_envelopes(envelopes), self._options.effort, dictionary)
                body = body._replace(envelopes=packed)
                dictionary = dictionary if dictionary_of(packed) else None
        if self._holds_erased_pixels(opened, kept):
            kept, body = self._with_own_slices(opened, kept, body)
            return NewRecord(kept, body.write(), dictionary=dictionary)
        model_id = opened.header.model_id if opened.header else None
        is_custom = model_id is not None and not builtin_model(model_id)
        model = self._base.find_model(model_id) if model_id and is_custom else None
        return NewRecord(kept, body.write(), dictionary=dictionary, model=model)

    def _replacement(self, old: Dictionary, first_user: Envelope) -> Dictionary | None:
        """A dictionary is the start of a file, so it may stay only if such a file stays."""
        if old.id not in self._dictionaries:
            stays = first_user.head[: len(old.content)] == old.content
            self._dictionaries[old.id] = old if stays else dictionary_from(first_user.head)
        replacement = self._dictionaries[old.id]
        return old if replacement and replacement.id == old.id else replacement

    def _holds_erased_pixels(self, opened: OpenedRecord, kept: Sequence[Piece]) -> bool:
        """Whether the group may hold an erased file's pixels.

        A slice that no piece claims belongs to a file that another record holds instead.
        """
        if opened.header is None or sum(piece.slices for piece in kept) == opened.header.shape[0]:
            return False
        series = {self._entries[piece.names[0].path].identifiers.series for piece in kept}
        return len(kept) < len(opened.data.pieces) or not series.isdisjoint(self._dropped_series)

    def _with_own_slices(
        self, opened: OpenedRecord, kept: Sequence[Piece], body: Body
    ) -> tuple[list[Piece], Body]:
        """Code the remaining slices again without loss, so that they come back as they did."""
        slices = [n for piece in kept for n in range(piece.in_group.start, piece.in_group.stop)]
        if not slices:
            return list(kept), Body(envelopes=body.envelopes)
        decoded = decode_record(self._base, opened, self._threads)
        assert decoded.values is not None and opened.header
        group = self._code_exactly(decoded.values[slices], opened.header, slices)
        spare = b"" if decoded.spare is None else self._code_exactly(decoded.spare[slices])
        moved = [
            piece._replace(first_slice=slices.index(piece.first_slice) if piece.slices else 0)
            for piece in kept
        ]
        return moved, Body(group, spare, body.envelopes)

    def _code_exactly(
        self,
        pixels: Pixels,
        before: GroupHeader | None = None,
        slices: Iterable[int] = (),
    ) -> bytes:
        """The header keeps the errors of `before`, since the pixels are still approximations."""
        group = encode_group(pixels, None, self._options.exact_settings, Goal(), self._threads)
        if before is None or not before.errors:
            return group.data
        reader, writer = Reader(group.data), Writer()
        errors = tuple(before.errors[index] for index in slices)
        replace(GroupHeader.read(reader), errors=errors, peak=before.peak).write(writer)
        return bytes(writer.data + reader.rest())
