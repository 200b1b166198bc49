"""Pixels from files and folders, for training and measuring."""

from collections.abc import Iterable
from functools import partial

from tsvq_codec.codecs.group_header import is_wide
from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.errors import InputError
from tsvq_codec.formats.identify import FORMATS, identify
from tsvq_codec.formats.image import Display as Display
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.series import Series, form_series, load_group
from tsvq_codec.storage.listing import walk
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.locate import locate, shown
from tsvq_codec.storage.source import Source, StrPath, why_not_plain
from tsvq_codec.storage.sources import check_local


def open_image(path: StrPath) -> Image:
    """A file's description. Raises InputError if it has no pixels that tsvq can read."""
    return image_in(Source.of(_local(path).path), str(path))


def image_in(source: Source, shown_as: str) -> Image:
    """Like `open_image`. Errors call the file `shown_as`."""
    if reason := "a folder" if source.is_folder else why_not_plain(source.mode):
        raise InputError(f"{shown_as}: {reason}")
    found = identify(source)
    image = found.image or found.readable
    if image and not is_wide(image.dtype):
        return image
    reason = image.never_lossy if image else found.reason
    raise InputError(f"{shown_as}: no usable pixels: {reason}")


def _local(name: StrPath) -> LocalPath:
    try:
        return check_local(locate(name))
    except InputError as error:
        raise InputError(f"{shown(name)}: {error}") from None


def read_display(image: Image) -> Display:
    return FORMATS[image.format].display(image)


def may_show_text(image: Image) -> bool:
    """Whether the header gives reason to expect writing, perhaps a name, among the pixels."""
    return FORMATS[image.format].may_show_text(image)


def find_series(paths: Iterable[StrPath]) -> tuple[list[Series], int]:
    """The series of continuous-tone images among files and folders, and how many files are not.

    Only headers are read. A named file without such pixels is an error; in a folder it is counted.
    """
    images, skipped = [], 0
    for name in paths:
        if name == "":  # Path would take it for the current folder
            raise InputError("an input's name is empty")
        path = _local(name).path
        if not LocalPath(path).is_folder():
            images.append(open_image(path))
            if not images[-1].continuous_tone:
                raise InputError(f"{path}: no usable pixels: {images[-1].never_lossy}")
            continue
        listing = walk(path)
        skipped += len(listing.left_out) + len(listing.unreadable)
        for source in listing.files:
            try:
                found = identify(source)
                image = found.image or found.readable
            except (OSError, InputError):
                image = None
            if image and image.continuous_tone:
                images.append(image)
            else:
                skipped += 1
    return form_series(images), skipped


def training_groups(series: Series) -> list[TrainingGroup]:
    """Its groups, not yet loaded. Loading raises InputError if a decoder rejects a file."""
    _, channels, rows, columns = series.shape
    return [
        TrainingGroup(
            (sum(run.frames for run in runs), channels, rows, columns),
            series.images[0].padding,
            partial(load_group, runs),
        )
        for runs in series.groups
    ]
