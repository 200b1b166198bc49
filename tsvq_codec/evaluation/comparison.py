"""Compares images with what became of them."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.codecs.canvas import Range
from tsvq_codec.codecs.peak import span_of
from tsvq_codec.codecs.quality import Quality, SliceErrors, pooled_psnr
from tsvq_codec.errors import InputError
from tsvq_codec.evaluation import wording
from tsvq_codec.evaluation.counterparts import Counterpart, Finder
from tsvq_codec.evaluation.metrics import Fidelity
from tsvq_codec.evaluation.windows import parse_window
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.reading import Display, find_series, read_display
from tsvq_codec.formats.series import Run, Series, load_group
from tsvq_codec.storage.source import StrPath
from tsvq_codec.storage.temporary import temporary
from tsvq_codec.threads import Progress, no_progress, thread_count, thread_map
from tsvq_codec.vectors.background import Pixels, extent, find_background

_MOST_THREADS = 8  # each holds a group and its counterpart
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
    with temporary(folder=True) as scratch:
        found = Finder(scratch, model, threads).find(Path(original), names, Path(other))
        if not found:
            raise InputError(
                f"{other} has no file named like {'those in ' * (len(names) > 1)}{original}"
            )
        results, unusable = _measure_all(all_series, found, min(threads, _MOST_THREADS), progress)
        if not results:
            raise next(iter(unusable.values()))
        worst = max(results, key=lambda one: -(one.quality.psnr or math.inf))
        hounsfield = all(one.display.modality == "CT" for one in results)
        drawn = None
        if picture:
            from tsvq_codec.evaluation.slice_picture import draw_slice

            run, counterpart = Run(worst.image, worst.frame, 1), found[_name(worst.image)]
            pair = load_group([run])[0], _load_other(run, counterpart, worst.display)[0]
            bits = counterpart.bits(worst.frame, model)
            caption = wording.slice_caption(_slice_fields(worst, hounsfield), hounsfield)
            drawn = draw_slice(*pair, bits, worst.image.padding, worst.display, level, caption)
    slices = [_slice_fields(one, hounsfield) for one in results]
    fields = {
        "input": os.fspath(original),
        "other": os.fspath(other),
        "slices": len(results),
        "units": "HU" if hounsfield else "stored",
        **_figures(results, hounsfield),
        "worst": _slice_fields(worst, hounsfield) if worst.quality.max_error else None,
        "background_changed": any(one.background_changed for one in results),
        "skipped": skipped + len(unusable),
        "missing": sorted(set(names) - found.keys()),
    }
    return Comparison(fields, slices, drawn)


def _name(image: Image) -> str:
    return image.source.name or image.source.path.name


def _measure_all(
    all_series: list[Series], found: dict[str, Counterpart], threads: int, progress: Progress
) -> tuple[list[SliceResult], dict[str, Unmodelled]]:
    """Each slice's result, and by name the errors of the originals that cannot be decoded.

    The originals are read once for each series' peak, and again to be measured. Those that are
    slow to read are kept in between, as far as there is room.
    """
    groups = [(number, runs) for number, one in enumerate(all_series) for runs in one.groups]
    ranges: list[list[Range | None]] = [[] for _ in all_series]
    unusable: dict[str, Unmodelled] = {}
    kept: dict[tuple[int, int], Pixels] = {}
    room, done = _MOST_KEPT_BYTES, count(1)

    def find_range(index: int) -> None:
        nonlocal room
        number, runs = groups[index]
        for place, run in enumerate(runs):
            try:
                pixels = load_group([run])
            except Unmodelled as error:
                unusable[_name(run.image)] = error
                continue
            ranges[number].append(extent(pixels, find_background(pixels, run.image.padding)))
            if run.image.pixel_start is None and pixels.nbytes <= room:
                kept[index, place] = pixels
                room -= pixels.nbytes

    def measure(index: int) -> list[SliceResult]:
        number, runs = groups[index]
        results = []
        for place, run in enumerate(runs):
            if (name := _name(run.image)) in found and name not in unusable:
                pixels = kept.pop((index, place)) if (index, place) in kept else load_group([run])
                results += _measure(run, pixels, found[name], peaks[number])
        progress(next(done) / len(groups))
        return results

    thread_map(find_range, range(len(groups)), threads)
    peaks = list(map(span_of, ranges))
    parts = thread_map(measure, range(len(groups)), threads)
    return [one for part in parts for one in part], unusable


def _measure(run: Run, originals: Pixels, counterpart: Counterpart, peak: int) -> list[SliceResult]:
    display = read_display(run.image)
    others = _load_other(run, counterpart, display)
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


def _load_other(run: Run, counterpart: Counterpart, display: Display) -> Pixels:
    """In the original's stored units, since another tool may have chosen another rescale."""
    image, other = run.image, counterpart.open()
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
