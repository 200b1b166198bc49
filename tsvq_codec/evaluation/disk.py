"""Reads a collection's headers, and finds what `encode` would save by letting it pack the files."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from tsvq_codec.archive.write.packer import pack
from tsvq_codec.archive.write.plan import distinct_files
from tsvq_codec.errors import InputError, describe_error
from tsvq_codec.formats.identify import FileInfo, identify
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.series import form_series
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.listing import parent_name, with_parents
from tsvq_codec.storage.locate import locate, shown
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.sources import input_files
from tsvq_codec.threads import Progress, thread_map

_DICOM_ROOT = "1.2.840.10008.1.2"
_SYNTAX_NAMES = {
    "": "Implicit VR Little Endian",
    ".1": "Explicit VR Little Endian",
    ".1.99": "Deflated",
    ".2": "Explicit VR Big Endian",
    ".4.50": "JPEG Baseline",
    ".4.51": "JPEG Extended",
    ".4.57": "JPEG Lossless",
    ".4.70": "JPEG Lossless SV1",
    ".4.80": "JPEG-LS Lossless",
    ".4.81": "JPEG-LS Near-Lossless",
    ".4.90": "JPEG 2000 Lossless",
    ".4.91": "JPEG 2000",
    ".4.201": "HTJ2K Lossless",
    ".4.202": "HTJ2K Lossless RPCL",
    ".4.203": "HTJ2K",
    ".5": "RLE Lossless",
}
# This share of the budget may be spent on any kind of file, however rare, or on packing twice.
_LEAST_BUDGET_SHARE = 1 / 32
_STORED_FILES_A_UNIT = 16

Parts = dict[int, list[FileInfo]]  # some files of each input, by the input's number


class NamedInput(NamedTuple):
    """What `encode` would put into one archive. A single file has no folders."""

    files: list[FileInfo]
    folders: list[Source]
    disk_share: float  # for a zip or tar file, its size over that of the files in it


@dataclass
class Inventory:
    inputs: list[NamedInput] = field(default_factory=list)
    left_out: int = 0  # special files, and links that lead to no file
    unreadable: list[str] = field(default_factory=list)  # the errors

    @property
    def files(self) -> list[FileInfo]:
        return [file for each in self.inputs for file in each.files]

    @property
    def images(self) -> list[Image]:
        """Those whose error can be measured: not labels, and not indices into a palette."""
        images = (file.image or file.readable for file in self.files)
        return [image for image in images if image and image.continuous_tone]

    def add(self, path: str, stack: ExitStack) -> None:
        """A zip or tar file is unpacked, as `encode` does it, until `stack` is closed."""
        if not path:
            raise InputError("an input's name is empty")
        try:
            listing = stack.enter_context(input_files(locate(path), follow_link=True))
        except InputError as error:
            raise InputError(f"{shown(path)}: {error}") from None
        self.left_out += len(listing.left_out)
        self.unreadable += [describe_error(error) for _, error in listing.unreadable]
        files = []
        for source in listing.files:
            try:
                files.append(identify(source, with_references=True))
            except (OSError, InputError) as error:
                self.unreadable.append(describe_error(error))
        unpacked_bytes = max(sum(file.size for file in listing.files), 1)
        share = listing.bundle.size / unpacked_bytes if listing.bundle else 1
        self.inputs.append(NamedInput(files, listing.folders, share))


class FileKind(NamedTuple):
    modality: str  # empty if the file has none
    transfer_syntax: str  # a UID; empty unless the file is DICOM
    encoding: str  # the transfer syntax's name, or the file's format

    @classmethod
    def of(cls, file: FileInfo) -> "FileKind":
        modality = modality_code(file.identifiers.modality)
        if not file.syntax:
            image = file.image or file.readable
            return cls(modality, "", image.format if image else "Other files")
        if not re.fullmatch(r"[0-9.]{1,64}", file.syntax):
            return cls(modality, "", "Unknown transfer syntax")
        name = _SYNTAX_NAMES.get(file.syntax.removeprefix(_DICOM_ROOT), file.syntax)
        return cls(modality, file.syntax, name)


def modality_code(text: str) -> str:
    """The text if it looks like one of DICOM's codes, and else nothing."""
    is_code = re.fullmatch(r"[A-Z]{2,3}|RT[A-Z]{3,9}|IVUS|IVOCT|OPTBSV|OPTENF", text)
    return text if is_code else ""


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
        scale = stood_for / measured if measured else 1
        after = scale * _packed_bytes(inventory, sample, threads)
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
    within = max(1, threads // len(parts))

    def packed(number: int) -> int:
        sink, files = _CountingSink(), parts[number]
        folders = inventory.inputs[number].folders
        if len(files) < len(inventory.inputs[number].files):
            needed = set(with_parents(parent_name(file.source.name) for file in files))
            folders = [folder for folder in folders if folder.name in needed]
        try:
            pack(cast(BinaryIO, sink), files, folders, EncodeOptions(), threads=within)
        except (OSError, InputError) as error:
            inventory.unreadable.append(describe_error(error))
            return _size(files)
        return sink.count

    return sum(thread_map(packed, list(parts), threads))
