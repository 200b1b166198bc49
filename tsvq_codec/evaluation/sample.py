"""Chooses the groups of slices on which a collection is judged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsvq_codec.evaluation.kinds import modality_code
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.reading import Display, read_display
from tsvq_codec.formats.series import Run, Series

_MOST_SAMPLES = 6 * 512 * 512  # that are coded of one group
_FEWEST_SLICES = 4  # so that prediction across slices still shows


@dataclass(frozen=True)
class Sample:
    runs: list[Run]
    weight: float  # the share of the collection's pixel bytes that it stands for
    display: Display

    @property
    def image(self) -> Image:
        return self.runs[0].image

    @property
    def kind(self) -> str:
        """The modality, as a code that can hold nothing else."""
        return modality_code(self.display.modality) or self.image.format


def pixel_bytes(runs: Sequence[Run]) -> int:
    return sum(run.frames * run.image.frame_bytes for run in runs)


def _middle(runs: list[Run]) -> list[Run]:
    """The middle slices of a large group, which code much as all of it does."""
    slices = [Run(run.image, run.first + frame, 1) for run in runs for frame in range(run.frames)]
    count = max(_MOST_SAMPLES // math.prod(runs[0].image.shape[1:]), _FEWEST_SLICES)
    start = (len(slices) - count) // 2
    return runs if start < 1 else slices[start : start + count]


def choose_samples(all_series: Sequence[Series], count: int, seed: int) -> list[Sample]:
    """At even steps through the collection's bytes, with like images next to each other."""
    ordered = sorted(all_series, key=lambda one: (one.images[0].dtype.str, one.shape[1:]))
    groups = [runs for series in ordered for runs in series.groups]
    weights = np.array([pixel_bytes(runs) for runs in groups], np.float64)
    weights /= weights.sum()
    if len(groups) > count:
        steps = (np.arange(count) + np.random.default_rng(seed).random()) / count
        hits = np.searchsorted(np.cumsum(weights[:-1]), steps)
        weights = np.bincount(hits, minlength=len(groups)) / count
    return [
        Sample(_middle(groups[index]), float(weights[index]), read_display(groups[index][0].image))
        for index in np.flatnonzero(weights)
    ]
