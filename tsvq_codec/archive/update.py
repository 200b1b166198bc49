"""Carries an archive's records into a new one, to add files or to erase some.

A body is copied as it is, unless it holds something of an erased file.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.files import completed
from tsvq_codec.archive.read.frames import OpenedRecord, decode_record, open_record
from tsvq_codec.archive.read.records import DataRecord
from tsvq_codec.archive.write.plan import InputFile, dictionary_from, source_hash
from tsvq_codec.archive.write.records import ArchiveBuilder, NewRecord
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.container.entries import EXACT_MODES, Target
from tsvq_codec.container.names import Contents, Name
from tsvq_codec.container.packed import (
    Dictionary,
    dictionary_of,
    has_checksum,
    pack,
    pack_files,
    unpack,
)
from tsvq_codec.container.pieces import Body, Envelope, Piece, join_envelopes, read_envelopes
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.limits import MAX_NAMES
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.options import EncodeOptions
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Reader, Writer


class Copier:
    """Copies all of the folder archive `base` but the files and folders in `drop`.

    Unless it `erases` those, the copied records may keep traces of them.
    """

    def __init__(
        self,
        base: Archive,
        drop: Set[str],
        options: EncodeOptions,
        threads: int,
        erases: bool = True,
    ) -> None:
        if not base.is_folder:
            raise InputError("it is not the archive of a folder")
        base.require_intact()
        self._base, self._drop, self._options, self._threads = base, drop, options, threads
        kept = [entry for entry in base.entries.values() if entry.name not in drop]
        self._entries = {e.name: e for e in completed(base, kept, threads, each_header=True)}
        for name, entry in self._entries.items():
            if entry.mode == "lossy" and not entry.target:
                # It would otherwise pass for bounded, once its group is coded again.
                self._entries[name] = entry._replace(target=Target("unknown"))
        if not all(entry.sha256 for entry in self._entries.values()):
            raise FormatError("damaged: a file cannot be restored")
        self._erased = drop if erases else set()
        erased = (base.entries[name] for name in self._erased if name in base.entries)
        self._erased_series = {entry.identifiers.series for entry in erased}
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
            names = self._base.records().files[entry.name].names if entry else ()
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
        for data in self._base.records().data:
            kept = {index: self._carried(piece) for index, piece in enumerate(data.pieces)}
            if pieces := {index: piece for index, piece in kept.items() if piece.names}:
                builder.write(self._record(data, pieces))
        for entry in self._entries.values():
            builder.add_entry(entry)

    def _carried(self, piece: Piece) -> Piece:
        """The piece under the names that it now has, and with the facts that old versions lack."""
        names = [name for name in piece.names if name.path not in self._drop]
        piece = piece._replace(names=(*names, *self._added_names.get(piece.names[0].path, ())))
        if piece.names and piece.number == 0:
            entry = self._entries[piece.names[0].path]
            piece = piece._replace(target=entry.target)
            if entry.size != piece.source_bytes:
                piece = piece._replace(restored_bytes=entry.size)
            if piece.out_of > 1 or piece.deflated:
                piece = piece._replace(file_hash=entry.sha256)
        return piece

    def _record(self, data: DataRecord, pieces: dict[int, Piece]) -> NewRecord:
        """`pieces` are those that stay, by their places in the record."""
        opened, shared = open_record(data), self._base.shared
        body, kept = opened.body, list(pieces.values())
        dictionary_id = dictionary_of(body.envelopes)
        dictionary = old = shared.find_dictionary(dictionary_id) if dictionary_id else None
        loses_pieces = len(pieces) < len(data.pieces)
        if loses_pieces or (old and self._erased):
            envelopes = read_envelopes(body.envelopes, data.pieces, shared.find_dictionary)
            envelopes = [envelopes[index] for index in pieces]
            dictionary = self._replacement(old, envelopes[0]) if old else None
            if dictionary is not old or loses_pieces:
                body = body._replace(envelopes=self._packed(envelopes, body, dictionary))
        if self._holds_erased_pixels(opened, kept):
            return NewRecord.of(*self._with_own_slices(opened, kept, body), dictionary)
        model_id = opened.header.model_id if opened.header else None
        model = shared.find_model(model_id) if model_id and not builtin_model(model_id) else None
        return NewRecord.of(kept, body, dictionary)._replace(model=model, is_copy=True)

    def _packed(
        self, envelopes: Sequence[Envelope], body: Body, dictionary: Dictionary | None
    ) -> bytes:
        """They are unpacked again at once, since verification does not decode a copied record."""
        joined, effort = join_envelopes(envelopes), self._options.effort
        if body.group:
            packed = pack(joined, effort, dictionary, has_checksum(body.envelopes))
        else:
            packed = pack_files(joined, effort, dictionary)
        find_dictionary = {dictionary.id: dictionary}.__getitem__ if dictionary else None
        if unpack(packed, find_dictionary=find_dictionary).rest() != joined:
            raise FormatError("headers that were packed again do not come back")
        return packed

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
        if sum(piece.slices for piece in kept) == opened.size.slices:
            return False
        series = {self._entries[piece.names[0].path].identifiers.series for piece in kept}
        return len(kept) < len(opened.data.pieces) or not series.isdisjoint(self._erased_series)

    def _with_own_slices(
        self, opened: OpenedRecord, kept: Sequence[Piece], body: Body
    ) -> tuple[list[Piece], Body]:
        """Code the remaining slices again without loss, so that they come back as they did."""
        slices = [n for piece in kept for n in range(piece.in_group.start, piece.in_group.stop)]
        if not slices:
            return list(kept), Body(envelopes=body.envelopes)
        decoded = decode_record(self._base.shared, opened, self._threads)
        if decoded.values is None:
            from tsvq_codec.codestreams.lossy_jpeg.encoder import encode_frames

            codestreams = [decoded.codestreams[n] for n in slices]
            group = encode_frames(codestreams, self._options.effort, loop=kept[0].rebuilt).data
        else:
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
