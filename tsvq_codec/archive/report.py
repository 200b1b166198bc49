"""What a command found or did for one input."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from tsvq_codec.messages import Notice

if TYPE_CHECKING:
    from tsvq_codec.codecs.quality import Quality


@dataclass
class Report:
    """The result for one input. Its fields are those of ``--json``.

    Attributes
    ----------
    input, output : str
    mode : str
        "lossless", "bounded", "lossy" or "stored". A folder whose files differ is "lossless" if
        none has lost anything, and else "mixed". It is "skipped" where output was left alone.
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

    def set_quality(self, slices: Sequence["Quality"]) -> None:
        from tsvq_codec.codecs.quality import Quality, pooled_psnr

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
