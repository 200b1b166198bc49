"""What it is to code the frames of a series, a group at a time, whatever those frames hold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import NamedTuple

from tsvq_codec.archive.write.plan import CodingPolicy, InputFile
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.container.framing import FileHeader
from tsvq_codec.container.pieces import Piece
from tsvq_codec.messages import Notice
from tsvq_codec.options import EncodeOptions
from tsvq_codec.threads import Workers
from tsvq_codec.wire import Bytes

Ends = tuple[bytes, bytes]  # the bytes of a file before its frames, and those after them


class PackingContext(NamedTuple):
    """What all the series of one pass over an archive's files have in common."""

    header: FileHeader
    options: EncodeOptions
    policy: CodingPolicy
    rate_covers_headers: bool = False


class FrameStats(NamedTuple):
    """What the label of a lossy file needs to know of some of its frames."""

    mode: str = "lossless"
    coded_bytes: float = 0
    max_error: int = 0
    low: int = 0
    high: int = 0
    digest: bytes = b""  # of the decoded samples


class Segment(NamedTuple):
    """Consecutive frames of one file, coded."""

    file: InputFile
    piece: Piece  # as it is in a file of several pieces, but with no hash yet
    restored: Sequence[Bytes]  # what a decoder will make of it
    size: int  # of those bytes
    recipes: Sequence[bytes] = ()
    stats: FrameStats = FrameStats()
    problems: Sequence[str] = ()  # for each frame that is stored as it is, the reason


class CodedFrames(NamedTuple):
    """One group. It has no `data` if no frame could be coded."""

    segments: list[Segment]
    data: bytes = b""
    spare: bytes = b""
    header: GroupHeader | None = None  # of a group of pixels
    notices: Sequence[Notice] = ()
    proofs: Mapping[bytes, Callable[[], Bytes]] = {}  # see `Proofs`


class FrameCoder(ABC):
    """Codes the groups of one series, in any order and in any thread, once `prepare` has run.

    Attributes
    ----------
    groups : sequence
        Either each group has all frames of its files, or all are of one file, the `long_file`.
    working_bytes : int
        The most memory that a group takes.
    unreadable : list of (InputFile, str)
        The files whose frames cannot be had, with the reasons. They are in no group.
    """

    context: PackingContext
    groups: Sequence[Sized]
    working_bytes: int
    long_file: InputFile | None = None
    unreadable: Sequence[tuple[InputFile, str]] = ()
    chunked = False  # whether a lossy group can be previewed

    def prepare(self, context: PackingContext, workers: Workers) -> None:
        """Read what all groups depend on. Until now, that has taken no memory."""
        self.context = context

    @abstractmethod
    def code(self, index: int, threads: int) -> CodedFrames: ...

    @abstractmethod
    def ends(self, file: InputFile) -> Ends: ...

    @abstractmethod
    def keeps_form(self, file: InputFile) -> bool:
        """Whether its ends and its frames, if those lose nothing, make the very same bytes."""

    @abstractmethod
    def may_be_smaller_stored(self, file: InputFile) -> bool: ...

    def is_smaller_exact(self, index: int, coded: CodedFrames, coded_bytes: int) -> bool:
        """Whether the files of a lossy group, labels and all, take fewer bytes without loss."""
        return False


def frames_piece(file: InputFile, out_of_frames: int, first: int, position: int) -> Piece:
    """The piece of a segment. Its number follows from its first frame, for the head is piece 0."""
    numbers = 1 + first, out_of_frames + 2
    return Piece(file.names, file.source.size, b"", *numbers, by_frames=True, position=position)
