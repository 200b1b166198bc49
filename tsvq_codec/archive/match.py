"""Tells whether the files that lie on disk are those that an archive holds, and as faithfully."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.files import Assembler, heads, with_hashes
from tsvq_codec.archive.read.frames import open_record
from tsvq_codec.archive.write.files import restored_size_and_hash
from tsvq_codec.archive.write.plan import (
    CodingPolicy,
    choose_policy,
    is_deflated,
    source_hash,
    target_of,
)
from tsvq_codec.container.entries import EXACT_MODES, Entry, Target
from tsvq_codec.container.pieces import SHORT_HASH_BYTES
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.formats.dicom.references import references_of
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.identify import (
    FileInfo,
    array_in,
    envelope,
    fidelity_of,
    identifiers_in,
    predecessors_in,
    read_frames,
)
from tsvq_codec.formats.image import Fidelity, Image, Unmodelled
from tsvq_codec.hashing import chunks, hash_of
from tsvq_codec.messages import Message, Notice, NoticeKind
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.source import Source

_NOT_RECORDED = "a lossy copy whose target was not recorded"
_MOST_COMPARED_BYTES = 1 << 28  # of an image whose pixels are held in memory, to compare them


class _Relation(Enum):
    """What an archived file is to a present one."""

    SAME = "it restores these bytes"
    SAME_CONTENT = "it restores the content of this PNG or gzipped file"
    ALTERED = "it is a lossy or transcoded copy of this very file"
    OTHER = "it is another file"


@dataclass
class PresentFiles:
    """The present files, sorted by what an archive has under their names.

    Attributes
    ----------
    held : list of FileInfo
        It has what the present options would make of them, or better.
    as_content : set of str
        The names of those of them that come back with the same content in other bytes.
    coarser : dict
        For each name of `coarser_files`, what it has instead, in words.
    coarser_files : list of FileInfo
        It has a lossy or transcoded copy of them, which is not known to be as good as is asked now.
    new : list of FileInfo
        It has nothing.
    grown : list of FileInfo
        It has just their start, since they were still being written when it was made.
    different : list of FileInfo
        It has something else.
    """

    held: list[FileInfo] = field(default_factory=list)
    as_content: set[str] = field(default_factory=set)
    coarser: dict[str, str] = field(default_factory=dict)
    coarser_files: list[FileInfo] = field(default_factory=list)
    new: list[FileInfo] = field(default_factory=list)
    grown: list[FileInfo] = field(default_factory=list)
    different: list[FileInfo] = field(default_factory=list)

    @property
    def lacking(self) -> list[FileInfo]:
        return [*self.new, *self.grown, *self.different]


def compare(
    archive: Archive, files: Sequence[FileInfo], options: EncodeOptions, referenced: Set[bytes]
) -> PresentFiles:
    """`referenced` holds the UIDs that objects outside the archive point to."""
    found = filter(None, (archive.entries.get(file.source.name) for file in files))
    entries = {entry.name: entry for entry in with_hashes(archive, found)}
    is_any_lossy = any(entry.mode not in EXACT_MODES for entry in entries.values())
    if is_any_lossy and options.remove and options.changes_uids:
        referenced = {*referenced, *references_within(archive)}
    if options.max_error:
        entries |= _with_measured_bounds(archive, entries.values())
    return _sorted_by(entries, files, options, referenced)


def holds_all(
    entries: Mapping[str, Entry],
    files: Sequence[FileInfo],
    options: EncodeOptions,
    referenced: Set[bytes],
) -> bool:
    """Whether an archive's entries alone show that `compare` would call all these files held."""
    return len(_sorted_by(entries, files, options, referenced).held) == len(files)


def _sorted_by(
    entries: Mapping[str, Entry],
    files: Sequence[FileInfo],
    options: EncodeOptions,
    referenced: Set[bytes],
) -> PresentFiles:
    result = PresentFiles()
    for file in files:
        name = file.source.name
        if name not in entries:
            result.new.append(file)
            continue
        entry = entries[name]
        relation = _relation(entry, file)
        if relation is _Relation.OTHER:
            (result.grown if _has_grown(entry, file.source) else result.different).append(file)
        elif relation is _Relation.ALTERED and (
            instead := _why_coarser(entry, file, options, referenced)
        ):
            result.coarser[name] = instead
            result.coarser_files.append(file)
        else:
            result.held.append(file)
            if relation is _Relation.SAME_CONTENT:
                result.as_content.add(name)
    return result


def _relation(entry: Entry, file: FileInfo) -> _Relation:
    sha256 = source_hash(file.source)
    is_its_copy = entry.source_hash == sha256[:SHORT_HASH_BYTES]
    if entry.sha256 == sha256:
        # How a coded PNG or gzipped file is deflated may differ in another decoder.
        is_coded = entry.mode != "stored" and is_deflated(file)
        return _Relation.SAME_CONTENT if is_coded else _Relation.SAME
    may_have_content = file.image and entry.mode in EXACT_MODES and is_deflated(file)
    if may_have_content and (is_its_copy or entry.sha256 == _hash_if_restored(file)):
        return _Relation.SAME_CONTENT
    return _Relation.ALTERED if is_its_copy else _Relation.OTHER


def _has_grown(entry: Entry, source: Source) -> bool:
    return source.size > entry.size and hash_of(chunks(source.read, entry.size)) == entry.sha256


def _hash_if_restored(file: FileInfo) -> bytes:
    """The hash that the file would have after an exact round trip."""
    image = file.image
    assert image
    try:
        frames = read_frames(image, 0, image.shape[0])
        return restored_size_and_hash(image, envelope(image), frames)[1]
    except Unmodelled:
        return source_hash(file.source)


def _why_coarser(
    entry: Entry, file: FileInfo, options: EncodeOptions, referenced: Set[bytes]
) -> str | None:
    """What the altered copy is, unless it is at least as good as these options would make it."""
    policy, notice = choose_policy(file, options, referenced)
    if entry.mode in EXACT_MODES:
        return None if policy <= CodingPolicy.TRANSCODE else "a transcoded copy"
    asked = target_of(options)
    if policy != CodingPolicy.APPROXIMATE or not (asked and file.image):
        if asked and notice:
            return Message("a lossy copy, and it must now stay exact: ", notice.reason)
        return "a lossy copy"
    if options.keep_uids and entry.identifiers.instance != file.identifiers.instance:
        return "a lossy copy with another UID"
    if entry.target is None or entry.target.kind == "unknown":
        return _NOT_RECORDED
    if _is_as_fine(entry.target, asked, file.image):
        return None
    return f"a lossy copy made {_in_words(entry.target)}, which may have more loss than this allows"


def _is_as_fine(had: Target, asked: Target, image: Image) -> bool:
    if had.kind == asked.kind == "max_error":
        return had.value <= asked.value
    if had.kind == asked.kind == "psnr":
        return had.value >= asked.value
    # A size says nothing of the loss, unless the coder is the same or makes better use of it.
    if had.model != asked.model or had.raw_paths > asked.raw_paths:
        return False
    if {had.kind, asked.kind} <= {"rate", "ratio"}:
        raw_bits = 8 * image.shape[1] * image.sample_bytes
        had_rate, asked_rate = (
            each.value if each.kind == "rate" else raw_bits / each.value for each in (had, asked)
        )
        return had_rate >= asked_rate
    return had.kind == asked.kind


def _in_words(target: Target) -> str:
    model = f" with the model {target.model}" if target.model else ""
    if target.kind == "model":
        return model.strip()
    return f"for {target.kind.replace('_', ' ')} {target.value:g}{model}"


def _with_measured_bounds(archive: Archive, entries: Iterable[Entry]) -> dict[str, Entry]:
    """Bounded files from before targets were recorded, with the errors that their groups state."""
    old = [entry for entry in entries if entry.mode == "bounded" and entry.target is None]
    if not old:
        return {}
    largest: dict[str, int] = defaultdict(int)
    for data in archive.records([entry.name for entry in old]).data:
        header = open_record(data).header
        for piece in data.pieces:
            errors = [error for _, _, error in header.errors[piece.in_group]] if header else []
            for name in piece.names:
                largest[name.path] = max(largest[name.path], *errors, 0)
    return {e.name: e._replace(target=Target("max_error", largest[e.name])) for e in old}


def only_copies(archive: Archive, present: PresentFiles) -> list[str]:
    """The archived files that no present file, under whatever name, stands for.

    A file stands for itself and for any copy that was made of it. Another version of an instance
    must be as faithful and of the same patient and study, or else have the same pixels.
    """
    same_names = [*present.held, *present.coarser_files, *present.grown]
    left = archive.entries.keys() - {file.source.name for file in same_names}
    lacking = [file for file in present.lacking if not file.cut_short]
    files = [*present.held, *present.coarser_files, *lacking]
    by_hash: dict[bytes, list[str]] = defaultdict(list)
    for entry in with_hashes(archive, [archive.entries[name] for name in left]):
        by_hash[entry.sha256].append(entry.name)
        by_hash[entry.source_hash].append(entry.name)
    by_instance: dict[str, list[FileInfo]] = defaultdict(list)
    for file in files:
        if not left:
            break
        sha256 = source_hash(file.source)
        left.difference_update(by_hash.get(sha256, ()), by_hash.get(sha256[:SHORT_HASH_BYTES], ()))
        if left and is_deflated(file) and file.source.name not in present.as_content:
            left.difference_update(by_hash.get(_hash_if_restored(file), ()))
        if file.identifiers.instance:
            by_instance[file.identifiers.instance].append(file)
    if not by_instance:
        return sorted(left)
    assembler = Assembler(archive)
    for name, head in heads(archive, sorted(left)):
        uids = _instances(archive.entries[name], head)
        versions = [file for uid in uids for file in by_instance.get(uid, ())]
        if any(_stands_for(file, assembler, name, head) for file in versions):
            left.remove(name)
    return sorted(left)


def _instances(entry: Entry, head: bytes) -> set[str]:
    """The UID of a file and, if tsvq made it with loss, that of its original."""
    predecessors = () if entry.mode in EXACT_MODES else predecessors_in(head)
    return {entry.identifiers.instance, *predecessors} - {""}


def _stands_for(version: FileInfo, assembler: Assembler, name: str, head: bytes) -> bool:
    first = assembler.file(name).first_piece
    is_plain = first.out_of == 1 and not (first.rebuilt or first.jpeg)
    needed = fidelity_of(Source.of_bytes(head) if is_plain else assembler.source(name))
    offered = fidelity_of(version.source) or Fidelity.NO_PIXELS
    is_as_faithful = offered.stands_for(Fidelity.FULL if needed is None else needed)
    if is_as_faithful and _is_same_study(version.identifiers, identifiers_in(head)):
        return True
    image, entry = version.image or version.readable, assembler.archive.entries[name]
    if not image or max(image.shape[0] * image.frame_bytes, entry.size) > _MOST_COMPARED_BYTES:
        return False
    if assembler.file(name).frame_count > image.shape[0]:
        return False
    try:
        present = array_in(version.source.read(0, version.source.size))
        archived = array_in(b"".join(assembler.parts(name)))
    except InputError:
        return False
    return np.array_equal(present, archived, equal_nan=True)


def _is_same_study(one: Identifiers, other: Identifiers) -> bool:
    issuers_differ = one.issuer and other.issuer and one.issuer != other.issuer
    is_same_patient = one.patient == other.patient and not issuers_differ
    return bool(is_same_patient and one.study and one.study == other.study)


def is_restored(archive: Archive, name: str, file: FileInfo) -> bool:
    """Whether `file` is what the archive restores as `name`, or for a deflated one its content."""
    entry = archive.find(name)
    relation = _relation(with_hashes(archive, [entry])[0], file) if entry else None
    return relation in (_Relation.SAME, _Relation.SAME_CONTENT)


def loss_by_restoring(archive: Archive, name: str, file: FileInfo, any_image: bool) -> str | None:
    """What `file` is, if the archived `name` must not replace it because that is its original.

    With `any_image`, which is for a place that the user did not name, no other image may be
    replaced either.
    """
    entry = archive.find(name)
    if entry is None or not (file.image or file.identifiers.instance):
        return None
    if entry.mode == "stored" and not (any_image or entry.source_hash):
        return None
    try:
        assembler = Assembler(archive)
        first = assembler.file(name).pieces()[0][0].piece
        relation = _relation(with_hashes(archive, [entry])[0], file)
        if relation in (_Relation.SAME, _Relation.SAME_CONTENT):
            return None
        is_version = file.identifiers.instance in _instances(entry, assembler.head(name))
    except FormatError:
        return None  # It is lost, and so will replace nothing.
    is_exact = entry.mode in EXACT_MODES
    is_better = not (is_exact or (file.image and file.image.already_lossy))
    # Version 1 does not record the hash of an original, but only its size.
    may_be_original = not entry.source_hash and file.source.size == first.source_bytes != entry.size
    if (
        relation is _Relation.ALTERED
        or (is_version and is_better)
        or (may_be_original and (is_version or not is_exact))
    ):
        return "is the original, and the archive has only an altered copy of it"
    if any_image and not is_version:
        return "is another image, which the archive does not hold"
    return None


def references_within(archive: Archive) -> set[bytes]:
    """The UIDs that its files point to, apart from a lossy copy's pointer to its own original."""
    found: set[bytes] = set()
    for name, head in heads(archive):
        if references := references_of(Source.of_bytes(head))[1]:
            originals = _instances(archive.entries[name], head)
            found |= references - {uid.encode() for uid in originals}
    return found


def late_notices(
    archive: Archive, files: Sequence[FileInfo], drop: Set[str] = frozenset()
) -> list[Notice]:
    """What a user must know of files that join an archive, from which those in `drop` go."""
    files = [file for file in files if any(file.identifiers)]
    if not files:
        return []
    kept = [entry for entry in archive.entries.values() if entry.name not in drop]
    by_instance = {entry.identifiers.instance: entry for entry in kept}
    lossy = [entry.name for entry in kept if entry.mode not in EXACT_MODES]
    replaced = {
        uid: archive.entries[name]
        for name, head in heads(archive, lossy)
        for uid in predecessors_in(head) - by_instance.keys()
    }
    from shlex import quote

    notices, replaced_uids = [], {uid.encode() for uid in replaced}
    for file in files:
        name, new = file.source.name, file.identifiers
        if replaced and (count := len(references_of(file.source)[1] & replaced_uids)):
            text = f"it refers to {count} archived images by UIDs that lossy coding has replaced"
            notices.append(Notice(NoticeKind.WARNING, text, name))
        entry = by_instance.get(new.instance) or replaced.get(new.instance)
        if new.instance and entry and entry.identifiers.patient != new.patient:
            text = (
                f"{entry.name} has the same SOPInstanceUID and another patient, and stays; to erase"
                f" it, run: tsvq remove ARCHIVE --only {quote(entry.name)}"
            )
            notices.append(Notice(NoticeKind.WARNING, text, name))
    return notices
