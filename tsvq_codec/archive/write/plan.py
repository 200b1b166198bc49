"""Works out, before anything is coded, which files are alike and how each is to be kept."""

from collections import defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import PurePosixPath

from tsvq_codec.container.entries import Target
from tsvq_codec.container.names import Name
from tsvq_codec.container.packed import Dictionary, quick_size
from tsvq_codec.container.pieces import Piece
from tsvq_codec.formats.identify import FileInfo, why_exact
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.hashing import chunks, hash_of
from tsvq_codec.limits import MAX_GROUP_SLICES, MAX_NAMES
from tsvq_codec.messages import Message, Notice, NoticeKind, option
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.source import Source
from tsvq_codec.wire import Bytes

KEEPS_BYTES = Notice(NoticeKind.STORED, "coding would bring back its content but not its bytes")
_ALREADY_JPEG = Notice(NoticeKind.KEPT_EXACT, "already lossy JPEG")

_MOST_DICTIONARY_BYTES = 1 << 18
# A dictionary is written twice, so that no damage to one record costs more than a group. It pays
# for that once this many records use it.
_LEAST_RECORDS_A_DICTIONARY = 4
# Bytes that do not compress by this much are not text or a header, and other files will differ.
_MOST_PACKED_SHARE = 0.7


class CodingPolicy(IntEnum):
    """The ways to keep a file. A file that one of them turns down goes on to a later one."""

    APPROXIMATE = 0  # the pixels are coded to the target
    TRANSCODE = 1  # compressed pixels are coded exactly, and come back uncompressed
    EXACT = 2  # the pixels are coded exactly, and compressed frames are rebuilt from them
    JPEG = 3  # lossy JPEG frames are coded as codestreams
    STORE = 4  # the file's bytes go through a general compressor


@dataclass(eq=False, slots=True)
class InputFile:
    """One content to be archived, and every name that it has."""

    info: FileInfo
    names: tuple[Name, ...]
    dictionary: Dictionary | None = None  # against which its header is compressed
    archived_as: Piece | None = None  # its piece 0 in the archive that is being repacked

    @property
    def source(self) -> Source:
        return self.info.source

    def with_origin(self, first: Piece) -> Piece:
        """Its piece 0, which still tells of the true original if the file is being repacked."""
        old = self.archived_as
        if old is None or not (old.source_hash or old.source_bytes != self.source.size):
            return first
        return first._replace(
            source_bytes=old.source_bytes,
            restored_bytes=first.file_bytes,
            source_hash=old.source_hash,
        )


def choose_policy(
    file: FileInfo, options: EncodeOptions, referenced: Set[bytes]
) -> tuple[CodingPolicy, Notice | None]:
    """The first policy to try, and a notice if it is not the one that was asked for.

    `referenced` holds the UIDs that other objects point to.
    """
    image = file.image
    if file.jpeg_runs:
        return CodingPolicy.JPEG, None if options.lossless else _ALREADY_JPEG
    if image is None:
        return CodingPolicy.STORE, Notice(NoticeKind.STORED, file.reason)
    if options.keeps_bytes and is_deflated(file):
        return CodingPolicy.STORE, KEEPS_BYTES
    reason = None if options.lossless else _why_exact(image, options, referenced)
    if not (options.lossless or reason):
        return CodingPolicy.APPROXIMATE, None
    policy = policy_after(CodingPolicy.APPROXIMATE, file, options)
    if policy == CodingPolicy.STORE:
        return policy, Notice(NoticeKind.STORED, reason or _why_not_rebuilt(image))
    return policy, Notice(NoticeKind.KEPT_EXACT, reason) if reason else None


def policy_after(policy: CodingPolicy, file: FileInfo, options: EncodeOptions) -> CodingPolicy:
    image = file.image
    if image and policy < CodingPolicy.TRANSCODE and options.transcode and image.compressed:
        return CodingPolicy.TRANSCODE
    if image and policy < CodingPolicy.EXACT and (image.rebuildable or not image.recoded):
        return CodingPolicy.EXACT
    if image and policy < CodingPolicy.JPEG and image.lossy_jpeg:
        return CodingPolicy.JPEG
    return CodingPolicy.STORE


def _why_exact(image: Image, options: EncodeOptions, referenced: Set[bytes]) -> str | None:
    reason = why_exact(
        image, recompress=options.recompress, lossy_mammograms=options.lossy_mammograms
    )
    if reason is None and options.psnr and image.joined:
        return "its slices are so small that they are coded as one, so each could miss the PSNR"
    if reason is None and image.uid in referenced and not options.keep_uids:
        keep_uids = option("keep_uids=True", "--keep-uids")
        return Message("another object refers to its UID (", keep_uids, " allows loss)")
    return reason


def _why_not_rebuilt(image: Image) -> str:
    if image.compressed:
        return "its pixels are compressed in a way that tsvq does not rebuild"
    return "its pixels are subsampled or swapped"


def is_deflated(file: FileInfo) -> bool:
    """Whether it is a PNG or a gzipped image, whose bytes are not those that a decoder writes."""
    return file.image is not None and (file.image.layout.png or file.image.layout.gzip)


def target_of(options: EncodeOptions) -> Target | None:
    """None for lossless coding."""
    if options.lossless:
        return None
    if options.max_error:
        return Target("max_error", options.max_error)
    coder = options.model.id if options.model else "", options.paths == "raw"
    for kind, value in (("psnr", options.psnr), ("ratio", options.ratio), ("rate", options.rate)):
        if value:
            return Target(kind, value, *coder)
    return Target("model", 0, *coder)


def name_of(source: Source) -> Name:
    return Name(source.name, source.mode & 0o777, source.mtime_ns)


def source_hash(source: Source) -> bytes:
    return hash_of(chunks(source.read, source.size))


def distinct_files(files: Sequence[FileInfo]) -> list[InputFile]:
    """Identical files become one. Only files of the same size and instance are read for this."""
    alike: dict[tuple[int, str], list[FileInfo]] = defaultdict(list)
    for file in files:
        alike[file.source.size, file.identifiers.instance].append(file)
    distinct = []
    for candidates in alike.values():
        same: dict[bytes, list[FileInfo]] = defaultdict(list)
        for file in candidates:
            same[source_hash(file.source) if len(candidates) > 1 else b""].append(file)
        for copies in same.values():
            for first in range(0, len(copies), MAX_NAMES):
                names = tuple(name_of(copy.source) for copy in copies[first : first + MAX_NAMES])
                distinct.append(InputFile(copies[first], names))
    return sorted(distinct, key=lambda file: file.source.name)


def kind_of(file: InputFile) -> tuple[str, str]:
    """Files of one kind have similar headers: those of a series, or else those with one suffix."""
    series = file.info.identifiers.series
    return (series, "") if series else ("", PurePosixPath(file.source.name).suffix)


def files_a_record(options: EncodeOptions) -> int:
    """A record holds no more files than a group has slices, which bounds what damage can cost."""
    return min(options.group or MAX_GROUP_SLICES, MAX_GROUP_SLICES)


def assign_dictionaries(files: Sequence[InputFile], options: EncodeOptions) -> None:
    """Give each long series a dictionary, and the short series of a study one between them."""
    kinds: dict[tuple[str, str], list[InputFile]] = defaultdict(list)
    for file in files:
        kinds[kind_of(file)].append(file)
    short_series: dict[tuple[str, str], list[list[InputFile]]] = defaultdict(list)
    for members in kinds.values():
        identifiers = members[0].info.identifiers
        if len(members) > (_LEAST_RECORDS_A_DICTIONARY - 1) * files_a_record(options):
            _share(members)
        elif identifiers.study:
            short_series[identifiers.study, identifiers.modality].append(members)
    for study in short_series.values():
        if len(study) >= _LEAST_RECORDS_A_DICTIONARY:
            _share([file for members in study for file in members])


def _share(files: Sequence[InputFile]) -> None:
    head_bytes = min(_head_bytes(files[0].info), _MOST_DICTIONARY_BYTES)
    dictionary = dictionary_from(files[0].source.read(0, head_bytes))
    for file in files:
        file.dictionary = dictionary


def _head_bytes(file: FileInfo) -> int:
    """Where the pixels start, or the size of a file that will be stored whole."""
    if file.image and (file.image.rebuildable or file.image.lossy_jpeg):
        from tsvq_codec.formats.dicom.rebuilding import frame_bounds

        with suppress(Unmodelled):
            return frame_bounds(file.image)[0]
    return (file.image and file.image.pixel_start) or file.source.size


def dictionary_from(head: Bytes) -> Dictionary | None:
    """A dictionary is always the start of one file, so erasing that file can replace it."""
    content = head[:_MOST_DICTIONARY_BYTES]
    worthwhile = quick_size(content) < _MOST_PACKED_SHARE * len(content)
    return Dictionary(content) if worthwhile else None
