"""Writes an archive again with today's codecs. Every file comes back as it did before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import BinaryIO, cast

import numpy as np

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.array_records import ArrayWriter, Axes, array_groups
from tsvq_codec.archive.check import check
from tsvq_codec.archive.read.files import with_hashes
from tsvq_codec.archive.read.records import LOST
from tsvq_codec.archive.read.restoration import Restoration
from tsvq_codec.archive.read.tally import tally_array
from tsvq_codec.archive.report import Report
from tsvq_codec.archive.update import Copier
from tsvq_codec.archive.write.packer import Packed, Packer
from tsvq_codec.archive.write.plan import InputFile
from tsvq_codec.codecs.goals import group_lengths
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.container.entries import EXACT_MODES
from tsvq_codec.container.names import Contents
from tsvq_codec.errors import FormatError, NewerFormatError
from tsvq_codec.formats.identify import identify
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.temporary import ScratchFile
from tsvq_codec.threads import Progress, no_progress
from tsvq_codec.vectors.background import Pixels

_MOST_BYTES_IN_MEMORY = 1 << 26  # of the restored files, which are put aside to be coded again
_RESTORING_SHARE = 0.4  # of the time


@dataclass(frozen=True)
class _PutAside:
    """One file's part of a scratch file, which can be sliced like bytes."""

    scratch: ScratchFile
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, span: slice) -> bytes:
        return self.scratch.read(self.start + span.start, span.stop - span.start)


def repack(
    file: BinaryIO,
    base: Archive,
    options: EncodeOptions,
    *,
    threads: int,
    progress: Progress = no_progress,
) -> Packed | None:
    """Code the stored and lossless files again, with the options' effort and group.

    Lossy groups are copied. If there is nothing else, nothing is written, and the result is None.
    """
    options = EncodeOptions(effort=options.effort, group=options.group)
    if base.is_array:
        return _repack_array(file, base, options, threads)
    base.require_intact()
    names = _names_in_exact_records(base)
    if not names:
        return None
    inputs = _restored(base, names, threads, lambda done: progress(_RESTORING_SHARE * done))
    contents = Contents(base.folders, sorted(base.entries))
    copier = Copier(base, names, options, threads, erases=False) if base.is_folder else None
    return Packer(inputs, options, threads).write(
        file, contents, copier, progress=lambda done: progress(done + _RESTORING_SHARE * (1 - done))
    )


def check_repacked(new: Archive, base: Archive, packed: Packed, *, threads: int) -> Report:
    """Raises an error unless `new` is intact, and restores all that `base` does."""
    report = check(new, threads=threads, decode=packed.coded, proofs=packed.proofs)
    if base.is_array:
        pairs = zip_longest(_slices(base, threads), _slices(new, threads))
        is_same = all(np.array_equal(*pair) for pair in pairs)
    else:
        is_same = _has_same_files(new, base, threads)
    if not is_same:
        raise FormatError("it does not restore the same files")
    return report


def _has_same_files(new: Archive, base: Archive, threads: int) -> bool:
    if set(new.folders) != set(base.folders) or new.entries.keys() != base.entries.keys():
        return False
    now = {entry.name: entry for entry in with_hashes(new, new.entries.values(), threads)}
    # An old hash may be lacking, or be that of another zlib's deflating. Then the file is restored.
    unknown = [
        e._replace(sha256=b"") for e in base.entries.values() if e.sha256 != now[e.name].sha256
    ]
    before = base.entries | {entry.name: entry for entry in with_hashes(base, unknown, threads)}
    return all(
        (entry.as_name, entry.sha256) == (now[name].as_name, now[name].sha256)
        for name, entry in before.items()
    )


def _names_in_exact_records(base: Archive) -> set[str]:
    names = set(base.entries)
    for data in base.records().data:
        own = [name.path for piece in data.pieces for name in piece.names]
        if any(base.entries[name].mode not in EXACT_MODES for name in own):
            names.difference_update(own)
    return names


def _restored(base: Archive, names: set[str], threads: int, progress: Progress) -> list[InputFile]:
    in_memory = sum(base.entries[name].size for name in names) <= _MOST_BYTES_IN_MEMORY
    restoration, scratch = Restoration(base, threads, names, whole=True), ScratchFile(in_memory)
    inputs, end = [], 0
    for own_names, parts in restoration.files(progress):
        start, path = end, own_names[0].path
        try:
            for part in parts:
                scratch.write(end, part)
                end += len(part)
        except LOST:
            continue
        content = cast(bytes, _PutAside(scratch, start, end - start))
        info = identify(replace(Source.of_bytes(content), name=path))
        archived_as = base.records().files[path].first_piece
        inputs.append(InputFile(info, tuple(own_names), archived_as=archived_as))
    restoration.raise_if_damaged()
    return sorted(inputs, key=lambda file: file.source.name)


def _repack_array(
    file: BinaryIO, base: Archive, options: EncodeOptions, threads: int
) -> Packed | None:
    tally = tally_array(base, 0)
    if tally.modes[""] not in EXACT_MODES:
        return None
    if not all(record.is_known for record in base.reader.records()):
        raise NewerFormatError("changing this archive needs a newer tsvq")
    writer, slices = (
        ArrayWriter(file, Axes.of_kind(base.reader.header.kind)),
        _slices(base, threads),
    )
    assert tally.first_group
    for length in group_lengths((tally.slices, *tally.first_group.shape[1:]), options.group):
        pixels = np.stack(list(islice(slices, length)))
        writer.write(encode_group(pixels, None, options, Goal(), threads).data, length)
    writer.close()
    return Packed([], False, {""}, {})


def _slices(array: Archive, threads: int) -> Iterator[Pixels]:
    for _, body in array_groups(array.reader):
        yield from decode_group(body, array.find_model, threads)
