"""What one job of packing comes to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tsvq_codec.archive.write.builder import NewRecord, entry_for
from tsvq_codec.archive.write.sharing import InputFile
from tsvq_codec.container.index import EXACT_MODES, Entry
from tsvq_codec.container.pieces import Piece
from tsvq_codec.formats.identify import identifiers_in
from tsvq_codec.messages import Notice
from tsvq_codec.wire import Bytes


@dataclass
class JobResult:
    records: Iterable[NewRecord] = ()
    entries: list[Entry] = field(default_factory=list)  # of the files that these records complete
    notices: list[tuple[InputFile, Notice]] = field(default_factory=list)
    turned_down: list[InputFile] = field(default_factory=list)  # for the next coding policy

    def complete(self, file: InputFile, first_piece: Piece, mode: str, head: Bytes = b"") -> None:
        """Enter a file. If it was approximated, its labelled `head` may have a new UID."""
        identifiers = file.info.identifiers if mode in EXACT_MODES else identifiers_in(bytes(head))
        self.entries += (entry_for(first_piece, name, mode, identifiers) for name in file.names)

    def tell(self, file: InputFile, notices: Sequence[Notice]) -> None:
        self.notices += ((file, notice) for notice in notices)

    def turn_down(self, file: InputFile, notices: Sequence[Notice]) -> None:
        self.turned_down.append(file)
        self.tell(file, notices)
