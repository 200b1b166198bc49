"""What the user asks of `decode`."""

from collections.abc import Sequence
from dataclasses import dataclass

from tsvq_codec.archive.model_store import ModelLike
from tsvq_codec.errors import UsageError
from tsvq_codec.storage.source import StrPath, path_names


@dataclass(frozen=True)
class DecodeOptions:
    """How to restore a .tsvq file.

    Attributes
    ----------
    model : Model or path, optional
        Looked at before the file's own folder and TSVQ_MODEL_PATH.
    only : sequence of str
        Files or sub-folders of a folder archive; nothing else is decoded.
    format : {"original", "png"}
        "png" writes the pixels alone; several frames become a folder.
    partial : bool
        Write a PNG preview from the intact start of the file.
    reference : path, optional
        The original file or folder, against which the error is measured afresh.
    force : bool
        Overwrite existing output.
    threads : int, optional
    """

    model: ModelLike = None
    only: Sequence[str] = ()
    format: str = "original"
    partial: bool = False
    reference: StrPath | None = None
    force: bool = False
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.format not in ("original", "png"):
            raise UsageError("format must be 'original' or 'png'")
        if self.partial and (self.only or self.reference):
            raise UsageError("--partial does not go with --only or --reference")
        object.__setattr__(self, "only", path_names(self.only))

    @property
    def pictures(self) -> bool:
        return self.partial or self.format == "png"
