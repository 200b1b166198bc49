"""What tsvq would save on a collection: on disk, and on its pixels in every mode."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec.archive.write.plan import CodingPolicy, choose_policy
from tsvq_codec.codecs.method import TREE
from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.evaluation.disk import Inventory, disk_savings
from tsvq_codec.evaluation.modes import Modes, collection_rows, sample_fields
from tsvq_codec.evaluation.trials import PEERS, Peer
from tsvq_codec.models.builtin import default_model
from tsvq_codec.options import EncodeOptions, ModelLike, as_model
from tsvq_codec.storage.source import StrPaths, path_names
from tsvq_codec.threads import Progress, no_progress, thread_count

RATIOS = (6.0, 10.0, 15.0, 30.0)
SAMPLES = 8
_PACKED_BYTES_A_SAMPLE = 1 << 24
_DISK_SHARE = 0.3  # of the time, roughly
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
    threads = thread_count(threads)
    with ExitStack() as stack:
        inventory = Inventory()
        for path in paths:
            inventory.add(path, stack)
        if not inventory.files:
            raise InputError(
                next(iter(inventory.unreadable), f"no images in {', '.join(paths[:3])}")
            )
        budget = samples * _PACKED_BYTES_A_SAMPLE
        disk = disk_savings(inventory, budget, seed, threads, lambda x: progress(x * _DISK_SHARE))
        trust = trust and lossy.kind in TREE.model_kinds
        modes = Modes(lossy, ratios, peers, trust, seed)
        threads = min(threads, _MOST_THREADS)
        measured = modes.code_samples(
            inventory, samples, threads, lambda x: progress(_DISK_SHARE + x * (1 - _DISK_SHARE))
        )
    totals = _totals(inventory, ratios[0])
    checks = None
    if trust and measured:
        from tsvq_codec.evaluation.trust import check_model

        checks = check_model(lossy, [each.vectors for each in measured], seed, threads)
    fields = {
        "input": paths,
        "disk": disk,
        "model": lossy.id,
        "vectors": lossy.kind,
        **totals,
        "unreadable": sorted(set(inventory.unreadable)),
        "results": collection_rows(measured, totals["pixel_bytes"]),
        "samples": list(map(sample_fields, measured)),
        "trust": checks,
    }
    return Evaluation(fields, [each.crops for each in measured])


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
