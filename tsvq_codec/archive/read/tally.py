"""Adds up the groups and pieces of one .tsvq file, for its report."""

import math
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.array_records import array_groups
from tsvq_codec.archive.read.frames import OpenedRecord
from tsvq_codec.archive.report import Report
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.memory import MOST_THREADS_A_GROUP
from tsvq_codec.codecs.quality import Quality
from tsvq_codec.container.entries import EXACT_MODES, MODES
from tsvq_codec.container.framing import HEADER_BYTES
from tsvq_codec.container.reader import Damage
from tsvq_codec.threads import local_workers
from tsvq_codec.wire import Bytes


@dataclass
class Tally:
    modes: dict[str, str] = field(default_factory=dict)  # by file
    qualities: list[Quality] = field(default_factory=list)
    pixels: int = 0
    pixel_bytes: int = 0
    coded_bytes: int = HEADER_BYTES
    restored_bytes: int = 0
    model: str | None = None
    first_group: GroupHeader | None = None
    slices: int = 0

    def add_record(self, opened: OpenedRecord, names: Container[str]) -> None:
        """Count its group, and its pieces of the files with these names."""
        data = opened.data
        for piece in data.pieces:
            for name in piece.names:
                if name.path in names:
                    self._add_mode(name.path, opened.mode_of(piece))
        if opened.size.slices:
            other_bytes = data.name_bytes + len(opened.body.envelopes)
            self.coded_bytes += data.record.end - data.record.start - other_bytes
            self.pixels += opened.size.pixels
            self.pixel_bytes += opened.size.pixel_bytes
        if opened.header:
            self._add_header(opened.header)

    def add_array_group(self, header: GroupHeader) -> None:
        samples = math.prod(header.shape)
        self.pixels += samples // header.shape[1]
        self.pixel_bytes += samples * header.dtype.itemsize
        self.restored_bytes = self.pixel_bytes
        self._add_mode("", header.mode)
        self._add_header(header)

    def report(self, archive_bytes: int) -> Report:
        """As for `verify`: the .tsvq file is the input, and there is no output."""
        files = Counter(self.modes.values())
        mode = "lossless" if files.keys() <= set(EXACT_MODES) else "mixed"
        if len(files) == 1:
            [mode] = files
        report = Report("", None, mode, archive_bytes, self.restored_bytes, model=self.model)
        report.files = dict(files)
        report.ratio = self.restored_bytes / archive_bytes
        if self.pixels:
            report.ratio = self.pixel_bytes / self.coded_bytes
            report.bpp = 8 * self.coded_bytes / self.pixels
        report.set_quality(self.qualities)
        return report

    def _add_mode(self, name: str, mode: str) -> None:
        self.modes[name] = max(mode, self.modes.get(name, mode), key=MODES.index)

    def _add_header(self, header: GroupHeader) -> None:
        self.slices += header.shape[0]
        self.qualities += header.slice_qualities
        self.first_group = self.first_group or header
        if header.model_id and (self.model is None or header.quantized):
            self.model = header.model_id


def tally_array(archive: Archive, threads: int, damage: Damage | None = None) -> Tally:
    """With 0 threads, nothing is decoded."""
    tally = Tally(coded_bytes=archive.size)

    def check_group(group: tuple[GroupHeader, Bytes]) -> GroupHeader:
        if threads:
            decode_group(group[1], archive.find_model)
        return group[0]

    with local_workers(min(threads, MOST_THREADS_A_GROUP), threads) as workers:
        for header in workers.map(check_group, array_groups(archive.reader, damage)):
            tally.add_array_group(header)
    return tally


def zeros_text(count: int) -> str:
    return f"{count:,} zero bytes follow the end" if count > 1 else "a zero byte follows the end"
