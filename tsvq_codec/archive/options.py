"""What the user asks of `encode`."""

from dataclasses import dataclass, fields

from tsvq_codec.codecs.settings import Settings


@dataclass(frozen=True)
class EncodeOptions(Settings):
    """The target and model of `Settings`, and how to treat files.

    Attributes
    ----------
    transcode : bool
        Let DICOM files whose pixels are compressed come back uncompressed, if that saves space.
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

    @property
    def settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    @property
    def exact_settings(self) -> Settings:
        """The settings for whatever must stay exact."""
        return Settings(effort=self.effort, group=self.group)

    @property
    def changes_uids(self) -> bool:
        return not (self.lossless or self.keep_uids)
