"""What `encode` would save on disk, found by letting it pack the files and counting its bytes."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from tsvq_codec.archive.options import EncodeOptions
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.archive.write.sharing import distinct_files
from tsvq_codec.errors import InputError, describe_error
from tsvq_codec.evaluation.inventory import Inventory
from tsvq_codec.evaluation.kinds import FileKind
from tsvq_codec.formats.identify import FileInfo
from tsvq_codec.formats.series import form_series
from tsvq_codec.storage.listing import parent_name, with_parents
from tsvq_codec.threads import Progress, thread_map

# This share of the budget may be spent on any kind of file, however rare, or on packing twice.
_LEAST_BUDGET_SHARE = 1 / 32
_STORED_FILES_A_UNIT = 16

Parts = dict[int, list[FileInfo]]  # some files of each input, by the input's number


class _Row(NamedTuple):
    """Sizes are in bytes."""

    kind: FileKind
    files: int
    now: float
    after: float
    measured: float


class _CountingSink(io.RawIOBase):
    count = 0

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        self.count += size
        return size


def disk_savings(
    inventory: Inventory, budget_bytes: int, seed: int, threads: int, progress: Progress
) -> dict[str, Any]:
    """The bytes now and after, in total and for each kind of file.

    A collection within the budget is packed whole. Of a larger one, each kind gives a sample.
    """
    kinds: dict[FileKind, Parts] = defaultdict(lambda: defaultdict(list))
    for number, each in enumerate(inventory.inputs):
        for file in each.files:
            kinds[FileKind.of(file)][number].append(file)
    total_bytes, done_bytes = _size(inventory.files), 0
    rng, rows = np.random.default_rng(seed), []
    for kind, parts in kinds.items():
        now = sum(map(_size, parts.values()))
        budget = budget_bytes * max(now / max(total_bytes, 1), _LEAST_BUDGET_SHARE)
        stood_for, sample = (now, parts) if now <= budget else _sample(parts, budget, rng)
        measured = sum(map(_size, sample.values()))
        after = _packed_bytes(inventory, sample, threads) * (
            stood_for / measured if measured else 1
        )
        on_disk = sum(_size(files) * inventory.inputs[n].disk_share for n, files in parts.items())
        measured_on_disk = on_disk * (measured / now if now else 1)
        rows.append(_Row(kind, sum(map(len, parts.values())), on_disk, after, measured_on_disk))
        done_bytes += now
        progress(done_bytes / max(total_bytes, 1))
    # Files of different kinds can share records, which shows in a small collection.
    if len(rows) > 1 and total_bytes <= _LEAST_BUDGET_SHARE * budget_bytes:
        whole = {number: each.files for number, each in enumerate(inventory.inputs) if each.files}
        together = _packed_bytes(inventory, whole, threads) / sum(row.after for row in rows)
        rows = [row._replace(after=row.after * together) for row in rows]
    rows.sort(key=lambda row: -row.now)
    return _figures(rows) | {"kinds": [row.kind._asdict() | _figures([row]) for row in rows]}


def _figures(rows: list[_Row]) -> dict[str, Any]:
    now, after = round(sum(row.now for row in rows)), round(sum(row.after for row in rows))
    return {
        "files": sum(row.files for row in rows),
        "bytes_now": now,
        "bytes_after": after,
        "percent_saved": 100 * (1 - after / now) if now else 0.0,
        "bytes_measured": round(sum(row.measured for row in rows)),
    }


def _size(files: Sequence[FileInfo]) -> int:
    return sum(file.source.size for file in files)


def _sample(parts: Parts, budget: float, rng: np.random.Generator) -> tuple[int, Parts]:
    """The bytes that remain once copies are stored once, and whole groups at even steps in them."""
    units = [(number, unit) for number, files in parts.items() for unit in _units(files)]
    distinct_bytes = sum(_size(unit) for _, unit in units)
    count = min(math.ceil(len(units) * budget / distinct_bytes), len(units))
    chosen: Parts = defaultdict(list)
    for step in (np.arange(count) + rng.random()) * len(units) / count:
        number, unit = units[int(step)]
        chosen[number] += unit
    return distinct_bytes, chosen


def _units(files: list[FileInfo]) -> list[list[FileInfo]]:
    """The files as they would share records, with like images next to each other."""
    distinct = {file.source.name: file.info for file in distinct_files(files)}
    images = [file.image for file in distinct.values() if file.image]
    units = []
    for series in sorted(form_series(images, reorder=True), key=lambda one: one.shape[1:]):
        groups = series.groups[:1] if len(series.images) == 1 else series.groups
        names = (dict.fromkeys(run.image.source.name for run in runs) for runs in groups)
        units += [[distinct[name] for name in group] for group in names]
    stored = [file for file in distinct.values() if not file.image]
    starts = range(0, len(stored), _STORED_FILES_A_UNIT)
    return units + [stored[start : start + _STORED_FILES_A_UNIT] for start in starts]


def _packed_bytes(inventory: Inventory, parts: Parts, threads: int) -> int:
    """With an archive for each input. Files that cannot be read are noted, and save nothing."""
    options = EncodeOptions(threads=max(1, threads // len(parts)))

    def packed(number: int) -> int:
        sink, files = _CountingSink(), parts[number]
        folders = inventory.inputs[number].folders
        if len(files) < len(inventory.inputs[number].files):
            needed = set(with_parents(parent_name(file.source.name) for file in files))
            folders = [folder for folder in folders if folder.name in needed]
        try:
            pack(cast(BinaryIO, sink), files, folders, options)
        except (OSError, InputError) as error:
            inventory.unreadable.append(describe_error(error))
            return _size(files)
        return sink.count

    return sum(thread_map(packed, list(parts), threads))
