"""Holds some images back from training, and measures the new model on them."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsvq_codec.codecs.group_encoder import CodedGroup, encode_group
from tsvq_codec.codecs.quality import Quality, pooled_psnr
from tsvq_codec.codecs.rate_search import search_rate
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.background import Padding, Pixels

_WANTED_SHARE = 0.1  # of the samples, to hold back
_MOST_SHARE = 1 / 3
_MOST_MEASURED_GROUPS = 8
_MOST_CODERS = 2  # groups in memory at once
# The sizes that the transform codec is tried at, in octaves from the model's own.
_OCTAVES = np.linspace(-6, 2, 8 * 256 + 1)
_ERROR_POWER = -2.0  # the squared error goes about as the bytes to this power
_CLOSE_ENOUGH = 0.97  # of the model's error


@dataclass(frozen=True)
class Split:
    training: list[TrainingGroup]
    held_back: list[TrainingGroup]
    by_patient: bool  # whether the two have no patient in common, as far as the headers say

    @property
    def measured(self) -> list[TrainingGroup]:
        """As many of the held-back groups as it is worth coding."""
        return self.held_back[:: len(self.held_back) // (_MOST_MEASURED_GROUPS + 1) + 1]


def hold_back(groups: Sequence[TrainingGroup], patients: Sequence[str], seed: int) -> Split:
    """Whole patients if there are enough; else whole groups; else the end of the largest group.

    `patients` has each group's, or an empty string where that is not known.
    """
    rng = np.random.default_rng(seed)
    sizes = [math.prod(group.shape) for group in groups]
    known: list[Hashable] = [patient or None for patient in patients]
    numbers: list[Hashable] = list(range(len(groups)))
    for owners, by_patient in ((known, True), (numbers, False)):
        if chosen := _choose(owners, sizes, rng):
            kept = [group for number, group in enumerate(groups) if number not in chosen]
            return Split(kept, [groups[number] for number in sorted(chosen)], by_patient)
    largest = max(groups, key=lambda group: (group.shape[0], math.prod(group.shape)))
    kept, slices = [group for group in groups if group is not largest], largest.shape[0]
    if slices < 1 / _MOST_SHARE:
        return Split(list(groups), [], False)
    first = slices - math.ceil(slices * _WANTED_SHARE)
    return Split([*kept, _part(largest, 0, first)], [_part(largest, first, slices)], False)


def _choose(owners: list[Hashable], sizes: list[int], rng: np.random.Generator) -> set[int]:
    """The groups of some owners, drawn until they are enough. None is no owner."""
    owned = defaultdict(list)
    for number, owner in enumerate(owners):
        if owner is not None:
            owned[owner].append(number)
    candidates, total = list(owned.values()), sum(sizes)
    chosen: set[int] = set()
    held = 0
    for index in rng.permutation(len(candidates)):
        size = sum(sizes[number] for number in candidates[index])
        if held < _WANTED_SHARE * total and held + size <= _MOST_SHARE * total:
            chosen.update(candidates[index])
            held += size
    return chosen


def _part(group: TrainingGroup, start: int, end: int) -> TrainingGroup:
    shape = (end - start, *group.shape[1:])
    return replace(group, shape=shape, load=lambda: group.load()[start:end])


def measure(model: Model, split: Split, threads: int) -> dict[str, Any] | None:
    """The held-back images' bytes under the model, and under the built-in one at equal error."""
    groups = split.measured
    if not groups:
        return None

    def code(group: TrainingGroup) -> tuple[int, int, list[Quality]]:
        pixels = group.load()
        own = encode_group(pixels, group.padding, Settings(model=model), Goal())
        built_in_bytes = _built_in_bytes(pixels, group.padding, own)
        return len(own.data), built_in_bytes, own.header.slice_qualities

    results = thread_map(code, groups, min(threads, _MOST_CODERS))
    own, built_in, qualities = zip(*results, strict=True)
    slices = sum(group.shape[0] for group in groups)
    pixels = sum(math.prod(group.shape) // group.shape[1] for group in groups)
    saved = sum(built_in) - sum(own)
    return {
        "images": slices,
        "by_patient": split.by_patient,
        "bytes": sum(own),
        "built_in_bytes": sum(built_in),
        "bpp": 8 * sum(own) / pixels,
        "psnr": pooled_psnr([quality for group in qualities for quality in group]),
        "repaid_after": math.ceil(len(model.data) * slices / saved) if saved > 0 else None,
    }


def _built_in_bytes(pixels: Pixels, padding: Padding, own: CodedGroup) -> int:
    """What the built-in transform codec needs for no more squared error than `own` has."""
    error = _squared_error(own)

    def trial(index: int) -> tuple[float, int]:
        goal = Goal(max_bytes=int(len(own.data) * 2 ** _OCTAVES[index]))
        coded = encode_group(pixels, padding, Settings(rate=1), goal)
        if len(coded.data) > (goal.max_bytes or 0):  # too few bytes, so it was kept exact
            return 2.0, len(coded.data)
        return _squared_error(coded) / error, len(coded.data)

    start = int(np.searchsorted(_OCTAVES, -0.2))
    found = search_rate(trial, _OCTAVES, start, _ERROR_POWER, _CLOSE_ENOUGH) if error else None
    if found is None:
        return len(encode_group(pixels, padding, Settings(), Goal()).data)
    # What is left of the error is made up along the measured slope.
    return round(found.result * math.pow(max(found.share, _CLOSE_ENOUGH), -1 / found.slope))


def _squared_error(coded: CodedGroup) -> int:
    return Quality.total(coded.header.slice_qualities).squared_error
