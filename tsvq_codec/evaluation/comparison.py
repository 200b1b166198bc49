"""Compares images with what became of them."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.codecs.quality import Quality, pooled_psnr
from tsvq_codec.errors import InputError
from tsvq_codec.evaluation.counterparts import Counterpart, Finder
from tsvq_codec.evaluation.metrics import slice_quality, ssim
from tsvq_codec.evaluation.windows import parse_window
from tsvq_codec.formats.image import Image, Unmodelled
from tsvq_codec.formats.reading import Display, find_series, open_image, read_display
from tsvq_codec.formats.series import Run, Series, load_group
from tsvq_codec.storage.source import StrPath
from tsvq_codec.storage.temporary import temporary
from tsvq_codec.threads import thread_count, thread_map
from tsvq_codec.vectors.background import Pixels, extent, find_background

_MOST_THREADS = 8  # each holds a group and its counterpart


@dataclass(frozen=True)
class SliceResult:
    image: Image
    frame: int
    display: Display
    quality: Quality
    ssim: float | None
    background_changed: bool


@dataclass(frozen=True)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    fields : dict
        Those of ``tsvq compare --json``.
    slices : list of dict
        Each slice's ``name``, ``frame``, ``psnr``, ``rmse``, ``max_error`` and ``ssim``.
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
    progress: Callable[[float], None] = lambda share_done: None,
) -> Comparison:
    """Measure PSNR, RMSE, maximum error and SSIM, and find the worst slice.

    Parameters
    ----------
    original : path
        A DICOM or PNG file, or a folder.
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
        drawn = None
        if picture:
            from tsvq_codec.evaluation.slice_picture import draw_slice

            run, counterpart = Run(worst.image, worst.frame, 1), found[_name(worst.image)]
            pair = load_group([run])[0], _load_other(run, counterpart, worst.display)[0]
            bits = counterpart.bits(worst.frame, model)
            drawn = draw_slice(*pair, bits, worst.image.padding, worst.display, level)
    hounsfield = all(one.display.modality == "CT" for one in results)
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
    all_series: list[Series],
    found: dict[str, Counterpart],
    threads: int,
    progress: Callable[[float], None],
) -> tuple[list[SliceResult], dict[str, Unmodelled]]:
    """Also the errors, by name, of the originals whose pixels cannot be decoded."""
    groups = [(number, runs) for number, one in enumerate(all_series) for runs in one.groups]
    values: list[list[int]] = [[] for _ in all_series]
    done: list[int] = []
    unusable: dict[str, Unmodelled] = {}

    def find_range(index: int) -> None:
        number, runs = groups[index]
        for run in runs:
            try:
                pixels = load_group([run])
            except Unmodelled as error:
                unusable[_name(run.image)] = error
            else:
                values[number] += extent(pixels, find_background(pixels, run.image.padding)) or ()

    def measure(index: int) -> list[SliceResult]:
        number, runs = groups[index]
        peak = max(values[number], default=0) - min(values[number], default=0)
        present = [run for run in runs if _name(run.image) in usable]
        results = [one for run in present for one in _measure(run, found[_name(run.image)], peak)]
        done.append(index)
        progress(len(done) / len(groups))
        return results

    thread_map(find_range, range(len(groups)), threads)
    usable = found.keys() - unusable.keys()
    parts = thread_map(measure, range(len(groups)), threads)
    return [one for part in parts for one in part], unusable


def _measure(run: Run, counterpart: Counterpart, peak: int) -> list[SliceResult]:
    display = read_display(run.image)
    originals, others = load_group([run]), _load_other(run, counterpart, display)
    backgrounds, results = find_background(originals, run.image.padding), []
    for index, (before, after) in enumerate(zip(originals, others, strict=True)):
        background = None if backgrounds is None else backgrounds[index]
        quality = slice_quality(before, after, background, peak)
        score = ssim(before, after, background, peak) if quality.max_error else 1.0
        changed = background is not None and bool((background & (before != after)).any())
        results.append(SliceResult(run.image, run.first + index, display, quality, score, changed))
    return results


def _load_other(run: Run, counterpart: Counterpart, display: Display) -> Pixels:
    """In the original's stored units, since another tool may have chosen another rescale."""
    image, other = run.image, open_image(counterpart.path)
    both_dicom = not (image.layout.png or other.layout.png)
    if image.shape != other.shape or not (both_dicom or image.dtype == other.dtype):
        first, second = (f"{'x'.join(map(str, i.shape))} {i.dtype}" for i in (image, other))
        raise InputError(f"{_name(image)} differs in size or type: {first} against {second}")
    pixels, shown = load_group([run._replace(image=other)]), read_display(other)
    if both_dicom and shown.photometric != display.photometric:
        raise InputError(
            f"{_name(image)} differs in colour space: {display.photometric[:16]} against"
            f" {shown.photometric[:16]}"
        )
    if not both_dicom or shown.rescale == display.rescale:
        return pixels
    (slope, intercept), (own_slope, own_intercept) = shown.rescale, display.rescale
    stored = (pixels * slope + (intercept - own_intercept)) / own_slope
    return np.asarray(np.rint(stored).clip(-(1 << 20), 1 << 20), np.int32)


def _figures(results: Sequence[SliceResult], hounsfield: bool) -> dict[str, Any]:
    scales = np.array([abs(one.display.rescale[0]) if hounsfield else 1.0 for one in results])
    qualities = [one.quality for one in results]
    squared, largest, peaks = np.array(
        [(each.squared_error, each.max_error, each.peak) for each in qualities], np.float64
    ).T
    total = Quality.total(qualities)
    scored = [(one.ssim, one.quality.samples) for one in results if one.ssim is not None]
    weight = sum(samples for _, samples in scored)
    return {
        "psnr": pooled_psnr(qualities),
        "peak": float((peaks * scales).max()),
        "rmse": math.sqrt(squared @ scales**2 / max(total.samples, 1)),
        "max_error": float((largest * scales).max()),
        "ssim": sum(score * samples for score, samples in scored) / weight if weight else None,
    }


def _slice_fields(one: SliceResult, hounsfield: bool) -> dict[str, Any]:
    return {"name": _name(one.image), "frame": one.frame + 1, **_figures([one], hounsfield)}
