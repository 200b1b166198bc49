"""Codes a sample of a collection's images in every mode, and gives figures for all of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.codecs.settings import EFFORTS, Settings
from tsvq_codec.errors import InputError, describe_error
from tsvq_codec.evaluation.disk import Inventory, modality_code
from tsvq_codec.evaluation.pictures import Cropper
from tsvq_codec.evaluation.trials import Bench, Peer, Trial
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.reading import Display, read_display
from tsvq_codec.formats.series import Run, Series, form_series, load_group
from tsvq_codec.models.model import Model
from tsvq_codec.threads import Progress, thread_map
from tsvq_codec.trees.tree import Vectors

_MOST_SAMPLES = 6 * 512 * 512  # that are coded of one group
_FEWEST_SLICES = 4  # so that prediction across slices still shows
_BOUND = 2
_OTHER_EFFORTS = ("fast", "best")
_WARM_UP_SIDE = 64


@dataclass
class Sample:
    """Some slices of one group, and what `Modes.code_samples` finds by coding them."""

    runs: list[Run]
    weight: float  # the share of the collection's pixel bytes that it stands for
    display: Display
    # By target and codec; None if out of reach.
    trials: dict[tuple[str, str], Trial | None] = field(default_factory=dict)
    crops: dict[str, bytes] = field(default_factory=dict)  # PNG files, by target
    vectors: list[tuple[int, Vectors]] = field(default_factory=list)  # for the model's checks

    @property
    def image(self) -> Image:
        return self.runs[0].image

    @property
    def shape(self) -> Shape:
        return sum(run.frames for run in self.runs), *self.image.shape[1:]

    @property
    def kind(self) -> str:
        """The modality, as a code that can hold nothing else."""
        return modality_code(self.display.modality) or self.image.format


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
    sizes = [sum(run.frames * run.image.frame_bytes for run in runs) for runs in groups]
    weights = np.divide(sizes, sum(sizes))
    if len(groups) > count:
        steps = (np.arange(count) + np.random.default_rng(seed).random()) / count
        hits = np.searchsorted(np.cumsum(weights[:-1]), steps)
        weights = np.bincount(hits, minlength=len(groups)) / count
    return [
        Sample(_middle(groups[index]), float(weights[index]), read_display(groups[index][0].image))
        for index in np.flatnonzero(weights)
    ]


@dataclass(frozen=True)
class Modes:
    model: Model  # the lossy one
    ratios: Sequence[float]
    peers: Sequence[Peer]
    draws_vectors: bool
    seed: int

    def code_samples(
        self, inventory: Inventory, count: int, threads: int, progress: Progress
    ) -> list[Sample]:
        """A sample that cannot be read is left out, and noted in the inventory."""
        samples = choose_samples(form_series(inventory.images), count, self.seed)
        heaviest = max(samples, key=lambda sample: sample.weight, default=None)
        done: list[float] = []

        def run(sample: Sample) -> Sample | None:
            try:
                pixels = load_group(sample.runs)
            except (InputError, OSError) as error:
                inventory.unreadable.append(describe_error(error))
                return None
            times_decoding = bool(self.peers) or sample is heaviest
            self._code(sample, Bench(pixels, sample.image.padding, times_decoding))
            done.append(sample.weight)
            progress(sum(done))
            return sample

        return [sample for sample in thread_map(run, samples, threads) if sample]

    def _code(self, sample: Sample, bench: Bench) -> None:
        cropper = Cropper(sample.runs, sample.display, bench.pixels)
        trials, bounded = sample.trials, f"max-error {_BOUND}"
        lossy = {f"ratio {ratio:g}": ratio for ratio in self.ratios}
        # The first call of each kind loads and unpacks a model, which is not to be timed.
        warm_up = Bench(bench.pixels[:1, :, :_WARM_UP_SIDE, :_WARM_UP_SIDE].copy(), None)
        for settings in (*(Settings(effort=each) for each in EFFORTS), Settings(model=self.model)):
            warm_up.tsvq(settings)

        trials["lossless", "tsvq"] = default = bench.tsvq(Settings())[0]
        others = bench.at_efforts(default, _OTHER_EFFORTS)
        for effort, trial in zip(_OTHER_EFFORTS, others, strict=True):
            trials[f"lossless {effort}", "tsvq"] = trial
        trials[bounded, "tsvq"] = bench.tsvq(Settings(max_error=_BOUND))[0]
        if cropper.safe:
            sample.crops["original"] = cropper.png(bench.pixels)
        goals = []
        for target, ratio in lossy.items():
            trial, decoded = default, bench.pixels  # which is what `encode` keeps, if it fits
            if default.coded_bytes * ratio > bench.pixels.nbytes:
                trial, decoded = bench.tsvq(Settings(ratio=ratio, model=self.model))
            trials[target, "tsvq"] = trial
            goals.append(trial.quality)
            if cropper.safe:
                sample.crops[target] = cropper.png(decoded)
        for peer in self.peers:
            trials["lossless", peer.name] = lossless = bench.peer(peer.lossless)
            if peer.bounded:
                trials[bounded, peer.name] = bench.peer(peer.bounded(_BOUND))
            for target, found in zip(lossy, bench.peer_at(peer, lossless, goals), strict=True):
                trials[target, peer.name] = found
        if self.draws_vectors:
            from tsvq_codec.evaluation.trust import draw_vectors

            pixel_bits = 8 * bench.pixels.itemsize * bench.pixels.shape[1]
            rate = pixel_bits / self.ratios[len(self.ratios) // 2]
            sample.vectors = draw_vectors(
                self.model, bench.pixels, sample.image.padding, rate, sample.weight, self.seed
            )


def collection_rows(samples: Sequence[Sample], pixel_bytes: int) -> list[dict[str, Any]]:
    """A row for each target and codec that every sample reached, tsvq first."""
    if not samples:
        return []
    targets = list(dict.fromkeys(target for target, _ in samples[0].trials))
    keys = sorted(samples[0].trials, key=lambda key: targets.index(key[0]))
    rows = [row for key in keys if (row := _row(samples, *key))]
    own = {row["target"]: row["ratio"] for row in rows if row["codec"] == "tsvq"}
    for row in rows:
        row["size_over_tsvq"] = own[row["target"]] / row["ratio"]
        row["projected_bytes"] = round(pixel_bytes / row["ratio"])
    return rows


def _row(samples: Sequence[Sample], target: str, codec: str) -> dict[str, Any] | None:
    trials = [trial for each in samples if (trial := each.trials[target, codec])]
    if len(trials) < len(samples):
        return None
    # How many times each sample's bytes occur in the collection, but for a common factor.
    weights = np.array([each.weight for each in samples])
    values = np.array([math.prod(each.shape) for each in samples])
    copies = weights / (values * [each.image.dtype.itemsize for each in samples])
    pixels = copies * values / [each.shape[1] for each in samples]
    coded = copies @ [trial.coded_bytes for trial in trials]

    def mpixel_s(seconds: list[float]) -> float | None:
        timed_pixels = pixels[np.array(seconds) > 0].sum()
        return float(timed_pixels / (copies @ seconds) / 1e6) if timed_pixels else None

    # Errors are pooled as shares of each sample's own peak, so that an exact sample counts too.
    relative = [(trial.quality.rmse / max(trial.quality.peak, 1)) ** 2 for trial in trials]
    error = float(np.average(relative, weights=weights))
    interpolated = codec != "tsvq" and target.startswith("ratio")
    return {
        "target": target,
        "codec": codec,
        "ratio": float(sum(weights) / coded),
        "bpp": float(8 * coded / pixels.sum()),
        "psnr": -10 * math.log10(error) if error else None,
        "max_error": None if interpolated else max(trial.quality.max_error for trial in trials),
        "encode_mpixel_s": mpixel_s([trial.encode_seconds for trial in trials]),
        "decode_mpixel_s": mpixel_s([trial.decode_seconds for trial in trials]),
    }


def sample_fields(sample: Sample) -> dict[str, Any]:
    return {
        "name": str(sample.image.source.path),
        "kind": sample.kind,
        "shape": list(sample.shape),
        "dtype": sample.image.dtype.name,
        "weight": sample.weight,
        "results": [row for key in sample.trials if (row := _row([sample], *key))],
    }
