"""Pixels from files and folders, for training and measuring."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import Header, parse_numbers, read_header
from tsvq_codec.formats.dicom.labels import decoded_as_rgb
from tsvq_codec.formats.identify import identify
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.series import Series, form_series, load_group
from tsvq_codec.storage.source import Source, StrPath, walk, why_not_plain


@dataclass(frozen=True)
class Display:
    """How stored values are meant to be shown. Nothing in it identifies a patient."""

    modality: str = ""  # empty for a PNG file
    photometric: str = "MONOCHROME2"
    rescale: tuple[float, float] = (1.0, 0.0)  # slope and intercept; to Hounsfield units for CT
    window: tuple[float, float] | None = None  # centre and width, in rescaled units


def open_image(path: StrPath) -> Image:
    """A file's description. Raises InputError if it has no pixels that tsvq can read."""
    source = Source.of(Path(path))
    if reason := "a folder" if source.is_folder else why_not_plain(source.mode):
        raise InputError(f"{path}: {reason}")
    found = identify(source)
    if found.image is None:
        raise InputError(f"{path}: no usable pixels: {found.reason}")
    return found.image


def read_display(image: Image) -> Display:
    if image.layout.png:
        return Display(photometric="RGB" if image.shape[1] == 3 else "MONOCHROME2")
    header = read_header(image.source)
    slope, intercept, centre, width = (
        _first_number(header, tag)
        for tag in (
            tags.RESCALE_SLOPE,
            tags.RESCALE_INTERCEPT,
            tags.WINDOW_CENTER,
            tags.WINDOW_WIDTH,
        )
    )
    converted = image.pixel_start is None and decoded_as_rgb(header)
    return Display(
        header.text(tags.MODALITY),
        "RGB" if converted else header.text(tags.PHOTOMETRIC),
        (slope or 1.0, intercept or 0.0),
        (centre, width) if centre is not None and width else None,
    )


def _first_number(header: Header, tag: int) -> float | None:
    """At the top level, or else in the functional groups of an enhanced image."""
    numbers = header.numbers(tag)
    if not numbers and header.elements.keys() & {tags.SHARED_GROUPS, tags.PER_FRAME_GROUPS}:
        start, end = next(header.nested(tag), (0, 0))
        numbers = parse_numbers(header.data[start:end])
    return numbers[0] if numbers else None


def find_series(paths: Iterable[StrPath]) -> tuple[list[Series], int]:
    """The series of continuous-tone images among files and folders, and how many files are not.

    Only headers are read. A named file without such pixels is an error; in a folder it is counted.
    """
    images, skipped = [], 0
    for name in paths:
        if name == "":  # Path would take it for the current folder
            raise InputError("an input's name is empty")
        path = Path(name)
        if not path.is_dir():
            images.append(open_image(path))
            if images[-1].never_lossy:
                raise InputError(f"{path}: no usable pixels: {images[-1].never_lossy}")
            continue
        tree = walk(path)
        skipped += len(tree.left_out) + len(tree.unreadable)
        for source in tree.files:
            try:
                image = identify(source).image
            except (OSError, InputError):
                image = None
            if image and not image.never_lossy:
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
