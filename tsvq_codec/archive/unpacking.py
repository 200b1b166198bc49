"""Turns records back into the bytes of files, and checks each against its hash."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from tsvq_codec.archive.arrays import group_bodies, matching_groups
from tsvq_codec.archive.axes import Axes
from tsvq_codec.archive.container import HEADER_BYTES
from tsvq_codec.archive.pieces import Body, Piece, digest_of, read_body, read_envelopes
from tsvq_codec.archive.reader import Archive, Holder
from tsvq_codec.archive.report import Tally
from tsvq_codec.codecs.group_decoder import decode_group, describe_group
from tsvq_codec.codecs.group_header import GroupHeader
from tsvq_codec.errors import DamageError, FormatError, LimitError, ModelError, TsvqError
from tsvq_codec.formats.png import png_data
from tsvq_codec.formats.samples import join_samples
from tsvq_codec.threads import Progress, local_workers, no_progress, threads_within
from tsvq_codec.wire import Bytes

# Takes a piece's bytes. A file's pieces come in order; files of one piece come in any thread.
Sink = Callable[[Piece, list[Bytes]], None]


@dataclass
class Unpacked:
    tally: Tally = field(default_factory=Tally)
    lost: dict[str, TsvqError] = field(default_factory=dict)  # by file name


@dataclass
class _Opened:
    header: GroupHeader | None = None
    packed_bytes: int = 0
    pending: list[Bytes] = field(default_factory=list)  # of a piece that must wait its turn
    error: TsvqError | None = None


def unpack_files(
    archive: Archive,
    names: Iterable[str],
    threads: int,
    sink: Sink | None = None,
    decode: bool = True,
    progress: Progress = no_progress,
) -> Unpacked:
    """Restore these files into `sink`. Without `decode`, only checksums are checked."""
    result, wanted, holders = Unpacked(), set(), {}
    for name in names:
        entry = archive.entries.get(name)
        if entry is None or len(entry.holders) != entry.out_of:
            result.lost[name] = FormatError("damaged: a record is missing")
            continue
        wanted.add(name)
        for _, holder in sorted(entry.holders.items()):
            holders[holder.record.number] = holder
    ordered, tally = list(holders.values()), result.tally

    def job(index: int) -> _Opened:
        within = threads_within(index, len(ordered), threads) if decode else 0
        try:
            return _open(archive, ordered[index], wanted, within, sink)
        except (FormatError, LimitError, ModelError) as error:
            return _Opened(error=error.with_traceback(None))

    with local_workers(threads, len(ordered)) as workers:
        for done, holder, opened in zip(count(1), ordered, workers.map(job, range(len(ordered)))):
            pieces = [piece for piece in holder.pieces if piece.name.path in wanted]
            _count(tally, holder, pieces, opened)
            for piece in pieces:
                if opened.error:
                    result.lost[piece.name.path] = opened.error
                elif sink and piece.out_of > 1 and piece.name.path not in result.lost:
                    sink(piece, opened.pending)
            progress(done / len(ordered))
    tally.coded_bytes += HEADER_BYTES
    return result


def _count(tally: Tally, holder: Holder, pieces: list[Piece], opened: _Opened) -> None:
    record = holder.record
    coded_bytes = record.end - record.start - holder.name_bytes - opened.packed_bytes
    if opened.header:
        tally.add_group(opened.header, coded_bytes, alpha=holder.pieces[0].layout.alpha)
    for piece in pieces:
        tally.add_piece(piece.name.path, opened.header, _frames(piece))
        tally.source_bytes += piece.source_bytes * (piece.number == 0)


def _frames(piece: Piece) -> slice:
    return slice(piece.first_slice, piece.first_slice + piece.slices)


def _open(
    archive: Archive, holder: Holder, wanted: set[str], threads: int, sink: Sink | None
) -> _Opened:
    """With 0 threads, nothing is decoded."""
    body = read_body(archive.container.body(holder.record))
    opened = _Opened(describe_group(body.group) if body.group else None, len(body.packed))
    _check_fit(holder.pieces, body, opened.header)
    if not threads:
        return opened
    decode = partial(decode_group, find_model=archive.models, threads=threads)
    envelopes = read_envelopes(body, len(holder.pieces))
    pixels = decode(body.group) if body.group else None
    spare = decode(body.spare) if body.spare else None
    for piece, (head, tail) in zip(holder.pieces, envelopes, strict=True):
        if piece.name.path not in wanted:
            continue
        samples: Bytes = b""
        if pixels is not None and piece.slices:
            rest = None if spare is None else spare[_frames(piece)]
            samples = join_samples(pixels[_frames(piece)], rest, piece.layout)
        if digest_of(head, samples, tail) != piece.digest:
            raise FormatError("damaged: the restored bytes do not match their hash")
        if sink and pixels is not None and piece.layout.png:
            samples = png_data(samples, rows=pixels.shape[2])
        if sink and piece.out_of > 1:
            opened.pending = [head, samples, tail]
        elif sink:
            sink(piece, [head, samples, tail])
    return opened


def _check_fit(pieces: list[Piece], body: Body, header: GroupHeader | None) -> None:
    slices, channels, rows, columns = header.shape if header else (0, 0, 0, 0)
    spare = describe_group(body.spare) if body.spare else None
    fits = spare is None or (header is not None and spare.dtype == header.dtype)
    for piece in pieces:
        layout = piece.layout
        fits &= piece.first_slice + piece.slices <= slices
        fits &= piece.slices == 1 if layout.png else not layout.alpha
        if header and piece.slices:
            shape = (slices, 1 if layout.alpha else channels, rows, columns)
            fits &= spare.shape == shape if spare else not layout.alpha
            fits &= layout.bits + layout.shift <= 8 * header.dtype.itemsize
    if not fits:
        raise FormatError("damaged: a piece does not fit its group")


def check_array(archive: Archive, threads: int, decode: bool) -> Tally:
    tally, container = Tally(), archive.container
    groups = matching_groups(group_bodies(container), Axes.of_kind(container.kind))

    def check(group: tuple[GroupHeader, Bytes]) -> GroupHeader:
        if decode:
            decode_group(group[1], archive.models)
        return group[0]

    with local_workers(threads, threads) as workers:
        for header in workers.map(check, groups):
            tally.add_group(header, 0)
            tally.add_piece("", header, slice(0, header.shape[0]))
    tally.coded_bytes, tally.source_bytes = container.size, tally.pixel_bytes
    return tally


def raise_if_damaged(archive: Archive, result: Unpacked, restored: bool = False) -> None:
    errors = list(result.lost.values())
    only_model = all(isinstance(error, ModelError) for error in errors) and not archive.faults
    if errors and (only_model or not archive.is_folder):
        raise errors[0]
    if errors or archive.faults:
        total = len(result.lost.keys() | result.tally.modes.keys())
        unknown = "" if archive.contents else ", and the list of contents is lost"
        raise DamageError(
            f"{(archive.faults or errors)[0]}; {total - len(result.lost)} of {total} files"
            f" {'were restored' if restored else 'are intact'}{unknown}",
            tuple(sorted(result.lost)),
        )
