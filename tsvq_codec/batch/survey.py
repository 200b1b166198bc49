"""Looks at the file that is already at `encode`'s output, and words the refusals about it."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field
from operator import eq

from tsvq_codec.archive.archive import Archive, archive_in
from tsvq_codec.archive.match import PresentFiles, compare, late_notices, only_copies
from tsvq_codec.batch.existing import Action, Existing, Found
from tsvq_codec.container.framing import MAGIC
from tsvq_codec.container.packed import quick_size
from tsvq_codec.errors import FormatError, InputError, TsvqError
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.messages import UPDATE, Message
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location, StoredFile

UPDATE_ADDS = Message("; ", UPDATE, " adds to it")
_PROBE_BYTES, _LEAST_ARCHIVE_BYTES, _DENSE_SHARE = 1 << 16, 200, 0.9


@dataclass
class Survey:
    """What is known of the output.

    Attributes
    ----------
    archive : Archive, optional
        None unless its list of files is intact.
    endangered : list of str
        The archived files that `force` would drop, and that no present file stands for.
    """

    found: Found
    present: PresentFiles
    archive: Archive | None = None
    endangered: list[str] = field(default_factory=list)
    fault: str = ""

    @property
    def existing(self) -> Existing:
        return Existing(
            self.found,
            holds_some=bool(self.present.held),
            lacks_some=bool(self.present.new or self.present.grown),
            differs=bool(self.present.different),
            too_coarse=bool(self.present.coarser),
            has_only_copies=bool(self.endangered),
        )

    def refusal(self, action: Action, output: Location) -> TsvqError:
        present, exists = self.present, f"{output} already exists"
        if self.found is Found.DAMAGED:
            return FormatError(
                f"{exists}, and what it holds is not known ({self.fault}); give it another name"
            )
        if action is Action.REFUSE_UNKNOWN:
            reasons = {Found.ARRAY: ", and holds an array", Found.OTHER_FORM: ""}
            return InputError(exists + reasons.get(self.found, ", and is not a .tsvq file"))
        assert self.archive
        if action is Action.REFUSE_LOSS:
            what = _some(self.endangered) or "a file"
            text = f"{output} is not replaced, since it holds {what}, not among the present sources"
            can_add = self.archive.is_folder and present.new and not present.different
            error = Message(text, UPDATE_ADDS if can_add else "")
        else:
            error = not_held(output, present)
        # A PACS that has corrected a patient sends the image again under the same name.
        corrections = late_notices(self.archive, present.different)
        return InputError(Message(error, *(f"; {notice.reason}" for notice in corrections[:1])))


def survey(
    file: StoredFile,
    files: Sequence[FileInfo],
    is_folder: bool,
    options: EncodeOptions,
    referenced: Set[bytes],
) -> Survey:
    """`files` are the present ones, and `is_folder` says whether they make a folder archive."""
    all_new, has_suffix = PresentFiles(new=list(files)), file.location.name.endswith(ARCHIVE_SUFFIX)
    try:
        archive = archive_in(file, options.model)
    except FormatError as error:
        if has_suffix and _may_be_damaged_archive(file):
            return Survey(Found.DAMAGED, all_new, fault=str(error))
        return Survey(Found.JUNK if has_suffix or not file.size else Found.OTHER_FILE, all_new)
    if archive.is_array:
        return Survey(Found.ARRAY, all_new)
    if archive.faults or archive.reader.header_is_damaged:
        fault = archive.faults[0] if archive.faults else "its first bytes are wrong"
        return Survey(Found.DAMAGED, all_new, fault=fault)
    present, endangered = compare(archive, files, options, referenced), []
    replaced = names_of([*present.different, *present.coarser_files])
    if options.force and not options.update:
        endangered = only_copies(archive, present)
    elif options.force and replaced:
        endangered = [name for name in only_copies(archive, present) if name in replaced]
    found = Found.ARCHIVE if archive.is_folder == is_folder else Found.OTHER_FORM
    return Survey(found, present, archive, endangered)


def _may_be_damaged_archive(file: StoredFile) -> bool:
    """Whether a file that does not open has most of the magic number, or looks compressed."""
    start = file.read_at(0, len(MAGIC))
    end = file.read_at(max(file.size // 2, file.size - _PROBE_BYTES), _PROBE_BYTES)
    is_dense = len(end) >= _LEAST_ARCHIVE_BYTES and quick_size(end) > _DENSE_SHARE * len(end)
    return is_dense or 2 * sum(map(eq, start, MAGIC)) > len(MAGIC)


def not_held(output: Location, present: PresentFiles) -> Message:
    """Says how an archive falls short of the present files. One file alone has no name."""
    exists = f"{output} already exists, and"
    if present.different:
        names = _some(names_of(present.different))
        return Message(f"{exists} holds another file", f" under the name {names}" if names else "")
    if present.coarser:
        instead = present.coarser[min(present.coarser)]
        return Message(f"{exists} holds {_some(present.coarser) or 'it'} as ", instead)
    what = _some(names_of(present.lacking)) or "all of it"
    return Message(f"{exists} does not hold {what}", UPDATE_ADDS)


def names_of(files: Collection[FileInfo]) -> set[str]:
    return {file.source.name for file in files}


def _some(names: Collection[str]) -> str:
    first = min(names)
    return first if len(names) == 1 else f"{first} and {len(names) - 1} more"
