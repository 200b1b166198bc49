"""Trains a transform model: each part in turn, on what the encoder does with the others."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.settings import Goal
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.transform.basis import SIZES, Floats
from tsvq_codec.codecs.transform.context_kernel import FLAG_CONTEXTS
from tsvq_codec.codecs.transform.encode.encoder import encode
from tsvq_codec.codecs.transform.encode.transform_choice import LARGE_PLANE
from tsvq_codec.codecs.transform.network_kernel import UNIT_LAYER
from tsvq_codec.codecs.transform.train.codebooks import fit_codebooks
from tsvq_codec.codecs.transform.train.crops import Crop, cut_crops
from tsvq_codec.codecs.transform.train.estimates import fit_estimates, plain_estimates
from tsvq_codec.codecs.transform.train.lapping import fit_lapping
from tsvq_codec.codecs.transform.train.networks import Network, fit_network, plain_network
from tsvq_codec.codecs.transform.train.observation import Observation, observe, plan_crop
from tsvq_codec.errors import UsageError
from tsvq_codec.limits import MAX_GROUP_SLICES
from tsvq_codec.models.model import Model
from tsvq_codec.threads import thread_map
from tsvq_codec.vectors.lapped import Reals, cosines, folded, lapped_bases, plain_lapping

_PATCH_SAMPLES = 1 << 15  # from each crop
_FEWEST_CONTEXTS = 2000


def train(groups: Sequence[TrainingGroup], training: Training) -> Model:
    block = training.block
    if block and not (block[0] == block[1] and block[0] in SIZES):
        raise UsageError("transform vectors take a block of 4x4, 8x8, 16x16 or 32x32")
    large = any(math.prod(group.shape[2:]) >= LARGE_PLANE for group in groups)
    trainer = _Trainer(groups, training, (block[0],) if block else (8, 16, 32)[: 2 + large])
    stages: list[Callable[[], None]] = [
        trainer.fit_lappings,
        lambda: trainer.fit_networks(0.25),
        lambda: trainer.fit_codebooks(0.3),
        lambda: trainer.fit_networks(1),
        lambda: trainer.fit_codebooks(1),
        trainer.observe,
    ]
    for done, stage in enumerate(stages):
        training.progress(done / len(stages))
        stage()
    return trainer.finished()


class _Trainer:
    def __init__(
        self, groups: Sequence[TrainingGroup], training: Training, sizes: tuple[int, ...]
    ) -> None:
        self._training, self._sizes, self._rate = training, sizes, training.rate or 1.0
        self._rng = np.random.default_rng(training.seed % 2**64)
        self._crops = cut_crops(groups, self._rate, self._rng, training.threads)
        self._seen: dict[int, list[Observation]] = {}
        nothing = (
            np.empty((0, 4), np.float32),
            np.empty((0, 4), np.uint8),
            np.zeros((FLAG_CONTEXTS - 1, 2)),
        )
        across = [cosines(count).ravel() for count in range(1, MAX_GROUP_SLICES + 1)]
        self._arrays: dict[str, NDArray[Any]] = {
            "cosines": np.concatenate(across).astype(np.float32),
            **fit_codebooks(*nothing, 1, training),
        }
        for size in sizes:
            self._set_lapping(size, plain_lapping(size))
            self._set_networks(size, [plain_network()] * 2)
            self._arrays[f"{size} estimates"] = np.array([plain_estimates()] * 2)

    def _model(self, **facts: Any) -> Model:
        return Model.build("transform", self._arrays, facts)

    def _set_lapping(self, size: int, lapping: Reals) -> None:
        analysis, synthesis = folded(*lapped_bases(lapping))
        self._arrays[f"{size} analysis"], self._arrays[f"{size} synthesis"] = analysis, synthesis

    def _set_networks(self, size: int, networks: list[Network]) -> None:
        band, own = map(np.array, zip(*networks, strict=True))
        self._arrays[f"{size} band networks"], self._arrays[f"{size} networks"] = band, own

    def _each(self, function: Any, items: Sequence[Any]) -> list[Any]:
        """`function` of each item and a generator of its own, so that threads change nothing."""
        jobs = list(zip(items, self._rng.spawn(len(items)), strict=True))
        return thread_map(lambda job: function(*job), jobs, self._training.threads)

    def observe(self, effort: float = 1) -> None:
        """Code this share of the crops at every size, and bring the estimates up to date."""
        model = self._model()
        crops = self._crops[:: max(1, min(round(1 / effort), len(self._crops) // 40))]
        for size in self._sizes:
            seen = self._each(lambda crop, rng, size=size: observe(crop, model, size, rng), crops)
            self._seen[size] = seen
            kinds = [[o for o in seen if o.several_planes == several] for several in (False, True)]
            self._arrays[f"{size} estimates"] = np.array([fit_estimates(each) for each in kinds])

    def fit_lappings(self) -> None:
        model = self._model()
        steps = self._each(
            lambda crop, _: plan_crop(crop, model, self._sizes[0]).layout.plane_steps[0],
            self._crops,
        )

        def fit(size: int, rng: np.random.Generator) -> Reals:
            large = [
                pair
                for pair in zip(self._crops, steps, strict=True)
                if min(pair[0].pixels.shape[2:]) >= 2 * size
            ]
            patches = [_patches(crop, 2 * size, rng) / np.float32(step) for crop, step in large]
            return fit_lapping(patches, size, min(len(patches), 300) + 20, rng)

        for size, lapping in zip(self._sizes, self._each(fit, self._sizes), strict=True):
            self._set_lapping(size, lapping)

    def fit_networks(self, effort: float) -> None:
        self.observe(effort)

        def fit(size: int, rng: np.random.Generator) -> list[Network]:
            rows = np.vstack([o.contexts for o in self._seen[size]])
            networks: list[Network] = []
            for later in (0, 1):
                own = rows[rows[:, 0] == later]
                if len(own) < _FEWEST_CONTEXTS:
                    # With no series to learn from, later planes are taken as first ones.
                    networks.append(networks[0] if later else plain_network())
                    continue
                features, band_features = np.split(own[:, 2:], [UNIT_LAYER[1]], axis=1)
                steps = int(effort * np.clip(len(own) // 50, 600, 8000))
                networks.append(fit_network(features, band_features, own[:, 1], steps, rng))
            return networks

        for size, networks in zip(self._sizes, self._each(fit, self._sizes), strict=True):
            self._set_networks(size, networks)

    def fit_codebooks(self, effort: float) -> None:
        self.observe(effort)
        seen, skip = [o for each in self._seen.values() for o in each], len(self._sizes)
        self._arrays |= fit_codebooks(
            np.vstack([o.vectors[::skip] for o in seen]),
            np.vstack([o.levels[::skip] for o in seen]),
            np.sum([o.flag_counts for o in seen], axis=0),
            int(effort * np.clip(len(self._crops) // 8, 8, 16)),
            self._training,
        )

    def finished(self) -> Model:
        return self._model(rate=self._rate, **self._measured(self._model(rate=self._rate)))

    def _measured(self, model: Model) -> dict[str, float]:
        """The mean rate and PSNR of some of the crops, coded as the model does with no target."""
        group_inputs = [crop.group_input for crop in self._crops[:: len(self._crops) // 24 + 1]]
        rates, psnrs = [], []
        for group_input in group_inputs:
            coded = encode(group_input, model, Goal(), "entropy", 1)
            assert coded and coded.errors
            peak, error = (
                int(np.ptp(group_input.pixels.astype(np.int32))),
                max(coded.errors.squared.sum(), 1),
            )
            rates.append(8 * len(coded.data) / group_input.pixels[:, 0].size)
            psnrs.append(10 * math.log10(peak**2 * group_input.pixels.size / error))
        return {"bits_per_pixel": round(fmean(rates), 4), "psnr": round(fmean(psnrs), 2)}


def _patches(crop: Crop, side: int, rng: np.random.Generator) -> Floats:
    planes = crop.pixels.reshape(-1, *crop.pixels.shape[2:])
    windows = np.lib.stride_tricks.sliding_window_view(planes, (side, side), axis=(1, 2))
    corners = rng.integers(windows.shape[:3], size=(_PATCH_SAMPLES // side**2, 3))
    patches: Floats = windows[tuple(corners.T)].astype(np.float32)
    patches -= patches.mean(axis=(1, 2), keepdims=True)
    return patches
