"""What tsvq would save on a collection, and how far its model can be trusted, from a sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tsvq_codec.archive.model_store import ModelLike, as_model
from tsvq_codec.errors import InputError, UsageError, describe_error
from tsvq_codec.evaluation.crops import Cropper
from tsvq_codec.evaluation.extras import require
from tsvq_codec.evaluation.peers import PEERS, Peer
from tsvq_codec.evaluation.rows import Measured, collection_rows, sample_fields
from tsvq_codec.evaluation.sample import Sample, choose_samples, pixel_bytes
from tsvq_codec.evaluation.trials import Bench
from tsvq_codec.evaluation.trust import check_model, draw_vectors
from tsvq_codec.formats.reading import find_series
from tsvq_codec.formats.series import Series, load_group
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model
from tsvq_codec.storage.source import StrPaths, path_names
from tsvq_codec.threads import thread_count, thread_map
from tsvq_codec.tree.tree import Vectors

RATIOS = (6.0, 10.0, 15.0, 30.0)
SAMPLES = 8
_BOUND = 2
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
    progress: Callable[[float], None] = lambda share_done: None,
) -> Evaluation:
    """Code a sample of DICOM and PNG files in every mode, and check the lossy model on it.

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
        How many groups, of up to 16 slices, to code.
    trust : bool
        Also find the learning curve, stability, drift and loss against full search.
    seed, threads, progress : optional
    """
    paths, ratios = path_names(paths), sorted(set(map(float, ratios)))
    peers, lossy = _peers(against), as_model(model) or default_model("transform")
    if not ratios or not all(1 <= ratio < math.inf for ratio in ratios):
        raise UsageError("a ratio must be a number from 1")
    if samples < 1 or seed < 0:
        raise UsageError("samples must be at least 1, and the seed at least 0")
    all_series, skipped = find_series(paths)
    if not all_series:
        raise InputError(f"no images in {', '.join(paths[:3])}")
    chosen = choose_samples(all_series, samples, seed)
    threads, done, failures = min(thread_count(threads), _MOST_THREADS), [], []

    def run(sample: Sample) -> _Outcome | None:
        try:
            bench = Bench(load_group(sample.runs), sample.image.padding)
        except (InputError, OSError) as error:
            failures.append(describe_error(error))
            return None
        outcome = _code(sample, bench, lossy, ratios, peers)
        if trust:
            rate = 8 * bench.pixels.itemsize * bench.pixels.shape[1] / ratios[len(ratios) // 2]
            where = bench.pixels, sample.image.padding
            outcome.vectors = draw_vectors(lossy, *where, rate, sample.weight, seed)
        done.append(sample.weight)
        progress(sum(done) * (0.8 if trust else 1))
        return outcome

    outcomes = [outcome for outcome in thread_map(run, chosen, threads) if outcome]
    if not outcomes:
        raise InputError(failures[0])
    measured, totals = [each.measured for each in outcomes], _totals(all_series)
    drawn = [each.vectors for each in outcomes]
    fields = {
        "input": paths,
        "model": lossy.id,
        "vectors": lossy.kind,
        **totals,
        "skipped": skipped,
        "unreadable": sorted(failures),
        "results": collection_rows(measured, totals["pixel_bytes"]),
        "samples": list(map(sample_fields, measured)),
        "trust": check_model(lossy, drawn, seed, threads) if trust else None,
    }
    return Evaluation(fields, [each.crops for each in outcomes])


def _peers(against: bool | Sequence[str]) -> list[Peer]:
    names = list(PEERS) * against if isinstance(against, bool) else np.atleast_1d(against).tolist()
    if set(names) - PEERS.keys():
        raise UsageError(f"the peers are {', '.join(PEERS)}")
    if names:
        require("imagecodecs")
    return [peer for name, peer in PEERS.items() if name in names]


def _totals(all_series: list[Series]) -> dict[str, int]:
    images = [image for series in all_series for image in series.images]
    return {
        "files": len(images),
        "file_bytes": sum(image.source.size for image in images),
        "pixel_bytes": sum(pixel_bytes(runs) for series in all_series for runs in series.groups),
        "already_compressed": sum(image.compressed for image in images),
        "kept_exact": sum(image.already_lossy or image.mammogram for image in images),
    }


def _code(
    sample: Sample, bench: Bench, model: Model, ratios: Sequence[float], peers: list[Peer]
) -> _Outcome:
    outcome, cropper = (
        _Outcome(Measured(sample, bench.pixels.shape, {})),
        Cropper(sample, bench.pixels),
    )
    trials, bounded = outcome.measured.trials, f"max-error {_BOUND}"
    lossy = {f"ratio {ratio:g}": ratio for ratio in ratios}
    # The first call of each kind loads and unpacks a model, which is not to be timed.
    warm_up = Bench(np.ascontiguousarray(bench.pixels[:1, :, :64, :64]), None)
    warm_up.tsvq(None), warm_up.tsvq(model)
    trials["lossless", "tsvq"] = bench.tsvq(None)[0]
    trials[bounded, "tsvq"] = bench.tsvq(None, max_error=_BOUND)[0]
    if cropper.safe:
        outcome.crops["original"] = cropper.png(bench.pixels)
    goals = []
    for target, ratio in lossy.items():
        trial, decoded = bench.tsvq(model, ratio=ratio)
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
