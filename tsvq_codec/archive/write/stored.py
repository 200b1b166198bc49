"""Packs files whose pixels are not coded: small ones share a record, and a large one takes many."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tsvq_codec.archive.write.plan import InputFile, files_a_record, kind_of, source_hash
from tsvq_codec.archive.write.records import JobResult, NewRecord
from tsvq_codec.container.packed import pack_files
from tsvq_codec.container.pieces import Body, Envelope, Piece, join_envelopes
from tsvq_codec.errors import LimitError
from tsvq_codec.hashing import hash_of
from tsvq_codec.limits import MAX_FRAMES
from tsvq_codec.options import EncodeOptions

# Twice the reach of xz's default window, so that cutting a file into records costs little.
STORED_RECORD_BYTES = 1 << 24
WORKING_BYTES_A_BYTE = 12  # for LZMA's tables, and the record before and after


def stored_jobs(
    files: Sequence[InputFile], options: EncodeOptions
) -> Iterator[Callable[[], JobResult]]:
    batch: list[InputFile] = []
    room = STORED_RECORD_BYTES
    for file in sorted(files, key=kind_of):
        out_of = -(-file.source.size // STORED_RECORD_BYTES)
        if out_of > MAX_FRAMES:
            raise LimitError(f"a file may have at most {MAX_FRAMES * STORED_RECORD_BYTES} bytes")
        if out_of > 1:
            # Piece 0 comes last: it completes the file, and has the hash of all of it.
            for number in (*range(1, out_of), 0):
                yield partial(_store, [file], options.effort, number, out_of)
            continue
        if file.source.size > room or len(batch) == files_a_record(options):
            yield partial(_store, batch, options.effort)
            batch, room = [], STORED_RECORD_BYTES
        batch.append(file)
        room -= file.source.size
    if batch:
        yield partial(_store, batch, options.effort)


def _store(files: Sequence[InputFile], effort: str, number: int = 0, out_of: int = 1) -> JobResult:
    result, pieces, envelopes = JobResult(), [], []
    for file in files:
        content = file.source.read(number * STORED_RECORD_BYTES, STORED_RECORD_BYTES)
        piece = Piece(file.names, file.source.size, hash_of([content]), number, out_of)
        if number:
            piece = piece._replace(position=(number - 1) * STORED_RECORD_BYTES)
        else:
            file_hash = source_hash(file.source) if out_of > 1 else b""
            piece = file.with_origin(piece._replace(file_hash=file_hash))
            result.entries += piece.entries("stored", file.info.identifiers)
        pieces.append(piece)
        envelopes.append(Envelope(content))
    dictionary = files[0].dictionary
    packed = pack_files(join_envelopes(envelopes), effort, dictionary)
    result.records = [NewRecord.of(pieces, Body(envelopes=packed), dictionary)]
    return result
