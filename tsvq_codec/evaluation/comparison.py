"""Compares images with what became of them, in files, folders or archives."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tsvq_codec.archive.archive import Archive, open_archive
from tsvq_codec.archive.read.files import Assembler
from tsvq_codec.archive.read.restoration import Restoration
from tsvq_codec.codecs.canvas import Range
from tsvq_codec.codecs.memory import threads_that_fit
from tsvq_codec.codecs.peak import span_of
from tsvq_codec.codecs.quality import Quality, SliceErrors
from tsvq_codec.container.framing import MAGIC
from tsvq_codec.errors import InputError, TsvqError, describe_error
from tsvq_codec.evaluation import wording
from tsvq_codec.evaluation.inspection import group_bits
from tsvq_codec.evaluation.metrics import SliceSums, figures
from tsvq_codec.evaluation.pictures import Window, draw_slice, parse_window
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.reading import Display, find_series, image_in, open_image, read_display
from tsvq_codec.formats.series import Run, Series, load_group
from tsvq_codec.messages import Message
from tsvq_codec.options import ModelLike, as_model
from tsvq_codec.storage.locate import locate, shown
from tsvq_codec.storage.source import Source, StrPath
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location
from tsvq_codec.threads import Progress, local_workers, no_progress, thread_count, thread_map
from tsvq_codec.trees.tree import Reals
from tsvq_codec.vectors.background import Pixels, extent, find_background

_MOST_THREADS = 8  # each holds a group and its counterpart
_COPIES_IN_FLIGHT = 4  # of a file's pixels, for each thread, with those that wait their turn
_MOST_KEPT_BYTES = 1 << 27  # of decoded originals, between finding the peak and measuring
_LARGEST_CONVERTED = 1 << 20  # keeps sums of squares within 64 bits

Opener = Callable[[], Image]


class _Slice(NamedTuple):
    run: Run  # of the original's one frame
    display: Display
    sums: SliceSums
    background_changed: bool


@dataclass(frozen=True)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    fields : dict
        Those of ``tsvq compare --json``.
    slices : list of dict
        Each slice's ``name`` and ``frame``, with its own figures.
    picture : bytes or None
        A PNG file of the worst slice, if one was asked for.
    """

    fields: dict[str, Any]
    slices: list[dict[str, Any]]
    picture: bytes | None


def compare(
    original: StrPath,
    other: StrPath,
    *,
    model: ModelLike = None,
    picture: bool = False,
    window: str | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Comparison:
    """Measure error, SSIM, bias, noise and the contrast of small details; find the worst slice.

    Parameters
    ----------
    original : path
        An image file, or a folder.
    other : path
        A file, a folder with the same names below it, or a .tsvq file of either.
    model : Model or path, optional
        For a .tsvq file whose model is not built in, embedded or beside it.
    picture : bool
        Also draw the worst slice.
    window : str, optional
        For the picture: "lung", "soft-tissue", "bone", "brain" or "CENTRE,WIDTH".
    threads : int, optional
    progress : callable, optional
    """
    level, threads = parse_window(window), min(thread_count(threads), _MOST_THREADS)
    all_series, skipped = find_series([original])
    if not all_series:
        raise InputError(f"no images in {original}")
    names = [_name(image) for series in all_series for image in series.images]
    others = _Counterparts(locate(original), names, locate(other), as_model(model))
    if not others.entries:
        like = f"those in {original}" if len(names) > 1 else original
        raise InputError(f"{shown(other)} has no file named like {like}")
    originals = _Originals(all_series, threads)
    slices = _measure_all(originals, others, threads, progress)
    if not slices:
        raise next(iter(originals.unusable.values()))
    hounsfield = all(one.display.modality == "CT" for one in slices)
    scaled = [(one.display.rescale[0] if hounsfield else 1.0, one.sums) for one in slices]
    each = [
        {"name": _name(one.run.image), "frame": one.run.first + 1, **figures([sums])}
        for one, sums in zip(slices, scaled, strict=True)
    ]
    worst, drawn = int(np.argmin([one["psnr"] or math.inf for one in each])), None
    if picture:
        caption = wording.slice_caption(each[worst], hounsfield)
        drawn = _draw(slices[worst], others, level, caption, threads)
    fields = {
        "input": shown(original),
        "other": shown(other),
        "slices": len(slices),
        "units": "HU" if hounsfield else "stored",
        **figures(scaled),
        "worst": each[worst] if each[worst]["max_error"] else None,
        "background_changed": any(one.background_changed for one in slices),
        "skipped": skipped + len(originals.unusable),
        "missing": sorted(set(names) - others.entries.keys()),
    }
    return Comparison(fields, each, drawn)


def _name(image: Image) -> str:
    return image.source.name or image.source.path.name


class _Originals:
    """The originals, after a first reading that finds each series' peak.

    Those that are slow to read are kept for the second, as far as there is room.
    """

    def __init__(self, all_series: list[Series], threads: int) -> None:
        self.unusable: dict[str, Unmodelled] = {}
        self.runs: dict[str, list[Run]] = defaultdict(list)
        self._kept: dict[tuple[str, int], Pixels] = {}
        self._room_bytes = _MOST_KEPT_BYTES
        runs = [run for series in all_series for group in series.groups for run in group]
        ranges: dict[str, list[Range | None]] = defaultdict(list)
        for run, found in zip(runs, thread_map(self._range_of, runs, threads), strict=True):
            self.runs[_name(run.image)].append(run)
            ranges[_name(run.image)].append(found)
        self.peaks: dict[str, int] = {}
        for series in all_series:
            names = list(map(_name, series.images))
            peak = span_of(found for name in names for found in ranges[name])
            self.peaks |= dict.fromkeys(names, peak)

    def load(self, run: Run) -> Pixels:
        kept = self._kept.pop((_name(run.image), run.first), None)
        return load_group([run]) if kept is None else kept

    def _range_of(self, run: Run) -> Range | None:
        try:
            pixels = load_group([run])
        except Unmodelled as error:
            self.unusable[_name(run.image)] = error
            return None
        if run.image.pixel_start is None and pixels.nbytes <= self._room_bytes:
            self._kept[_name(run.image), run.first] = pixels
            self._room_bytes -= pixels.nbytes
        return extent(pixels, find_background(pixels, run.image.padding))


class _Counterparts:
    """What stands in `other` for each name below the `original` folder, or for that one file.

    `entries` has, for each name that was found, a file and its entry: the name within it if it is
    a folder archive, "" if it is another .tsvq file, and None if it is the image itself.
    """

    def __init__(
        self, original: Location, names: Sequence[str], other: Location, model: ModelLike
    ) -> None:
        self._model = model
        self.entries: dict[str, tuple[Location, str | None]] = {}
        if other.is_folder():
            for name in names:
                if (other / name).stat():
                    self.entries[name] = other / name, None
                elif (other / f"{name}{ARCHIVE_SUFFIX}").stat():
                    self.entries[name] = other / f"{name}{ARCHIVE_SUFFIX}", ""
            return
        held, is_archive = None, _is_archive(other)
        if is_archive:
            with self._archive(other) as archive:
                held = set(archive.names) if archive.is_folder else None
        if original.is_folder():
            if held is None:
                raise InputError(f"{original} is a folder, and {other} is one file")
            self.entries = {name: (other, name) for name in names if name in held}
        elif held is None:
            self.entries[names[0]] = other, "" if is_archive else None
        else:
            # One file is found by the longest end of its path that the archive has.
            parts = str(original.absolute()).split("/")
            ends = ("/".join(parts[start:]) for start in range(1, len(parts)))
            if entry := next((end for end in ends if end in held), None):
                self.entries[names[0]] = other, entry

    def openers(self, names: list[str], threads: int) -> Generator[tuple[str, Opener], None, None]:
        """Each name with a function that gives its counterpart, in the order that is quickest."""
        if by_entry := {entry: name for name in names if (entry := self.entries[name][1])}:
            for entry, opener in self._restored(self.entries[names[0]][0], list(by_entry), threads):
                yield by_entry[entry], opener
        else:
            for name in names:
                yield name, partial(self._open, name, max(1, threads // len(names)))

    def bits(self, name: str, frame: int) -> Reals | None:
        """The bits that a lossy codec spent on each pixel of a frame."""
        file, entry = self.entries[name]
        if entry is None:
            return None
        with self._archive(file) as archive:
            found = Assembler(archive).group_of_frame(entry, frame)
            bits = group_bits(found[0], archive.find_model) if found else None
        return None if found is None or bits is None else bits[found[1]]

    def _open(self, name: str, threads: int) -> Image:
        file, entry = self.entries[name]
        if entry is None:
            return open_image(str(file))
        [(_, opener)] = self._restored(file, [entry], threads)
        return opener()

    def _restored(
        self, file: Location, entries: list[str], threads: int
    ) -> Iterator[tuple[str, Opener]]:
        with self._archive(file) as archive:
            restoration = Restoration(archive, threads, entries)
            with closing(restoration.files()) as files:
                for names, parts in files:
                    source = Source.of_bytes(b"".join(parts))
                    for name in names:
                        shown_as = f"{file}: {name.path}".removesuffix(": ")
                        yield name.path, partial(image_in, source, shown_as)
            if restoration.lost:
                raise next(iter(restoration.lost.values()))

    @contextmanager
    def _archive(self, file: Location) -> Iterator[Archive]:
        try:
            with open_archive(file, self._model) as archive:
                if archive.is_array:
                    raise InputError("it holds an array, not image files")
                yield archive
        except TsvqError as error:
            raise InputError(Message(f"{file}: ", describe_error(error))) from None


def _is_archive(file: Location) -> bool:
    """A pipe is refused later, without a read that would block."""
    if file.is_stream:
        return False
    with file.open() as opened:
        return opened.read_at(0, len(MAGIC)) == MAGIC


def _measure_all(
    originals: _Originals, others: _Counterparts, threads: int, progress: Progress
) -> list[_Slice]:
    """In the order of the originals."""
    names = [name for name in others.entries if name not in originals.unusable]
    # A restored file is held whole, so large ones are taken one at a time, each on all the threads.
    images = [originals.runs[name][0].image for name in names]
    largest = max((image.shape[0] * image.frame_bytes for image in images), default=0)
    side_by_side = min(threads_that_fit(threads, _COPIES_IN_FLIGHT * largest), max(len(names), 1))

    def measure_file(job: tuple[str, Opener]) -> tuple[str, list[_Slice]]:
        name, other, runs = job[0], job[1](), originals.runs[job[0]]
        display, peak = read_display(runs[0].image), originals.peaks[name]

        def measure_run(run: Run) -> list[_Slice]:
            return list(_measure(run, originals.load(run), other, display, peak))

        parts = thread_map(measure_run, runs, threads // side_by_side)
        return name, [one for part in parts for one in part]

    results: dict[str, list[_Slice]] = {}
    with (
        closing(others.openers(names, threads)) as jobs,
        local_workers(side_by_side, len(names)) as workers,
    ):
        for name, slices in workers.map(measure_file, jobs):
            results[name] = slices
            progress(len(results) / len(names))
    return [one for name in names for one in results[name]]


def _draw(
    one: _Slice, others: _Counterparts, level: Window | None, caption: list[str], threads: int
) -> bytes:
    run, name = one.run, _name(one.run.image)
    [(_, opener)] = others.openers([name], threads)
    pair = load_group([run])[0], _load_other(run, opener(), one.display)[0]
    bits = others.bits(name, run.first)
    return draw_slice(*pair, bits, run.image.padding, one.display, level, caption)


def _measure(
    run: Run, originals: Pixels, other: Image, display: Display, peak: int
) -> Iterator[_Slice]:
    others, changed = _load_other(run, other, display), np.zeros(run.frames, bool)
    background = find_background(originals, run.image.padding)
    if background is not None:
        changed = (background & (originals != others)).any(axis=(1, 2, 3))
        others = np.where(background, originals, others) if changed.any() else others
    for index, numbers in enumerate(SliceErrors.of(originals, others, background).by_slice):
        sums = SliceSums(Quality(*numbers, peak))
        masks = np.zeros(originals.shape[1:], bool) if background is None else background[index]
        for planes in zip(originals[index], others[index], masks, strict=True):
            sums.add_plane(*planes)
        yield _Slice(Run(run.image, run.first + index, 1), display, sums, bool(changed[index]))


def _load_other(run: Run, other: Image, display: Display) -> Pixels:
    """In the original's stored units, since another tool may have chosen another rescale."""
    image = run.image
    rescalable = not (image.layout.png or other.layout.png)
    if image.shape != other.shape or not (rescalable or image.dtype == other.dtype):
        first, second = (f"{'x'.join(map(str, i.shape))} {i.dtype}" for i in (image, other))
        raise InputError(f"{_name(image)} differs in size or type: {first} against {second}")
    pixels = load_group([run._replace(image=other)])
    # Only files of one format are sure to mean the same by their rescale and their colour space.
    theirs = read_display(other) if rescalable and image.format == other.format else display
    if theirs.photometric != display.photometric:
        raise InputError(
            f"{_name(image)} differs in colour space: {display.photometric[:16]} against"
            f" {theirs.photometric[:16]}"
        )
    if (theirs.rescale, other.layout.offset) == (display.rescale, image.layout.offset):
        return pixels
    (slope, intercept), (own_slope, own_intercept) = theirs.rescale, display.rescale
    values = (pixels + float(other.layout.offset)) * slope + intercept
    stored = (values - own_intercept) / own_slope - image.layout.offset
    return np.asarray(np.rint(stored).clip(-_LARGEST_CONVERTED, _LARGEST_CONVERTED), np.int32)
