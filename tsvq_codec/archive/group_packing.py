"""Turns one group of slices, with the headers of their files, into one record."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tsvq_codec.archive.container import FOLDER, HEADER_BYTES, framing_bytes
from tsvq_codec.archive.pieces import Name, Piece, digest_of, piece_bytes, write_body, write_table
from tsvq_codec.archive.portions import NO_LOSS_NEEDED, Portion, labelled_envelope, why_stored
from tsvq_codec.archive.spool import Spool
from tsvq_codec.archive.treatment import EncodeOptions, stored_notice
from tsvq_codec.codecs.group_encoder import CodedGroup, encode_group
from tsvq_codec.codecs.method import has_preview
from tsvq_codec.codecs.series import allowed_bytes, plan_series
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.formats.identify import envelope
from tsvq_codec.formats.image import Image
from tsvq_codec.formats.samples import SampleLayout, is_ambiguous, join_samples, split_samples
from tsvq_codec.formats.series import Run, load_group
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.storage.source import Source
from tsvq_codec.threads import Workers
from tsvq_codec.vectors.background import Pixels
from tsvq_codec.wire import Bytes

_BEYOND_BITS = "kept exact: some values lie beyond BitsStored"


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


class _Samples(NamedTuple):
    values: Pixels
    spare: Pixels | None
    layouts: list[SampleLayout]  # of each run
    ambiguous: bool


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
        self._in_pieces = len(series.images) == 1 and len(self.groups) > 1
        self._chunked = kind != FOLDER and len(self.groups) == 1 and has_preview(settings)
        self._budget_bytes = allowed_bytes(series.shape, image.dtype.itemsize, settings) or 0
        overhead = HEADER_BYTES + sum(map(self._overhead_bytes, self.groups))
        self._goals = plan_series(
            [partial(load_group, runs, spool.read) for runs in self.groups],
            series.shape,
            image.dtype.itemsize,
            image.padding,
            settings,
            overhead + self._in_pieces * self._overhead_bytes(self.groups[0]),
            workers.all,
        )

    def _overhead_bytes(self, runs: list[Run]) -> int:
        """The most that a record adds to its groups, apart from names and headers."""
        out_of = len(self.groups) + 1 if self._in_pieces else 1
        table = 1 + sum(piece_bytes(run.image.source.size, out_of) for run in runs)
        rest = [r.image.source.size - r.image.shape[0] * r.image.frame_bytes for r in runs]
        body = self._budget_bytes + sum(1024 + max(0, size) for size in rest)
        number = MAX_FILES if self._kind == FOLDER else out_of
        lengths = 2 * -(-body.bit_length() // 7)
        return table + lengths + framing_bytes(self._kind, number, 1 << 14, body, self._chunked)

    def pack(self, index: int, threads: int) -> Packed:
        runs = self.groups[index]
        stored = [self._spool.read(run) for run in runs]
        split = _split_runs(runs, stored)
        coded, spare_data = self._code(split, index, threads)
        coded_bytes = len(coded.data) + len(spare_data) + self._overhead_bytes(runs)
        packed, pieces, envelopes, first = Packed(), [], [], 0
        for run, layout, data in zip(runs, split.layouts, stored, strict=True):
            frames, first = slice(first, first + run.frames), first + run.frames
            max_error = max((largest for _, _, largest in coded.header.errors[frames]), default=0)
            # Exact samples are hashed as they were read, so verification ends at the source.
            samples: Bytes = data
            if max_error:
                rest = None if split.spare is None else split.spare[frames]
                samples = join_samples(coded.pixels[frames], rest, layout)
            portion = Portion(coded_bytes * run.frames / len(coded.pixels))
            if max_error or (self._in_pieces and not self._settings.lossless):
                values = coded.pixels[frames]
                extent = int(values.min()), int(values.max())
                portion = Portion(portion.coded_bytes, max_error, *extent, digest_of(samples))
            source = run.image.source
            if not self._in_pieces and (reason := why_stored(run.image, [portion], self._options)):
                packed.leave(source, reason)
                continue
            notices: tuple[str, ...] = coded.notices
            if not (notices or max_error or self._in_pieces or self._settings.lossless):
                notices = (NO_LOSS_NEEDED,)
            packed.notices += ((source, notice) for notice in notices)
            head, tail, number, out_of = b"", b"", 0, 1
            if self._in_pieces:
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
            packed.body = write_body(coded.data, spare_data, envelopes)
            packed.final, packed.model_id = not self._in_pieces, coded.header.model_id
            packed.chunked = self._chunked and coded.header.mode == "lossy"
        return packed

    def _code(self, samples: _Samples, index: int, threads: int) -> tuple[CodedGroup, bytes]:
        """The coded values, and the coded spare bits, which count against the same target."""
        image, goal = self.groups[index][0].image, self._goals[index]
        exactly = partial(encode_group, padding=None, settings=Settings(), goal=Goal())
        spare_data = b""
        if samples.spare is not None:
            spare_data = exactly(samples.spare, threads=threads).data
            if samples.ambiguous and not self._settings.lossless:
                coded = exactly(samples.values, threads=threads)
                return replace(
                    coded, notices=(Notice(NoticeKind.REMARK, _BEYOND_BITS),)
                ), spare_data
            if goal.max_bytes is not None:
                ratio = self._settings.ratio if image.layout.alpha else None
                earned = int(samples.spare.nbytes / max(ratio, 1)) if ratio else 0
                goal = replace(goal, max_bytes=max(1, goal.max_bytes + earned - len(spare_data)))
        coded = encode_group(samples.values, image.padding, self._settings, goal, threads)
        return coded, spare_data


def _split_runs(runs: list[Run], stored: list[bytes]) -> _Samples:
    image = runs[0].image
    parts = [
        split_samples(data, image.shape[1:], image.dtype, run.image.layout, image.padding)
        for run, data in zip(runs, stored, strict=True)
    ]
    pixels = np.concatenate([values for values, _, _ in parts], dtype=image.dtype)
    spare, ambiguous = None, False
    if image.layout.alpha or any(rest is not None and rest.any() for _, rest, _ in parts):
        rests = [np.zeros_like(values) if rest is None else rest for values, rest, _ in parts]
        spare = np.concatenate(rests, dtype=image.dtype)
        ambiguous = any(is_ambiguous(*part, image.padding) for part in parts)
    return _Samples(pixels, spare, [layout for _, _, layout in parts], ambiguous)
