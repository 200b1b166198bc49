"""Lossless JPEG-LS (ITU-T T.87); see docs/format/jpeg-ls.md."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.jpeg_ls_kernel import ScanCoder
from tsvq_codec.codestreams.scans import RESTART_MARKERS, read_channels, scan_values
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Bytes, Reader, Writer


class Scan(NamedTuple):
    channels: tuple[int, ...]
    point_transform: int
    by_sample: bool  # several channels are interleaved by sample, or else by line
    restart_rows: int  # 0 where there are no restart markers
    highest: int  # MAXVAL
    thresholds: tuple[int, ...]  # T1, T2 and T3
    reset: int

    def write(self, writer: Writer) -> None:
        writer.counted(bytes(self.channels))
        writer.unsigned(self.point_transform, self.by_sample, self.restart_rows)
        writer.unsigned(self.highest, *self.thresholds, self.reset)

    @classmethod
    def read(cls, reader: Reader, uncoded: set[int]) -> "Scan":
        channels = read_channels(reader, uncoded)
        point_transform, by_sample = reader.unsigned(15), bool(reader.unsigned(1))
        restart_rows = reader.unsigned(0xFFFF)
        highest, *thresholds, reset = (reader.unsigned(0xFFFF, least=1) for _ in range(5))
        return cls(
            channels, point_transform, by_sample, restart_rows, highest, tuple(thresholds), reset
        )

    def intervals(self, values: NDArray[np.uint16]) -> list[NDArray[np.uint16]]:
        """The rows between restart markers, which are coded as images of their own."""
        rows = self.restart_rows or len(values)
        return [values[top : top + rows] for top in range(0, len(values), rows)]


def encode(parameters: Reader, values: NDArray[np.uint16], threads: int) -> Bytes:
    """The entropy-coded data of each scan, with its restart markers."""
    uncoded, parts = set(range(values.shape[2])), []
    while uncoded:
        scan = Scan.read(parameters, uncoded)
        coded = scan_values(values, scan.channels, scan.point_transform)
        if coded.max() > scan.highest:
            raise FormatError("damaged: a recipe does not suit its samples")
        coder = ScanCoder(scan, values.shape[1])
        for number, interval in enumerate(scan.intervals(coded)):
            if number:
                parts.append(RESTART_MARKERS[(number - 1) % 8])
            parts.append(coder.encode(interval))
    return b"".join(parts)
