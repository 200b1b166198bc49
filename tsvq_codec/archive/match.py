"""Tells whether a file that lies on disk is one that an archive holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import filterfalse

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.catalogue import DataRecord
from tsvq_codec.archive.read.records import envelopes_of, open_record
from tsvq_codec.archive.read.scanning import with_hashes
from tsvq_codec.archive.write.file_pieces import restored_size_and_hash
from tsvq_codec.archive.write.sharing import source_hash
from tsvq_codec.container.index import EXACT_MODES, Entry
from tsvq_codec.container.pieces import SHORT_HASH_BYTES, Envelope
from tsvq_codec.errors import FormatError
from tsvq_codec.formats.identify import (
    FileInfo,
    envelope,
    fidelity_of,
    predecessors_in,
    read_frames,
)
from tsvq_codec.formats.image import Fidelity, Unmodelled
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
    if instance and instance in _Heads(archive).instances(entry):
        return Relation.SAME_INSTANCE
    return Relation.OTHER


def unmatched(archive: Archive, names: Iterable[str], files: Sequence[FileInfo]) -> list[str]:
    """Those of these archived files that none of `files` can stand for, under whatever name.

    Another version of an instance stands for it only if it has pixels that are as good.
    """
    by_instance: dict[str, list[FileInfo]] = defaultdict(list)
    for file in files:
        if file.identifiers.instance:
            by_instance[file.identifiers.instance].append(file)
    heads = _Heads(archive)

    def has_version(entry: Entry) -> bool:
        versions = [file for uid in heads.instances(entry) for file in by_instance.get(uid, ())]
        if not versions:
            return False
        needed = fidelity_of(Source.of_bytes(heads.of(entry)))
        best = max(fidelity_of(file.source) or Fidelity.NO_PIXELS for file in versions)
        return best >= (Fidelity.FULL if needed is None else needed)

    in_order = sorted((archive.entries[name] for name in names), key=lambda entry: entry.start)
    by_hash: dict[bytes, list[Entry]] = defaultdict(list)
    left = set()
    for entry in with_hashes(archive, filterfalse(has_version, in_order)):
        by_hash[entry.sha256].append(entry)
        by_hash[entry.source_hash].append(entry)
        left.add(entry.name)
    for file in files:
        if not left:
            break
        sha256 = source_hash(file.source)
        found = by_hash.get(sha256) or by_hash.get(sha256[:SHORT_HASH_BYTES])
        if not found and _is_deflated(file):
            found = by_hash.get(_hash_if_restored(file))
        left.difference_update(entry.name for entry in found or ())
    return sorted(left)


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


class _Heads:
    """The headers of archived files. Those of one record are unpacked together."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._record: DataRecord | None = None
        self._envelopes: list[Envelope] = []

    def of(self, entry: Entry) -> bytes:
        file = self._archive.catalogue.files.get(entry.name)
        if file is None or 0 not in file.places:
            raise FormatError("damaged: a record is missing")
        record, index = file.places[0][0]
        if record is not self._record:
            self._record, self._envelopes = record, envelopes_of(self._archive, open_record(record))
        return bytes(self._envelopes[index].head)

    def instances(self, entry: Entry) -> set[str]:
        """The UID of a file and, if tsvq made it with loss, that of its original."""
        predecessors = () if entry.mode in EXACT_MODES else predecessors_in(self.of(entry))
        return {entry.identifiers.instance, *predecessors}
