"""Turns one group of slices, with the headers of their files, into one record."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tsvq_codec.archive.budget import has_preview, most_bytes
from tsvq_codec.archive.container import FOLDER, HEADER_BYTES, framing_bytes
from tsvq_codec.archive.pieces import Name, Piece, digest_of, piece_bytes, write_body, write_table
from tsvq_codec.archive.spool import Spool
from tsvq_codec.archive.treatment import EncodeOptions, needs_dicom_decoder, stored_notice
from tsvq_codec.archive.workers import Workers
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.method import Method
from tsvq_codec.codecs.series import plan_series
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.images.dicom_labels import Approximation, label_lossy
from tsvq_codec.images.image import Image
from tsvq_codec.images.samples import Layout, join_samples, split_samples
from tsvq_codec.images.series import Run, load_group
from tsvq_codec.images.source import Source
from tsvq_codec.images.survey import envelope
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

ALREADY_COMPRESSED = "it needs no loss, and its pixels are already compressed (see --transcode)"
_PNG_GROWTH_BYTES = 256  # a PNG file that would grow by more is stored


@dataclass(frozen=True)
class Portion:
    """What became of some frames of a file: all that its lossy label needs."""

    coded_bytes: float
    max_error: int
    low: int
    high: int
    digest: bytes  # of the decoded samples


@dataclass
class Packed:
    """A record, or none if `table` is empty, and what else came of the job."""

    table: Bytes = b""
    body: Bytes = b""
    chunked: bool = False
    final: bool = False  # whether it is the last record of its files
    model_id: str | None = None
    notices: list[tuple[Source, str]] = field(default_factory=list)
    left_over: list[Source] = field(default_factory=list)  # to be stored instead
    portion: tuple[Image, int, Portion] | None = None  # of a file with so many groups

    def leave(self, source: Source, reason: str) -> None:
        self.left_over.append(source)
        self.notices.append((source, stored_notice(reason)))


def name_of(source: Source) -> Name:
    return Name(source.name, source.mode, source.mtime_ns)


class SeriesPacker:
    """Shares the target among a series' groups; `pack` may then run for each, in any thread."""

    def __init__(
        self, spool: Spool, settings: Settings, options: EncodeOptions, kind: int, workers: Workers
    ) -> None:
        self._spool, self._settings, self._options, self._kind = spool, settings, options, kind
        series = spool.series
        image, self.groups = series.images[0], series.groups
        self._split = len(series.images) == 1 and len(self.groups) > 1
        self._chunked = kind != FOLDER and len(self.groups) == 1 and has_preview(settings)
        self._budget_bytes = most_bytes(series.shape, image.dtype.itemsize, settings)
        overhead = HEADER_BYTES + sum(map(self._overhead_bytes, self.groups))
        self._goals = plan_series(
            [partial(load_group, runs, spool.read) for runs in self.groups],
            series.shape,
            image.dtype.itemsize,
            image.padding,
            settings,
            overhead + self._split * self._overhead_bytes(self.groups[0]),
            workers.all,
        )

    def _overhead_bytes(self, runs: list[Run]) -> int:
        """The most that a record adds to its groups, apart from names and headers."""
        out_of = len(self.groups) + 1 if self._split else 1
        table = 1 + sum(piece_bytes(run.image.source.size, out_of) for run in runs)
        rest = [r.image.source.size - r.image.shape[0] * r.image.frame_bytes for r in runs]
        body = self._budget_bytes + sum(1024 + max(0, size) for size in rest)
        number = MAX_FILES if self._kind == FOLDER else out_of
        lengths = 2 * -(-body.bit_length() // 7)
        return table + lengths + framing_bytes(self._kind, number, 1 << 14, body, self._chunked)

    def pack(self, index: int, threads: int) -> Packed:
        runs = self.groups[index]
        image = runs[0].image
        stored = [self._spool.read(run) for run in runs]
        pixels, spare, layouts = _split_runs(runs, stored)
        spare_data = b""
        if spare is not None:
            spare_data = encode_group(spare, None, Settings(), Goal(), threads).data
        goal = self._goals[index]
        if goal.max_bytes is not None and spare is not None:
            ratio = self._settings.ratio if image.layout.alpha else None
            earned = int(min(spare.nbytes / ratio, spare.nbytes)) if ratio else 0
            goal = replace(goal, max_bytes=max(1, goal.max_bytes + earned - len(spare_data)))
        coded = encode_group(pixels, image.padding, self._settings, goal, threads)
        del pixels
        coded_bytes = len(coded.data) + len(spare_data) + self._overhead_bytes(runs)
        packed, pieces, envelopes, first = Packed(), [], [], 0
        if image.layout.png and coded_bytes > image.source.size + _PNG_GROWTH_BYTES:
            packed.leave(image.source, "the PNG file is smaller as it is")
            return packed
        for run, layout, data in zip(runs, layouts, stored, strict=True):
            frames, first = slice(first, first + run.frames), first + run.frames
            max_error = max((largest for _, _, largest in coded.header.errors[frames]), default=0)
            # Exact samples are hashed as they were read, so verification ends at the source.
            samples: Bytes = data
            if max_error:
                rest = None if spare is None else spare[frames]
                samples = join_samples(coded.pixels[frames], rest, layout)
            portion = Portion(0, 0, 0, 0, b"")
            if max_error or (self._split and not self._settings.lossless):
                share = coded_bytes * run.frames / len(coded.pixels)
                portion = _portion(coded.pixels[frames], samples, share, max_error)
            source = run.image.source
            if not self._split and must_stay_compressed(run.image, [portion], self._options):
                packed.leave(source, ALREADY_COMPRESSED)
                continue
            packed.notices += ((source, notice) for notice in coded.notices)
            head, tail, number, out_of = b"", b"", 0, 1
            if self._split:
                number, out_of = index + 1, len(self.groups) + 1
                packed.portion = (run.image, len(self.groups), portion)
                tail = envelope(run.image)[1] if number == len(self.groups) else b""
            else:
                head, tail = labelled_envelope(run.image, [portion], self._options)
            digest = digest_of(head, samples, tail)
            place = (number, out_of, frames.start, run.frames)
            pieces.append(Piece(name_of(source), source.size, digest, *place, layout))
            envelopes.append((head, tail))
        if pieces:
            packed.table = write_table(pieces, named=self._kind == FOLDER)
            packed.body, packed.final = (
                write_body(coded.data, spare_data, envelopes),
                not self._split,
            )
            lossy = coded.header.method in (Method.TRANSFORM, Method.BLOCKS)
            packed.chunked, packed.model_id = self._chunked and lossy, coded.header.model_id
        return packed


def _split_runs(runs: list[Run], stored: list[bytes]) -> tuple[Pixels, Pixels | None, list[Layout]]:
    image = runs[0].image
    parts = [
        split_samples(data, image.shape[1:], image.dtype, run.image.layout)
        for run, data in zip(runs, stored, strict=True)
    ]
    pixels = np.concatenate([values for values, _, _ in parts], dtype=image.dtype)
    spare = None
    if image.layout.alpha or any(rest is not None and rest.any() for _, rest, _ in parts):
        rests = [np.zeros_like(values) if rest is None else rest for values, rest, _ in parts]
        spare = np.concatenate(rests, dtype=image.dtype)
    return pixels, spare, [layout for _, _, layout in parts]


def _portion(values: Pixels, samples: Bytes, coded_bytes: float, max_error: int) -> Portion:
    return Portion(coded_bytes, max_error, int(values.min()), int(values.max()), digest_of(samples))


def must_stay_compressed(image: Image, portions: list[Portion], options: EncodeOptions) -> bool:
    """A file that lost nothing must come back byte for byte, unless transcoding was asked for."""
    exact = not any(portion.max_error for portion in portions)
    return exact and needs_dicom_decoder(image) and not (options.transcode and image.compressed)


def labelled_envelope(
    image: Image, portions: list[Portion], options: EncodeOptions
) -> tuple[bytes, bytes]:
    head, tail = envelope(image)
    max_error = max(portion.max_error for portion in portions)
    if image.layout.png or not max_error:
        return head, tail
    result = Approximation(
        image.shape[0] * image.frame_bytes / sum(portion.coded_bytes for portion in portions),
        max_error,
        min(portion.low for portion in portions),
        max(portion.high for portion in portions),
        b"".join(portion.digest for portion in portions),
    )
    return label_lossy(head, result, options.keep_uids), tail
