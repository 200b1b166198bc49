"""Compares images with what became of them."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.codecs.canvas import Range
from tsvq_codec.codecs.memory import threads_that_fit
from tsvq_codec.codecs.peak import span_of
from tsvq_codec.codecs.quality import Quality, SliceErrors, pooled_psnr
from tsvq_codec.errors import InputError
from tsvq_codec.evaluation import wording
from tsvq_codec.evaluation.counterparts import Counterparts, Opener
from tsvq_codec.evaluation.metrics import Fidelity
from tsvq_codec.evaluation.windows import Window, parse_window
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.reading import Display, find_series, read_display
from tsvq_codec.formats.series import Run, Series, load_group
from tsvq_codec.storage.source import StrPath
from tsvq_codec.threads import Progress, local_workers, no_progress, thread_count, thread_map
from tsvq_codec.vectors.background import Pixels, extent, find_background

_MOST_THREADS = 8  # each holds a group and its counterpart
_COPIES_IN_FLIGHT = 4  # of a file's pixels, for each thread, with those that wait their turn
_MOST_KEPT_BYTES = 1 << 27  # of decoded originals, between finding the peak and measuring
_LARGEST_CONVERTED = 1 << 20  # keeps sums of squares within 64 bits


@dataclass(frozen=True)
class SliceResult:
    image: Image
    frame: int
    display: Display
    quality: Quality
    fidelity: Fidelity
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
    level, model, threads = parse_window(window), as_model(model), thread_count(threads)
    all_series, skipped = find_series([original])
    if not all_series:
        raise InputError(f"no images in {original}")
    names = [_name(image) for series in all_series for image in series.images]
    counterparts = Counterparts(Path(original), names, Path(other), model)
    if not counterparts.found:
        raise InputError(
            f"{other} has no file named like {'those in ' if names[1:] else ''}{original}"
        )
    originals = _Originals(all_series, min(threads, _MOST_THREADS))
    results = _measure_all(originals, counterparts, min(threads, _MOST_THREADS), progress)
    if not results:
        raise next(iter(originals.unusable.values()))
    worst = max(results, key=lambda one: -(one.quality.psnr or math.inf))
    hounsfield = all(one.display.modality == "CT" for one in results)
    drawn = _draw(worst, counterparts, level, hounsfield, threads) if picture else None
    slices = [_slice_fields(one, hounsfield) for one in results]
    fields = {
        "input": os.fspath(original),
        "other": os.fspath(other),
        "slices": len(results),
        "units": "HU" if hounsfield else "stored",
        **_figures(results, hounsfield),
        "worst": _slice_fields(worst, hounsfield) if worst.quality.max_error else None,
        "background_changed": any(one.background_changed for one in results),
        "skipped": skipped + len(originals.unusable),
        "missing": sorted(set(names) - counterparts.found.keys()),
    }
    return Comparison(fields, slices, drawn)


def _name(image: Image) -> str:
    return image.source.name or image.source.path.name


class _Originals:
    """The originals, after a first reading that finds each series' peak.

    Those that are slow to read are kept for the second, as far as there is room.
    """

    def __init__(self, all_series: list[Series], threads: int) -> None:
        self.unusable: dict[str, Unmodelled] = {}
        self.images = {_name(image): image for series in all_series for image in series.images}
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


def _measure_all(
    originals: _Originals, counterparts: Counterparts, threads: int, progress: Progress
) -> list[SliceResult]:
    """In the order of the originals."""
    names = [name for name in counterparts.found if name not in originals.unusable]
    # A restored file is held whole, so large ones are taken one at a time, each on all the threads.
    images = [originals.images[name] for name in names]
    largest = max((image.shape[0] * image.frame_bytes for image in images), default=0)
    side_by_side = min(threads_that_fit(threads, _COPIES_IN_FLIGHT * largest), max(len(names), 1))

    def measure_file(job: tuple[str, Opener]) -> tuple[str, list[SliceResult]]:
        name, other = job[0], job[1]()
        display, peak = read_display(originals.images[name]), originals.peaks[name]

        def measure_run(run: Run) -> list[SliceResult]:
            return _measure(run, originals.load(run), other, display, peak)

        parts = thread_map(measure_run, originals.runs[name], threads // side_by_side)
        return name, [one for part in parts for one in part]

    results: dict[str, list[SliceResult]] = {}
    with (
        closing(counterparts.openers(names, threads)) as jobs,
        local_workers(side_by_side, len(names)) as workers,
    ):
        for name, slices in workers.map(measure_file, jobs):
            results[name] = slices
            progress(len(results) / len(names))
    return [one for name in names for one in results[name]]


def _draw(
    one: SliceResult,
    counterparts: Counterparts,
    level: Window | None,
    hounsfield: bool,
    threads: int,
) -> bytes:
    from tsvq_codec.evaluation.slice_picture import draw_slice

    run, name = Run(one.image, one.frame, 1), _name(one.image)
    [(_, opener)] = counterparts.openers([name], threads)
    pair = load_group([run])[0], _load_other(run, opener(), one.display)[0]
    caption = wording.slice_caption(_slice_fields(one, hounsfield), hounsfield)
    bits = counterparts.bits(name, one.frame)
    return draw_slice(*pair, bits, one.image.padding, one.display, level, caption)


def _measure(
    run: Run, originals: Pixels, other: Image, display: Display, peak: int
) -> list[SliceResult]:
    others = _load_other(run, other, display)
    background = find_background(originals, run.image.padding)
    changed = np.zeros(run.frames, bool)
    if background is not None:
        changed = (background & (originals != others)).any(axis=(1, 2, 3))
        others = np.where(background, originals, others) if changed.any() else others
    results = []
    for index, numbers in enumerate(SliceErrors.of(originals, others, background).by_slice):
        mask = None if background is None else background[index]
        fidelity = Fidelity.of(originals[index], others[index], mask, peak)
        quality, frame = Quality(*numbers, peak), run.first + index
        results.append(
            SliceResult(run.image, frame, display, quality, fidelity, bool(changed[index]))
        )
    return results


def _load_other(run: Run, other: Image, display: Display) -> Pixels:
    """In the original's stored units, since another tool may have chosen another rescale."""
    image = run.image
    rescalable = not (image.layout.png or other.layout.png)
    if image.shape != other.shape or not (rescalable or image.dtype == other.dtype):
        first, second = (f"{'x'.join(map(str, i.shape))} {i.dtype}" for i in (image, other))
        raise InputError(f"{_name(image)} differs in size or type: {first} against {second}")
    pixels = load_group([run._replace(image=other)])
    # Only files of one format are sure to mean the same by their rescale and their colour space.
    shown = read_display(other) if rescalable and image.format == other.format else display
    if shown.photometric != display.photometric:
        raise InputError(
            f"{_name(image)} differs in colour space: {display.photometric[:16]} against"
            f" {shown.photometric[:16]}"
        )
    if (shown.rescale, other.layout.offset) == (display.rescale, image.layout.offset):
        return pixels
    (slope, intercept), (own_slope, own_intercept) = shown.rescale, display.rescale
    values = (pixels + float(other.layout.offset)) * slope + intercept
    stored = (values - own_intercept) / own_slope - image.layout.offset
    return np.asarray(np.rint(stored).clip(-_LARGEST_CONVERTED, _LARGEST_CONVERTED), np.int32)


def _figures(results: Sequence[SliceResult], hounsfield: bool) -> dict[str, Any]:
    scales = [one.display.rescale[0] if hounsfield else 1.0 for one in results]
    qualities = list(zip(scales, (one.quality for one in results), strict=True))
    fidelities = list(zip(scales, (one.fidelity for one in results), strict=True))
    samples = max(sum(one.quality.samples for one in results), 1)
    windows = sum(one.fidelity.windows for one in results)
    biases = [scale * each.worst_region_bias for scale, each in fidelities if each.regions]
    variance_before = sum(scale**2 * each.variance_before for scale, each in fidelities)
    variance_after = sum(scale**2 * each.variance_after for scale, each in fidelities)
    contrast_before = sum(abs(scale) * each.contrast_before for scale, each in fidelities)
    contrast_after = sum(abs(scale) * each.contrast_after for scale, each in fidelities)
    return {
        "psnr": pooled_psnr([one.quality for one in results]),
        "peak": max(abs(scale) * each.peak for scale, each in qualities),
        "rmse": math.sqrt(
            sum(scale**2 * each.squared_error for scale, each in qualities) / samples
        ),
        "max_error": max(abs(scale) * each.max_error for scale, each in qualities),
        "ssim": sum(one.fidelity.ssim for one in results) / windows if windows else None,
        "mean_bias": sum(scale * each.error for scale, each in fidelities) / samples,
        "uniform_regions": sum(one.fidelity.regions for one in results),
        "worst_region_bias": max(biases, key=abs, default=None),
        "noise_change": math.sqrt(variance_after / variance_before) - 1
        if variance_before
        else None,
        "details": sum(one.fidelity.details for one in results),
        "contrast_kept": contrast_after / contrast_before if contrast_before else None,
    }


def _slice_fields(one: SliceResult, hounsfield: bool) -> dict[str, Any]:
    return {"name": _name(one.image), "frame": one.frame + 1, **_figures([one], hounsfield)}
