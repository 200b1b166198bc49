"""Tells whether a file that lies on disk is one that an archive holds."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum

from tsvq_codec.archive.pack.file_pieces import restored_size_and_hash
from tsvq_codec.archive.pack.sharing import blocks_of
from tsvq_codec.archive.unpack.reader import Archive
from tsvq_codec.archive.unpack.records import envelopes_of, open_record
from tsvq_codec.archive.unpack.scanning import with_hashes
from tsvq_codec.container.index import EXACT_MODES, Entry
from tsvq_codec.container.pieces import SHORT_HASH_BYTES, hash_of
from tsvq_codec.formats.identify import FileInfo, envelope, predecessors_in, read_frames
from tsvq_codec.formats.image import Unmodelled
from tsvq_codec.storage.source import Source


class Relation(Enum):
    """What an archived file is to a present one."""

    SAME = "it restores these bytes or, for a PNG or a gzipped file, this content"
    ALTERED = "it is a lossy or transcoded copy of this very file"
    SAME_INSTANCE = "it is another version of this instance, or a lossy copy of one"
    OTHER = "it is another file"


def relation(archive: Archive, name: str, file: FileInfo) -> Relation:
    """How the archived file `name` relates to `file`."""
    entry = archive.entries.get(name)
    if entry is None:
        return Relation.OTHER
    if not entry.sha256:
        # Files that share a group are decoded together, so all are done at once.
        with_hashes(archive, archive.entries.values())
        entry = archive.entries[name]
    sha256 = source_hash(file.source)
    if entry.sha256 == sha256:
        return Relation.SAME
    is_deflated_exactly = entry.mode == "lossless" and _is_deflated(file)
    if entry.source_hash == sha256[:SHORT_HASH_BYTES]:
        return Relation.SAME if is_deflated_exactly else Relation.ALTERED
    if is_deflated_exactly and entry.sha256 == _hash_if_restored(file):
        return Relation.SAME
    instance = file.identifiers.instance
    if instance and instance in _instances(archive, entry):
        return Relation.SAME_INSTANCE
    return Relation.OTHER


def unmatched(archive: Archive, files: Sequence[FileInfo]) -> list[str]:
    """The archived files that are `OTHER` to every one of these, whatever their names."""
    instances = {file.identifiers.instance for file in files} - {""}
    left = [e for e in archive.entries.values() if e.identifiers.instance not in instances]
    by_hash: dict[bytes, list[Entry]] = defaultdict(list)
    for entry in with_hashes(archive, left):
        by_hash[entry.sha256].append(entry)
        by_hash[entry.source_hash].append(entry)
    names = {entry.name for entry in left}
    for file in files:
        if not names:
            break
        sha256 = source_hash(file.source)
        found = by_hash.get(sha256) or by_hash.get(sha256[:SHORT_HASH_BYTES])
        if not found and _is_deflated(file):
            found = by_hash.get(_hash_if_restored(file))
        names.difference_update(entry.name for entry in found or ())
    return sorted(n for n in names if instances.isdisjoint(_instances(archive, archive.entries[n])))


def source_hash(source: Source) -> bytes:
    return hash_of(blocks_of(source))


def _is_deflated(file: FileInfo) -> bool:
    return file.image is not None and (file.image.layout.png or file.image.layout.gzip)


def _hash_if_restored(file: FileInfo) -> bytes:
    """The hash that the file would have after an exact round trip."""
    image = file.image
    assert image
    try:
        frames = read_frames(image, 0, image.shape[0])
        return restored_size_and_hash(image, envelope(image), frames)[1]
    except Unmodelled:
        return source_hash(file.source)


def _instances(archive: Archive, entry: Entry) -> set[str]:
    """The UID of an archived file and, if tsvq made it with loss, that of its original."""
    instances = {entry.identifiers.instance}
    if entry.mode not in EXACT_MODES:
        place = archive.catalogue.files[entry.name].places[0][0]
        head = envelopes_of(archive, open_record(place.record))[place.index_in_record].head
        instances |= predecessors_in(bytes(head))
    return instances
