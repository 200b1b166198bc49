"""What the user allows for files, and what that comes to for each one."""

from collections.abc import Set
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any

from tsvq_codec.archive.model_store import as_model
from tsvq_codec.codecs.settings import Settings
from tsvq_codec.formats.identify import FileInfo, why_exact
from tsvq_codec.formats.image import Image
from tsvq_codec.messages import for_command


@dataclass(frozen=True)
class EncodeOptions(Settings):
    """The target and model of `Settings`, and how to treat files.

    Attributes
    ----------
    transcode : bool
        Recode DICOM pixels that are already compressed; such files come back uncompressed.
    recompress, lossy_mammograms : bool
        Apply a lossy target to files that are already lossy, and to mammograms.
    keep_uids : bool
        Give lossy DICOM files no new SOPInstanceUID.
    embed_model : bool
        Put a custom model inside a single file, and no copy beside it.
    verify : bool
        Decode the output before giving it its name.
    force : bool
        Overwrite existing output.
    threads : int, optional
        All cores by default.
    """

    transcode: bool = False
    recompress: bool = False
    lossy_mammograms: bool = False
    keep_uids: bool = False
    embed_model: bool = False
    verify: bool = True
    force: bool = False
    threads: int | None = None

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "EncodeOptions":
        return cls(**{**keywords, "model": as_model(keywords.get("model"))})

    @property
    def settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    @property
    def changes_uids(self) -> bool:
        return not (self.lossless or self.keep_uids)


class Treatment(Enum):
    STORE = "byte for byte, through zstd"
    EXACT = "lossless, whatever the target"
    TARGET = "as the settings say"


def stored_notice(reason: object) -> str:
    return f"stored byte for byte: {reason}"


def needs_dicom_decoder(image: Image) -> bool:
    return image.recoded


def decide(
    found: FileInfo, options: EncodeOptions, referenced: Set[bytes]
) -> tuple[Treatment, str | None]:
    """The treatment, and a notice if it is not the one that was asked for."""
    image = found.image
    if image is None:
        return Treatment.STORE, stored_notice(found.reason)
    if image.layout.wide or image.layout.gzip:
        return Treatment.STORE, stored_notice("wide or gzipped samples")
    reason = None if options.lossless else _why_exact(image, options, referenced)
    exact = options.lossless or reason is not None
    if exact and needs_dicom_decoder(image) and not (options.transcode and image.compressed):
        packing = "already compressed (--transcode recodes them)"
        return Treatment.STORE, stored_notice(
            reason or f"its pixels are {packing if image.compressed else 'subsampled or swapped'}"
        )
    return (Treatment.EXACT, f"kept exact: {reason}") if reason else (Treatment.TARGET, None)


def _why_exact(image: Image, options: EncodeOptions, referenced: Set[bytes]) -> str | None:
    allowed = {"recompress": options.recompress, "lossy_mammograms": options.lossy_mammograms}
    if reason := why_exact(image, **allowed):
        return for_command(reason)
    if image.uid in referenced and not options.keep_uids:
        return "another object refers to its UID (--keep-uids allows loss)"
    return None
