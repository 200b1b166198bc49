"""What tsvq would save on a collection: on disk, and on its pixels in every mode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.policy import CodingPolicy, choose_policy
from tsvq_codec.codecs.method import BLOCKS
from tsvq_codec.codecs.settings import EFFORTS, Settings
from tsvq_codec.errors import InputError, UsageError, describe_error
from tsvq_codec.evaluation.crops import Cropper
from tsvq_codec.evaluation.disk_savings import disk_savings
from tsvq_codec.evaluation.inventory import Inventory
from tsvq_codec.evaluation.peers import PEERS, Peer
from tsvq_codec.evaluation.rows import Measured, collection_rows, sample_fields
from tsvq_codec.evaluation.sample import Sample, choose_samples
from tsvq_codec.evaluation.trials import Bench
from tsvq_codec.formats.series import form_series, load_group
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.storage.source import StrPaths, path_names
from tsvq_codec.threads import Progress, no_progress, thread_count, thread_map
from tsvq_codec.tree.tree import Vectors

RATIOS = (6.0, 10.0, 15.0, 30.0)
SAMPLES = 8
_BOUND = 2
_WARM_UP_SIDE = 64
_OTHER_EFFORTS = ("fast", "best")
_PACKED_BYTES_A_SAMPLE = 1 << 24
_DISK_SHARE, _CODING_SHARE = 0.3, 0.6  # of the time, roughly; the rest is for the model's checks
_MOST_THREADS = 8  # each holds a group several times over


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found.

    Attributes
    ----------
    fields : dict
        Those of ``tsvq evaluate --json``.
    crops : list of dict
        For each sample, small PNG files by target; empty where they might show a name.
    """

    fields: dict[str, Any]
    crops: list[dict[str, bytes]]

    def html(self, names: bool = False) -> str:
        """A self-contained report. File names, which may be patients', appear only if asked."""
        from tsvq_codec.evaluation.report import write_report

        return write_report(self.fields, self.crops, names)


@dataclass
class _Outcome:
    measured: Measured
    crops: dict[str, bytes] = field(default_factory=dict)
    vectors: list[tuple[int, Vectors]] = field(default_factory=list)


def evaluate(
    paths: StrPaths,
    *,
    model: ModelLike = None,
    ratios: Sequence[float] = RATIOS,
    against: bool | Sequence[str] = False,
    samples: int = SAMPLES,
    trust: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Find the bytes that `encode` would save, and code a sample of the images in every mode.

    Parameters
    ----------
    paths : path, or iterable of paths
        Files and folders.
    model : Model or path, optional
        The lossy model; by default the built-in one.
    ratios : sequence of float
        The lossy targets.
    against : bool or sequence of str
        Also measure all the peers, or those named: "jpeg2000", "htj2k", "jpegls", "jpegxl".
    samples : int
        How many groups, of up to 16 slices, to code in every mode. For each, 16 MiB of files may
        be packed to find the saving on disk.
    trust : bool
        For a `model` with pixels or residuals vectors, also find the learning curve, stability,
        drift and loss against full search.
    seed, threads, progress : optional
    """
    paths, ratios = path_names(paths), sorted(set(map(float, ratios)))
    peers, lossy = _peers(against), as_model(model) or default_model("transform")
    if not ratios or not all(1 <= ratio < math.inf for ratio in ratios):
        raise UsageError("a ratio must be a number from 1")
    if samples < 1 or seed < 0:
        raise UsageError("samples must be at least 1, and the seed at least 0")
    inventory = Inventory.of(paths)
    if not inventory.files:
        raise InputError(next(iter(inventory.unreadable), f"no images in {', '.join(paths[:3])}"))
    threads, done = thread_count(threads), []
    budget = samples * _PACKED_BYTES_A_SAMPLE
    disk = disk_savings(inventory, budget, seed, threads, lambda part: progress(part * _DISK_SHARE))
    all_series = form_series(inventory.images)
    chosen = choose_samples(all_series, samples, seed) if all_series else []
    heaviest = max(chosen, key=lambda sample: sample.weight, default=None)
    trust = trust and lossy.kind in BLOCKS.model_kinds
    if trust:
        from tsvq_codec.evaluation.trust import check_model, draw_vectors

    def run(sample: Sample) -> _Outcome | None:
        try:
            pixels = load_group(sample.runs)
        except (InputError, OSError) as error:
            inventory.unreadable.append(describe_error(error))
            return None
        bench = Bench(pixels, sample.image.padding, bool(peers) or sample is heaviest)
        outcome = _code(sample, bench, lossy, ratios, peers)
        if trust:
            rate = 8 * bench.pixels.itemsize * bench.pixels.shape[1] / ratios[len(ratios) // 2]
            where = bench.pixels, sample.image.padding
            outcome.vectors = draw_vectors(lossy, *where, rate, sample.weight, seed)
        done.append(sample.weight)
        progress(_DISK_SHARE + _CODING_SHARE * sum(done))
        return outcome

    threads = min(threads, _MOST_THREADS)
    outcomes = [outcome for outcome in thread_map(run, chosen, threads) if outcome]
    measured, totals = [each.measured for each in outcomes], _totals(inventory, ratios[0])
    drawn = [each.vectors for each in outcomes]
    fields = {
        "input": paths,
        "disk": disk,
        "model": lossy.id,
        "vectors": lossy.kind,
        **totals,
        "unreadable": sorted(set(inventory.unreadable)),
        "results": collection_rows(measured, totals["pixel_bytes"]),
        "samples": list(map(sample_fields, measured)),
        "trust": check_model(lossy, drawn, seed, threads) if trust and outcomes else None,
    }
    return Evaluation(fields, [each.crops for each in outcomes])


def _peers(against: bool | Sequence[str]) -> list[Peer]:
    names = list(PEERS) if against is True else np.atleast_1d(against or []).tolist()
    if set(names) - PEERS.keys():
        raise UsageError(f"the peers are {', '.join(PEERS)}")
    return [peer for name, peer in PEERS.items() if name in names]


def _totals(inventory: Inventory, ratio: float) -> dict[str, int]:
    files, images, lossy = inventory.files, inventory.images, EncodeOptions(ratio=ratio)
    referenced = frozenset().union(*(file.references for file in files))
    policies = [choose_policy(file, lossy, referenced)[0] for file in files]
    return {
        "files": len(images),
        "file_bytes": sum(image.source.size for image in images),
        "pixel_bytes": sum(image.shape[0] * image.frame_bytes for image in images),
        "already_compressed": sum(image.compressed for image in images),
        "kept_exact": len(images) - policies.count(CodingPolicy.APPROXIMATE),
        "skipped": len(files) - len(images) + inventory.left_out,
    }


def _code(
    sample: Sample, bench: Bench, model: Model, ratios: Sequence[float], peers: list[Peer]
) -> _Outcome:
    outcome = _Outcome(Measured(sample, bench.pixels.shape, {}))
    cropper = Cropper(sample, bench.pixels)
    trials, bounded = outcome.measured.trials, f"max-error {_BOUND}"
    lossy = {f"ratio {ratio:g}": ratio for ratio in ratios}
    # The first call of each kind loads and unpacks a model, which is not to be timed.
    warm_up = Bench(bench.pixels[:1, :, :_WARM_UP_SIDE, :_WARM_UP_SIDE].copy(), None)
    for settings in (*(Settings(effort=effort) for effort in EFFORTS), Settings(model=model)):
        warm_up.tsvq(settings)
    trials["lossless", "tsvq"] = default = bench.tsvq(Settings())[0]
    for effort, trial in zip(
        _OTHER_EFFORTS, bench.at_efforts(default, _OTHER_EFFORTS), strict=True
    ):
        trials[f"lossless {effort}", "tsvq"] = trial
    trials[bounded, "tsvq"] = bench.tsvq(Settings(max_error=_BOUND))[0]
    if cropper.safe:
        outcome.crops["original"] = cropper.png(bench.pixels)
    goals = []
    for target, ratio in lossy.items():
        trial, decoded = bench.tsvq(Settings(ratio=ratio, model=model))
        trials[target, "tsvq"] = trial
        goals.append(trial.quality)
        if cropper.safe:
            outcome.crops[target] = cropper.png(decoded)
    for peer in peers:
        trials["lossless", peer.name] = lossless = bench.peer(peer.lossless())
        if peer.bounded:
            trials[bounded, peer.name] = bench.peer(peer.bounded(_BOUND))
        for target, found in zip(lossy, bench.peer_at(peer, lossless, goals), strict=True):
            trials[target, peer.name] = found
    return outcome
