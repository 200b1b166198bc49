"""Packs files whose pixels are not coded: small ones share a record, and a large one takes many."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tsvq_codec.archive.write.builder import NewRecord
from tsvq_codec.archive.write.job_result import JobResult
from tsvq_codec.archive.write.sharing import InputFile, kind_of, source_hash
from tsvq_codec.container.packed import dictionary_of, pack_files
from tsvq_codec.container.pieces import Body, Envelope, Piece, hash_of, join_envelopes
from tsvq_codec.errors import LimitError
from tsvq_codec.limits import MAX_FRAMES, MAX_GROUP_SLICES

# Twice the reach of xz's default window, so that cutting a file into records costs little.
STORED_RECORD_BYTES = 1 << 24
WORKING_BYTES_A_BYTE = 12  # for LZMA's tables, and the record before and after


def stored_jobs(
    files: Sequence[InputFile], effort: str, files_a_record: int | None
) -> Iterator[Callable[[], JobResult]]:
    """A record holds no more files than a group has slices, which bounds what damage can cost."""
    most_files = min(files_a_record or MAX_GROUP_SLICES, MAX_GROUP_SLICES)
    batch: list[InputFile] = []
    room = STORED_RECORD_BYTES
    for file in sorted(files, key=kind_of):
        out_of = -(-file.source.size // STORED_RECORD_BYTES)
        if out_of > MAX_FRAMES:
            raise LimitError(f"a file may have at most {MAX_FRAMES * STORED_RECORD_BYTES} bytes")
        if out_of > 1:
            # Piece 0 comes last: it completes the file, and has the hash of all of it.
            for number in (*range(1, out_of), 0):
                yield partial(_store, [file], effort, number, out_of)
            continue
        if file.source.size > room or len(batch) == most_files:
            yield partial(_store, batch, effort)
            batch, room = [], STORED_RECORD_BYTES
        batch.append(file)
        room -= file.source.size
    if batch:
        yield partial(_store, batch, effort)


def _store(files: Sequence[InputFile], effort: str, number: int = 0, out_of: int = 1) -> JobResult:
    result, pieces, envelopes = JobResult(), [], []
    for file in files:
        content = file.source.read(number * STORED_RECORD_BYTES, STORED_RECORD_BYTES)
        piece = Piece(file.names, file.source.size, hash_of([content]), number, out_of)
        if number == 0:
            if out_of > 1:
                piece = piece._replace(file_hash=source_hash(file.source))
            result.complete(file, piece, "stored")
        pieces.append(piece)
        envelopes.append(Envelope(content))
    dictionary = files[0].dictionary
    packed = pack_files(join_envelopes(envelopes), effort, dictionary)
    needed = dictionary if dictionary_of(packed) else None
    result.records = [NewRecord(pieces, Body(envelopes=packed).write(), dictionary=needed)]
    return result
