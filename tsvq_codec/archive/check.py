"""Checks a whole .tsvq file, and says what is wrong with it."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.arrays.groups import array_groups
from tsvq_codec.archive.read.catalogue import Catalogue
from tsvq_codec.archive.read.records import open_record
from tsvq_codec.archive.read.unpacker import LOST, Unpacker
from tsvq_codec.archive.report import Report, Tally
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.memory import MOST_THREADS_A_GROUP
from tsvq_codec.container.framing import RecordType
from tsvq_codec.container.index import EXACT_MODES, Entry
from tsvq_codec.container.reader import Damage
from tsvq_codec.errors import DamageError, FormatError, ModelError, NewerFormatError, TsvqError
from tsvq_codec.threads import Progress, local_workers, no_progress, thread_count
from tsvq_codec.wire import Bytes

_WRONG_INDEX = "damaged: the index does not match the records"


def check(
    archive: Archive, *, threads: int | None, decode: bool = True, progress: Progress = no_progress
) -> Report:
    """Raises an error unless every checksum holds and, with `decode`, every file's hash."""
    tally = checked_tally(archive, thread_count(threads), decode, progress)
    return tally.report(archive.is_folder, archive.size)


def checked_tally(
    archive: Archive, threads: int, decode: bool, progress: Progress = no_progress
) -> Tally:
    if archive.is_array:
        return tally_array(archive, threads if decode else 0)
    unpacker = Unpacker(archive, archive.catalogue, threads, deflate=False)
    if decode:
        _take_whole_hashes_from_index(archive)
        for _, parts in unpacker.files(archive.names, progress):
            with suppress(*LOST):
                deque(parts, maxlen=0)
    else:
        _tally_without_decoding(archive, unpacker)
    faults = unpacker.faults or faults_beside_data(archive)
    if not (faults or unpacker.lost or _modes_agree(archive, unpacker.tally)):
        faults.append(_WRONG_INDEX)
    if zeros := archive.catalogue.damage.zeros_after_end:
        faults.append(f"damaged: {zeros_text(zeros)}")
    raise_if_damaged(archive, faults, unpacker.lost, len(archive.names))
    return unpacker.tally


def _take_whole_hashes_from_index(archive: Archive) -> None:
    """A table has only the start of a file's hash, and decoding should check all of it."""
    for entry in archive.indexed or ():
        file = archive.catalogue.files.get(entry.name)
        if file and file.out_of == 1 and file.places:
            [(record, index)] = file.places[0]
            piece = record.pieces[index]
            if not piece.deflated and entry.sha256.startswith(piece.hash):
                record.pieces[index] = piece._replace(hash=entry.sha256)


def _modes_agree(archive: Archive, tally: Tally) -> bool:
    """Whether the index calls just those files exact that are."""
    files = (entry for entry in archive.indexed or () if entry.name in tally.modes)
    return all((e.mode in EXACT_MODES) == (tally.modes[e.name] in EXACT_MODES) for e in files)


def zeros_text(count: int) -> str:
    return f"{count:,} zero bytes follow the end" if count > 1 else "a zero byte follows the end"


def _tally_without_decoding(archive: Archive, unpacker: Unpacker) -> None:
    catalogue, tally = archive.catalogue, unpacker.tally
    intact = set()
    for data in catalogue.data:
        try:
            opened = open_record(data)
        except LOST as error:
            unpacker.faults.append(str(error))
            continue
        intact.add(data)
        tally.add_record(opened)
        for piece in data.pieces:
            for name in piece.names:
                tally.add_piece(name.path, opened.mode_of(piece))
    for path in archive.names:
        file = catalogue.files.get(path)
        chain = file.in_order() if file else None
        if not (chain and all(any(c.record in intact for c in copies) for copies in chain)):
            cause = unpacker.faults[0] if unpacker.faults else "damaged: a record is missing"
            unpacker.lost[path] = FormatError(cause)
        elif file and archive.reader.header.version > 1:
            tally.restored_bytes += file.first_piece.file_bytes
        elif entry := archive.entries.get(path):
            tally.restored_bytes += entry.size


def faults_beside_data(archive: Archive) -> list[str]:
    """The faults of the records that hold no files: models, dictionaries, contents and index."""
    catalogue = archive.catalogue
    try:
        for record in catalogue.others:
            archive.reader.body(record)
        for (record_type, _), copies in catalogue.shared.items():
            for place in copies:
                if record_type == RecordType.MODEL:
                    archive.read_model(place)
                else:
                    archive.read_dictionary(place)
    except LOST as error:
        return [str(error)]
    has_index = archive.is_folder and archive.reader.header.version > 1
    if has_index and not catalogue.damage.zeros_after_end and not _index_agrees(archive):
        return [_WRONG_INDEX]
    return []


def _index_agrees(archive: Archive) -> bool:
    catalogue = archive.catalogue
    if archive.index is None or archive.indexed is None or catalogue.contents is None:
        return False
    return (
        archive.index.shared == catalogue.shared
        and set(archive.folders) == set(catalogue.contents.folders)
        and archive.entries.keys() == catalogue.files.keys()
        and all(_entry_agrees(entry, catalogue) for entry in archive.entries.values())
    )


def _entry_agrees(entry: Entry, catalogue: Catalogue) -> bool:
    file = catalogue.files[entry.name]
    first = file.first_piece
    records = [place.record.record for copies in file.places.values() for place in copies]
    return (
        entry.as_name in file.names
        and entry.size == first.file_bytes
        and entry.sha256.startswith(first.file_hash or first.hash)
        and entry.source_hash == first.source_hash
        and entry.start == min(record.start for record in records)
        and entry.end == max(record.end for record in records)
    )


def tally_array(archive: Archive, threads: int, damage: Damage | None = None) -> Tally:
    """With 0 threads, nothing is decoded."""
    tally = Tally()

    def check_group(group: tuple[GroupHeader, Bytes]) -> GroupHeader:
        if threads:
            decode_group(group[1], archive.find_model)
        return group[0]

    with local_workers(min(threads, MOST_THREADS_A_GROUP), threads) as workers:
        for header in workers.map(check_group, array_groups(archive.reader, damage)):
            tally.add_group(header, math.prod(header.shape[1:]) * header.dtype.itemsize, 0)
            tally.add_piece("", header.mode)
    tally.coded.coded_bytes, tally.restored_bytes = archive.size, tally.coded.pixel_bytes
    return tally


def coded_groups(archive: Archive) -> Iterator[Bytes]:
    """The bytes of each group of values in an archive that is intact."""
    if archive.is_array:
        return (body for _, body in array_groups(archive.reader))
    return filter(None, (open_record(data).body.group for data in archive.catalogue.data))


def raise_if_damaged(
    archive: Archive,
    faults: list[str],
    lost: dict[str, TsvqError],
    total: int,
    restored: bool = False,
) -> None:
    """`total` counts the files that were asked for, of which those not `lost` are intact."""
    errors = list(lost.values())
    if errors and not faults and all(isinstance(e, ModelError | NewerFormatError) for e in errors):
        raise errors[0]
    if not (errors or faults):
        return
    cause = (faults or errors)[0]
    if not archive.is_folder:
        intact = "; the file was restored" if restored else "; the file is intact"
        raise FormatError(f"{cause}{'' if errors or not total else intact}")
    has_list = archive.indexed is not None or archive.catalogue.contents
    raise DamageError(
        f"{cause}; {total - len(lost)} of {total} files"
        f" {'were restored' if restored else 'are intact'}"
        f"{'' if has_list else ', and the list of contents is lost'}",
        tuple(sorted(lost)),
    )
