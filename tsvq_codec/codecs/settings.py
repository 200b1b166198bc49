"""What the user asks of the encoder, and what that comes to for one group."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from tsvq_codec.errors import UsageError
from tsvq_codec.models.model import Model

EFFORTS = ("fast", "default", "best")


@dataclass(frozen=True)
class Settings:
    """At most one target, and how to meet it. With no target and no model, coding is lossless.

    Attributes
    ----------
    rate : float, optional
        A ceiling in bits a pixel; a colour pixel counts once.
    ratio : float, optional
        A floor on uncompressed pixel bytes over coded bytes.
    psnr : float, optional
        A floor in dB, for every slice. Isolated extreme values do not count towards the peak.
    max_error : int, optional
        The most that any pixel may move, in stored units; 0 is lossless.
    model : Model, optional
        Takes the built-in model's place. With no target, it codes near its training rate.
    paths : {"entropy", "raw"}
        How paths are stored; "raw" needs a pixels or residuals model.
    effort : {"fast", "default", "best"}
        How hard lossless and bounded coding tries, and the compression of headers and stored files.
    group : int, optional
        The most slices in a group, up to 16. 1 gives the quickest random access.
    """

    rate: float | None = None
    ratio: float | None = None
    psnr: float | None = None
    max_error: int | None = None
    model: Model | None = None
    paths: str = "entropy"
    effort: str = "default"
    group: int | None = None

    def __post_init__(self) -> None:
        lossy = {"rate": self.rate, "ratio": self.ratio, "psnr": self.psnr}
        if sum(value is not None for value in (*lossy.values(), self.max_error)) > 1:
            raise UsageError("give only one of rate, ratio, psnr, max-error and lossless")
        # Plain Python numbers are kept, since NumPy's small integers would wrap.
        for name, value in lossy.items():
            if value is not None:
                if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                    raise UsageError(f"{name} must be a number above 0")
                object.__setattr__(self, name, float(value))
        if self.max_error is not None:
            if not (isinstance(self.max_error, Real) and self.max_error in range(65536)):
                raise UsageError("max-error must be a whole number from 0 to 65535")
            object.__setattr__(self, "max_error", int(self.max_error))
        if not isinstance(self.model, Model | None):
            raise UsageError("model must be a Model; Model.load reads one from a file")
        if self.paths not in ("entropy", "raw"):
            raise UsageError("paths must be 'entropy' or 'raw'")
        if self.effort not in EFFORTS:
            raise UsageError("effort must be 'fast', 'default' or 'best'")
        if self.group is not None:
            if not (isinstance(self.group, Integral) and self.group >= 1):
                raise UsageError("group must be a whole number from 1")
            object.__setattr__(self, "group", int(self.group))
        if self.model and self.model.kind == "exact":
            raise UsageError("the lossless model is built in and cannot be chosen")
        if self.paths == "raw" and (not self.model or self.model.kind == "transform"):
            raise UsageError("raw paths need a model with pixels or residuals vectors")

    @property
    def quantized(self) -> bool:
        """Whether a lossy model does the coding, and not the lossless and bounded coder."""
        asked = (self.rate, self.ratio, self.psnr, self.model)
        return self.max_error is None and any(value is not None for value in asked)

    @property
    def lossless(self) -> bool:
        return not self.quantized and not self.max_error


@dataclass(frozen=True)
class Goal:
    """One group's share of a target. With neither limit, the model codes as it was trained."""

    max_bytes: int | None = None
    max_mean_squared_error: float | None = None  # of each slice
    # Where a series has more than one group: its range, and that range less isolated extremes.
    peak: int | None = None
    robust_peak: int | None = None
