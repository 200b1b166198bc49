"""Works out the index's entries from the records, for an archive that has no intact index."""

from collections.abc import Iterable
from contextlib import suppress

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.catalogue import ArchivedFile
from tsvq_codec.archive.read.records import envelopes_of, open_record
from tsvq_codec.archive.read.unpacker import Unpacker
from tsvq_codec.archive.write.builder import entry_for
from tsvq_codec.container.index import MODES, Entry
from tsvq_codec.container.pieces import size_and_hash
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.identify import identifiers_in


def scan_entries(archive: Archive) -> tuple[dict[str, Entry], list[str]]:
    """The entries of the files that seem intact, and the faults. No pixels are decoded."""
    catalogue = archive.catalogue
    faults = list(catalogue.damage.faults)
    identifiers: dict[ArchivedFile, Identifiers] = {}
    modes: dict[ArchivedFile, str] = {}
    sizes: dict[ArchivedFile, dict[int, int]] = {}  # of each piece
    for data in catalogue.data:
        try:
            opened = open_record(data)
            envelopes = envelopes_of(archive, opened)
        except (FormatError, LimitError) as error:
            faults.append(str(error))
            continue
        for piece, envelope in zip(data.pieces, envelopes, strict=True):
            file = catalogue.files[piece.names[0].path]
            modes[file] = max(modes.get(file, MODES[0]), opened.mode_of(piece), key=MODES.index)
            size = len(envelope.head) + len(envelope.tail)
            size += piece.slices * opened.frame_bytes(piece)
            sizes.setdefault(file, {})[piece.number] = size
            if piece.number == 0:
                identifiers[file] = identifiers_in(bytes(envelope.head))
    entries = {}
    for file, found in identifiers.items():
        first = file.first_piece
        if archive.reader.header.version == 1 and not first.deflated:
            first = first._replace(restored_bytes=sum(sizes[file].values()))
        for name in file.names:
            entries[name.path] = entry_for(first, name, modes[file], found)
    if not faults and set(archive.names) - entries.keys():
        faults.append("damaged: a record is missing")
    return entries, faults


def with_hashes(archive: Archive, entries: Iterable[Entry], threads: int = 1) -> list[Entry]:
    """These entries, of which those that lack their `sha256` are decoded to find it.

    It stays empty for a file that turns out to be damaged.
    """
    completed = {entry.name: entry for entry in entries}
    lacking = [entry.name for entry in completed.values() if not entry.sha256]
    if lacking:
        for names, parts in Unpacker(archive, archive.catalogue, threads).files(lacking):
            with suppress(FormatError, LimitError):
                size, sha256 = size_and_hash(parts)
                for name in names:
                    entry = completed[name.path]._replace(size=size, sha256=sha256)
                    completed[name.path] = archive.entries[name.path] = entry
    return list(completed.values())
