"""Decides what `encode` does about an output that exists, so that no only copy is ever dropped."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import eq

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import checked_tally
from tsvq_codec.archive.match import Relation, relation, unmatched
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.read.records import envelopes_of, open_record
from tsvq_codec.container.framing import MAGIC
from tsvq_codec.container.index import EXACT_MODES
from tsvq_codec.container.packed import quick_size
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.formats.dicom.references import references_of
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.messages import Message, option
from tsvq_codec.storage.location import Location
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.stored_file import StoredFile
from tsvq_codec.threads import thread_count

UPDATE, FORCE = option("update=True", "--update"), option("force=True", "-f")

_CHUNK_BYTES = 1 << 23
_PROBE_BYTES, _LEAST_ARCHIVE_BYTES, _DENSE_SHARE = 1 << 16, 200, 0.9
_PSNR_ROUNDING_DB = 0.01
_LEAST_BUDGET_USED = 0.8  # an archive that uses less was made for a lower rate


@dataclass
class PresentFiles:
    """The present files, sorted by what an archive has under their names.

    Attributes
    ----------
    held : list of FileInfo
        It has them, as faithfully as is asked now.
    new : list of FileInfo
        It has nothing.
    grown : list of FileInfo
        It has just their start, since they were still being written when it was made.
    different : list of FileInfo
        It has something else.
    approximated : bool
        Whether any that is held has lost something.
    """

    held: list[FileInfo] = field(default_factory=list)
    new: list[FileInfo] = field(default_factory=list)
    grown: list[FileInfo] = field(default_factory=list)
    different: list[FileInfo] = field(default_factory=list)
    approximated: bool = False

    @property
    def lacking(self) -> list[FileInfo]:
        return [*self.new, *self.grown, *self.different]


def compare(archive: Archive, files: Sequence[FileInfo], options: EncodeOptions) -> PresentFiles:
    result = PresentFiles()
    for file in files:
        name = file.source.name
        entry = archive.entries.get(name)
        if entry is None:
            result.new.append(file)
            continue
        related, is_exact = relation(archive, name, file), entry.mode in EXACT_MODES
        may_be_altered = not options.lossless or (options.transcode and is_exact)
        if related is Relation.SAME or (related is Relation.ALTERED and may_be_altered):
            result.held.append(file)
            result.approximated |= not is_exact
        elif _has_grown(archive, file):
            result.grown.append(file)
        else:
            result.different.append(file)
    return result


def _has_grown(archive: Archive, file: FileInfo) -> bool:
    entry, source = archive.entries[file.source.name], file.source
    if source.size <= entry.size:
        return False
    digest = hashlib.sha256()
    for start in range(0, entry.size, _CHUNK_BYTES):
        digest.update(source.read(start, min(_CHUNK_BYTES, entry.size - start)))
    return digest.digest() == entry.sha256


def only_copies(archive: Archive, present: PresentFiles) -> list[str]:
    """The archived files that no present file stands for. A file that is cut short cannot."""
    whole = [file for file in present.lacking if not file.cut_short]
    accounted_for = {file.source.name for file in (*present.held, *present.grown)}
    return unmatched(archive, archive.entries.keys() - accounted_for, [*present.held, *whole])


def confirm_held(
    archive: Archive, output: Location, present: PresentFiles, options: EncodeOptions, decode: bool
) -> None:
    """Raise an error unless the archive is intact, and has lost no more than is allowed now."""
    try:
        tally = checked_tally(archive, thread_count(options.threads), decode)
    except FormatError as error:
        raise FormatError(f"{output} already exists, and fails its check ({error})") from None
    if not present.approximated:
        return
    report = tally.report(archive.is_folder, archive.size)
    too_coarse = options.max_error is not None and (report.max_error or 0) > options.max_error
    if options.psnr is not None and report.worst_psnr is not None:
        too_coarse = report.worst_psnr + _PSNR_ROUNDING_DB < options.psnr
    if options.ratio or options.rate:
        lossy = tally.approximated
        allowed = lossy.pixel_bytes / options.ratio if options.ratio else 0
        allowed += lossy.pixels * (options.rate or 0) / 8
        too_coarse = lossy.coded_bytes < _LEAST_BUDGET_USED * allowed
    if too_coarse:
        raise InputError(f"{output} already exists, and has more loss than this target allows")


def references_within(archive: Archive) -> set[bytes]:
    """The UIDs that its files point to. Only their headers are unpacked."""
    found: set[bytes] = set()
    for record in archive.catalogue.data:
        for envelope in envelopes_of(archive, open_record(record)):
            found |= references_of(Source.of_bytes(envelope.head))[1]
    return found


def may_be_damaged_archive(file: StoredFile) -> bool:
    """Whether a file that does not open has most of the magic number, or looks compressed."""
    start = file.read_at(0, len(MAGIC))
    end = file.read_at(max(file.size // 2, file.size - _PROBE_BYTES), _PROBE_BYTES)
    is_dense = len(end) >= _LEAST_ARCHIVE_BYTES and quick_size(end) > _DENSE_SHARE * len(end)
    return is_dense or 2 * sum(map(eq, start, MAGIC)) > len(MAGIC)


def unknown_contents(output: Location, fault: str) -> FormatError:
    return FormatError(
        f"{output} already exists, and what it holds is not known ({fault}); give it another name"
    )


def would_lose(output: Location, names: Sequence[str], present: PresentFiles) -> InputError:
    what = _some(names) or "a file"
    text = f"{output} is not replaced, since it holds {what}, not among the present sources"
    if present.new and not present.different and names[0]:
        return InputError(Message(text, "; ", UPDATE, " adds to it"))
    return InputError(text)


def not_done(output: Location, present: PresentFiles, is_folder: bool) -> InputError:
    """For an archive that lacks some of the present files."""
    if present.different:
        names = _some([file.source.name for file in present.different])
        under = f" under the name {names}" if names else ""
        return InputError(f"{output} already exists, and holds another file or a lossy copy{under}")
    what = _some([file.source.name for file in present.lacking]) or "all of it"
    advice = Message("; ", UPDATE, " adds to it") if is_folder or present.grown else ""
    return InputError(Message(f"{output} already exists, and does not hold {what}", advice))


def _some(names: Sequence[str]) -> str:
    first = min(names)
    return first if len(names) == 1 else f"{first} and {len(names) - 1} more"
