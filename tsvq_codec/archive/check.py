"""Checks a whole .tsvq file, and says what it holds or what is wrong with it."""

from collections.abc import Collection, Iterator
from typing import Any

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.array_records import array_groups
from tsvq_codec.archive.read.frames import Proofs, open_record
from tsvq_codec.archive.read.restoration import Restoration
from tsvq_codec.archive.read.tally import Tally, tally_array
from tsvq_codec.archive.report import Report
from tsvq_codec.container.framing import RecordType
from tsvq_codec.threads import Progress, no_progress, thread_count
from tsvq_codec.wire import Bytes


def check(
    archive: Archive,
    *,
    threads: int | None,
    decode: bool | Collection[str] = True,
    proofs: Proofs | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Raises an error unless every checksum holds, and the hash of every file that is decoded.

    Parameters
    ----------
    decode : bool or collection of str
        All files, none, or those with these names.
    proofs : optional
        From `pack`, if it has just written the archive.
    """
    tally = _checked(archive, thread_count(threads), decode, proofs, progress)
    return tally.report(archive.size)


def describe(archive: Archive) -> dict[str, Any]:
    """The fields of its `Report`, and what it holds. Checksums are tested, and nothing decoded."""
    tally = _checked(archive, 1, False, None, no_progress)
    facts = tally.report(archive.size).as_dict() | {
        "kind": "folder" if archive.is_folder else "array" if archive.is_array else "file",
        "version": archive.version,
        "model_embedded": any(kind == RecordType.MODEL for kind, _ in archive.records().shared),
    }
    if archive.is_folder:
        facts["contents"] = [
            {"name": name, "bytes": entry.size, "mode": entry.mode}
            for name, entry in sorted(archive.entries.items())
        ]
    elif tally.first_group:
        facts["shape"] = [tally.slices, *tally.first_group.shape[1:]]
        facts["dtype"] = tally.first_group.dtype.name
    return facts


def coded_groups(archive: Archive) -> Iterator[Bytes]:
    """The bytes of each group of pixels in an archive that is intact."""
    if archive.is_array:
        return (body for _, body in array_groups(archive.reader))
    return (each.body.group for each in map(open_record, archive.records().data) if each.header)


def _checked(
    archive: Archive,
    threads: int,
    decode: bool | Collection[str],
    proofs: Proofs | None,
    progress: Progress,
) -> Tally:
    if archive.is_array:
        return tally_array(archive, threads if decode else 0)
    restoration = Restoration(archive, threads)
    if isinstance(decode, bool):
        decode = restoration.names if decode else []
    restoration.check(decode, progress, proofs)
    restoration.raise_if_damaged(strict=True)
    return restoration.tally
