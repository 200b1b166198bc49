"""What a command found or did for one input."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.codecs.quality import Quality, pooled_psnr
from tsvq_codec.container.framing import HEADER_BYTES
from tsvq_codec.container.index import MODES
from tsvq_codec.messages import Notice

if TYPE_CHECKING:
    from tsvq_codec.archive.read.records import OpenedRecord


@dataclass
class Report:
    """The result for one input. Its fields are those of ``--json``.

    Attributes
    ----------
    input, output : str
    mode : str
        "lossless", "bounded", "lossy" or "stored"; "mixed" for a folder; "skipped" where
        existing output was left alone.
    bytes_in, bytes_out : int
    ratio, bpp : float
        Uncompressed pixel bytes over coded bytes, and coded bits a pixel. Coded bytes leave out
        the source's headers and an embedded model. With no coded pixels, `ratio` is that of
        the stored bytes and `bpp` is None.
    psnr, worst_psnr : float or None
        In dB, over all approximated groups and for the worst slice; None when exact.
    peak, rmse, max_error
        In stored units; `peak` is None when exact.
    model : str or None
        The content hash of the model; a lossy one, if there are several.
    files : dict
        How many files have each mode.
    notices : list of Notice
        Each is a `str` that also has its `kind`, `reason` and `name`.
    """

    input: str
    output: str | None
    mode: str
    bytes_in: int | None = None
    bytes_out: int | None = None
    ratio: float | None = None
    bpp: float | None = None
    psnr: float | None = None
    worst_psnr: float | None = None
    peak: int | None = None
    rmse: float | None = None
    max_error: int | None = None
    model: str | None = None
    files: dict[str, int] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def set_quality(self, slices: Sequence[Quality]) -> None:
        total = Quality.total(slices)
        self.psnr, self.rmse, self.max_error = pooled_psnr(slices), total.rmse, total.max_error
        self.peak = total.peak if total.max_error else None
        self.worst_psnr = min((q.psnr for q in slices if q.psnr is not None), default=None)


@dataclass(frozen=True)
class Failure:
    """An input that was not done, or for a damaged folder archive not all done."""

    input: str
    error: str
    lost: tuple[str, ...] = ()  # the files that could not be restored

    def as_dict(self) -> dict[str, Any]:
        lost = {"lost": list(self.lost)} if self.lost else {}
        return {"input": self.input, "error": self.error, **lost}


@dataclass
class Amounts:
    pixels: int = 0
    pixel_bytes: int = 0
    coded_bytes: int = 0


@dataclass
class Tally:
    """Adds up the groups and pieces of one .tsvq file."""

    modes: dict[str, str] = field(default_factory=dict)  # by file
    qualities: list[Quality] = field(default_factory=list)
    coded: Amounts = field(default_factory=lambda: Amounts(coded_bytes=HEADER_BYTES))
    approximated: Amounts = field(default_factory=Amounts)  # the part of that which has errors
    restored_bytes: int = 0
    model: str | None = None
    first_group: GroupHeader | None = None
    slices: int = 0

    def add_group(self, header: GroupHeader, slice_bytes: int, coded_bytes: int) -> None:
        slices, _, rows, columns = header.shape
        for amounts in (self.coded, self.approximated) if header.errors else (self.coded,):
            amounts.pixels += slices * rows * columns
            amounts.pixel_bytes += slices * slice_bytes
            amounts.coded_bytes += coded_bytes
        self.slices += slices
        self.qualities += header.slice_qualities
        self.first_group = self.first_group or header
        if header.model_id and (self.model is None or header.quantized):
            self.model = header.model_id

    def add_record(self, opened: "OpenedRecord") -> None:
        if opened.header:
            data = opened.data
            other_bytes = data.name_bytes + len(opened.body.envelopes)
            coded_bytes = data.record.end - data.record.start - other_bytes
            self.add_group(opened.header, max(map(opened.frame_bytes, data.pieces)), coded_bytes)

    def add_piece(self, name: str, mode: str) -> None:
        self.modes[name] = max(mode, self.modes.get(name, mode), key=MODES.index)

    def report(self, is_folder: bool, archive_bytes: int) -> Report:
        """As for `verify`: the .tsvq file is the input, and there is no output."""
        mode = "mixed" if is_folder else self.modes.get("", "stored")
        report = Report("", None, mode, archive_bytes, self.restored_bytes, model=self.model)
        report.files = dict(Counter(self.modes.values()))
        report.ratio = self.restored_bytes / archive_bytes
        if self.coded.pixels:
            report.ratio = self.coded.pixel_bytes / self.coded.coded_bytes
            report.bpp = 8 * self.coded.coded_bytes / self.coded.pixels
        report.set_quality(self.qualities)
        return report
