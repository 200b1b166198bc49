"""What the user asks of `decode`."""

from collections.abc import Sequence
from dataclasses import dataclass

from tsvq_codec.archive.model_store import ModelLike
from tsvq_codec.archive.selection import Selection
from tsvq_codec.errors import UsageError
from tsvq_codec.messages import Message, option
from tsvq_codec.storage.location import StrPath

PARTIAL = option("partial=True", "--partial")


@dataclass(frozen=True)
class DecodeOptions:
    """How to restore a .tsvq file.

    Attributes
    ----------
    model : Model or path, optional
        Looked at before the file's own folder and TSVQ_MODEL_PATH.
    only : sequence of str
        Files or sub-folders of a folder archive, or shell patterns; nothing else is decoded.
    format : {"original", "png"}
        "png" writes the pixels alone; several frames become a folder.
    partial : bool
        Write a PNG preview from the intact start of the file.
    reference : path, optional
        The original file or folder, against which the error is measured afresh.
    force : bool
        Overwrite existing output, unless that would drop the only copy of an image.
    threads : int, optional
    patient, accession, study, series, instance : sequence of str
        Only the files that have any of these identifiers, in each of the fields that is given.
    salvage : bool
        Also write what is left of a damaged multi-frame file, as NAME.damaged.
    discard_originals : bool
        Let `force` replace any image, even an original by its lossy copy.
    """

    model: ModelLike = None
    only: Sequence[str] = ()
    format: str = "original"
    partial: bool = False
    reference: StrPath | None = None
    force: bool = False
    threads: int | None = None
    patient: Sequence[str] = ()
    accession: Sequence[str] = ()
    study: Sequence[str] = ()
    series: Sequence[str] = ()
    instance: Sequence[str] = ()
    salvage: bool = False
    discard_originals: bool = False

    def __post_init__(self) -> None:
        if self.format not in ("original", "png"):
            raise UsageError("format must be 'original' or 'png'")
        # A lone value, or an iterator, becomes a list.
        for name, values in vars(Selection.of(**vars(self.selection))).items():
            object.__setattr__(self, name, values)
        if self.partial and (self.selection or self.reference):
            raise UsageError(Message(PARTIAL, " does not go with a selector or a reference"))

    @property
    def selection(self) -> Selection:
        return Selection(
            self.only, self.patient, self.accession, self.study, self.series, self.instance
        )

    @property
    def pictures(self) -> bool:
        return self.partial or self.format == "png"
