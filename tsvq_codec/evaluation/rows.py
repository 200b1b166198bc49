"""Turns the trials of all samples into figures for the whole collection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsvq_codec.codecs.canvas import Shape
from tsvq_codec.evaluation.sample import Sample
from tsvq_codec.evaluation.trials import Trial


@dataclass(frozen=True)
class Measured:
    sample: Sample
    shape: Shape
    trials: dict[tuple[str, str], Trial | None]  # by target and codec; None if out of reach

    @property
    def pixel_bytes(self) -> int:
        return math.prod(self.shape) * self.sample.image.dtype.itemsize


def collection_rows(measured: Sequence[Measured], pixel_bytes: int) -> list[dict[str, Any]]:
    """A row for each target and codec that every sample reached, tsvq first."""
    if not measured:
        return []
    targets = list(dict.fromkeys(target for target, _ in measured[0].trials))
    keys = sorted(measured[0].trials, key=lambda key: targets.index(key[0]))
    rows = [row for key in keys if (row := _row(measured, *key))]
    own = {row["target"]: row["ratio"] for row in rows if row["codec"] == "tsvq"}
    for row in rows:
        row["size_over_tsvq"] = own[row["target"]] / row["ratio"]
        row["projected_bytes"] = round(pixel_bytes / row["ratio"])
    return rows


def _row(measured: Sequence[Measured], target: str, codec: str) -> dict[str, Any] | None:
    trials = [trial for each in measured if (trial := each.trials[target, codec])]
    if len(trials) < len(measured):
        return None
    # How many times each sample's bytes occur in the collection, but for a common factor.
    copies = np.array([each.sample.weight / each.pixel_bytes for each in measured])
    pixels = copies * [math.prod(each.shape) / each.shape[1] for each in measured]
    coded = copies @ [trial.coded_bytes for trial in trials]

    def mpixel_s(seconds: list[float | None]) -> float | None:
        timed = np.array([each is not None for each in seconds])
        total = copies @ [each or 0 for each in seconds]
        return float(pixels[timed].sum() / max(total, 1e-18) / 1e6) if timed.any() else None

    # Errors are pooled as shares of each sample's own peak, so that an exact sample counts too.
    weights = [each.sample.weight for each in measured]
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


def sample_fields(measured: Measured) -> dict[str, Any]:
    sample = measured.sample
    return {
        "name": str(sample.image.source.path),
        "kind": sample.kind,
        "shape": list(measured.shape),
        "dtype": sample.image.dtype.name,
        "weight": sample.weight,
        "results": [row for key in measured.trials if (row := _row([measured], *key))],
    }
