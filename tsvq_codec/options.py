"""What the user asks of the commands on files: every option, declared and checked once."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from tsvq_codec.codecs.settings import Settings
from tsvq_codec.errors import UsageError
from tsvq_codec.messages import (
    BY_STUDY,
    CATALOG,
    EACH,
    FORCE,
    NO_VERIFY,
    OUTPUT,
    OUTPUT_DIR,
    PARTIAL,
    RELATIVE_TO,
    REMOVE,
    SKIP_EXISTING,
    UPDATE,
    Message,
    option,
)
from tsvq_codec.messages import DISCARD_ORIGINALS as DISCARD_ORIGINALS
from tsvq_codec.models.model import Model
from tsvq_codec.selection import Selection
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.source import StrPath

ModelLike = Model | StrPath | None


def as_model(model: ModelLike) -> Model | None:
    if model is None or isinstance(model, Model):
        return model
    return Model.load(model)


def selection_in(arguments: Mapping[str, Any], literal: bool = False) -> Selection:
    """From the selectors among the arguments of a public function or of a command."""
    selectors = {each.name: arguments.get(each.name) for each in fields(Selection)}
    del selectors["literal"]
    return Selection.given(literal=literal, **selectors)


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """The options that all commands on many inputs have.

    Attributes
    ----------
    output, output_dir : path or URL, optional
        The output of a single input, or the folder for all; by default beside each input.
    force : bool
        Replace output that exists, unless that would drop the only copy of an image.
    skip_existing : bool
        Pass over work that is already done.
    remove : bool
        Remove each input once its output is verified and on disk.
    discard_originals : bool
        Let `remove` and `force` destroy bytes that do not come back.
    catalog : path, optional
        The catalog that knows the archives.
    threads : int, optional
        For the whole command; all cores by default. A job is told its share separately.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the same files.
    """

    output: StrPath | None = None
    output_dir: StrPath | None = None
    force: bool = False
    skip_existing: bool = False
    remove: bool = False
    discard_originals: bool = False
    catalog: StrPath | None = None
    threads: int | None = None
    scheduler: str | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of a public function or of a command, among which are these."""
        given = {**arguments, "model": as_model(arguments.get("model"))}
        given["selection"] = selection_in(arguments)
        return cls(**{each.name: given[each.name] for each in fields(cls) if each.name in given})

    def __post_init__(self) -> None:
        places = [os.fspath(each) for each in (self.output, self.output_dir) if each is not None]
        if len(places) > 1:
            raise not_both(OUTPUT, OUTPUT_DIR)
        for place in places:
            if not place:
                raise UsageError("the output's name is empty")
            locate(place)  # A mistyped URL is an error of the whole command.
        if self.skip_existing and self.force:
            raise not_both(FORCE, SKIP_EXISTING)


@dataclass(frozen=True, kw_only=True)
class EncodeOptions(Settings, BatchOptions):
    """The target and model of `Settings`, the options of `BatchOptions`, and these.

    Attributes
    ----------
    each : bool
        One .tsvq file for every file below a folder, in a mirrored tree.
    by : {"study"}, optional
        One .tsvq file for every study below the inputs, named by its UID.
    relative_to : path, optional
        Keep each input's path below this folder under `output_dir`; with `by`, in the archives.
    exclude : sequence of str
        Shell patterns for the files and folders to pass over.
    update : bool
        Add to each archive what it lacks, or make it if there is none.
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
    """

    each: bool = False
    by: str | None = None
    relative_to: StrPath | None = None
    exclude: Sequence[str] = ()
    update: bool = False
    transcode: bool = False
    recompress: bool = False
    lossy_mammograms: bool = False
    keep_uids: bool = False
    embed_model: bool = False
    verify: bool = True

    def __post_init__(self) -> None:
        Settings.__post_init__(self)
        BatchOptions.__post_init__(self)
        patterns = (self.exclude,) if isinstance(self.exclude, str) else tuple(self.exclude)
        object.__setattr__(self, "exclude", patterns)
        self._check_layout()
        self._check_safety()

    def _check_layout(self) -> None:
        if self.by not in (None, "study"):
            raise UsageError("by must be 'study'")
        if self.each and self.by:
            raise not_both(EACH, BY_STUDY)
        if (self.each or self.by) and self.output is not None:
            asked = EACH if self.each else BY_STUDY
            raise UsageError(
                Message(asked, " writes many files: use ", OUTPUT_DIR, ", not ", OUTPUT)
            )
        if self.output is not None and os.fspath(self.output).endswith("/"):
            raise UsageError(Message(OUTPUT, " names a file; use ", OUTPUT_DIR, " for a folder"))
        if self.relative_to is not None and self.output_dir is None and not self.by:
            raise UsageError(Message(RELATIVE_TO, " needs ", OUTPUT_DIR))

    def _check_safety(self) -> None:
        if self.skip_existing and self.update:
            raise not_both(UPDATE, SKIP_EXISTING)
        if self.remove and not self.verify:
            raise UsageError(Message(REMOVE, " does not go with ", NO_VERIFY))
        if self.keeps_bytes and not self.lossless:
            raise needs_discarding("after lossy coding destroys the originals")
        if self.keeps_bytes and self.transcode:
            raise needs_discarding("after transcoding destroys the original bytes")

    @property
    def keeps_bytes(self) -> bool:
        """Whether PNG and gzipped files too must come back byte for byte, since they are to go."""
        return self.remove and not self.discard_originals

    @property
    def settings(self) -> Settings:
        return Settings(**{each.name: getattr(self, each.name) for each in fields(Settings)})

    @property
    def exact_settings(self) -> Settings:
        """The settings for whatever must stay exact."""
        return Settings(effort=self.effort, group=self.group)

    @property
    def changes_uids(self) -> bool:
        return not (self.lossless or self.keep_uids)


@dataclass(frozen=True, kw_only=True)
class DecodeOptions(BatchOptions):
    """The options of `BatchOptions`, and these.

    Attributes
    ----------
    model : Model, optional
        Looked at before the file's own folder and TSVQ_MODEL_PATH.
    selection : Selection
        Only these files are restored, and nothing else is decoded.
    format : {"original", "png"}
        "png" writes the pixels alone; several frames become a folder.
    partial : bool
        Write a PNG preview from the intact start of the file.
    salvage : bool
        Also write what is left of a damaged multi-frame file, as NAME.damaged.
    reference : path, optional
        The original file or folder, against which the error is measured afresh.
    """

    model: Model | None = None
    selection: Selection = field(default_factory=Selection)
    format: str = "original"
    partial: bool = False
    salvage: bool = False
    reference: StrPath | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format not in ("original", "png"):
            raise UsageError("format must be 'original' or 'png'")
        if self.partial and (self.selection or self.reference):
            raise UsageError(Message(PARTIAL, " does not go with a selector or a reference"))
        if self.remove and (self.pictures or self.selection):
            raise UsageError(Message(REMOVE, " needs everything restored: no selector and no PNG"))

    @property
    def pictures(self) -> bool:
        return self.partial or self.format == "png"


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(BatchOptions):
    """The catalog, threads and scheduler of `BatchOptions`, and these.

    Attributes
    ----------
    model : Model, optional
    quick : bool
        Check the checksums, and decode nothing.
    older_than : float, optional
        Take only the catalog's archives that have not passed for so many days, oldest first.
    """

    model: Model | None = None
    quick: bool = False
    older_than: float | None = None

    def __post_init__(self) -> None:
        if self.older_than is not None and not self.older_than >= 0:
            raise UsageError("older-than must be a number of days, from 0")
        if self.older_than is not None and self.catalog is None:
            raise UsageError(Message(option("older_than", "--older-than"), " needs ", CATALOG))


def not_both(first: str, second: str) -> UsageError:
    return UsageError(Message("give ", first, " or ", second, ", not both"))


def needs_discarding(loss: str) -> UsageError:
    return UsageError(Message(REMOVE, f" {loss}, so it needs ", DISCARD_ORIGINALS))
