"""A patch makes the original codestream out of literal bytes and copies of the encoder's output."""

from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_PATCH_COPIES
from tsvq_codec.wire import Bytes, Reader, Writer

_MOST_REUSE = 4  # the copies together may be this many times as long as the encoder's output


def make_patch(encoded: Bytes, original: Bytes) -> Bytes:
    from tsvq_codec.codestreams.match_kernel import find_copies

    copies = find_copies(encoded, original, MAX_PATCH_COPIES, _MOST_REUSE * len(encoded))
    gaps, places, lengths, literals = Writer(), Writer(), Writer(), Writer()
    copy_ending_at: dict[int, int] = {}
    done = end = resumed = 0
    for number, (at, start, length) in enumerate(copies):
        gaps.unsigned(at - done)
        literals.raw(original[done:at])
        # Each layer of JPEG 2000 goes on with a code-block where an earlier copy left it.
        if start != end and start in copy_ending_at:
            places.signed(2 * (copy_ending_at[start] - resumed) + 1)
            resumed = copy_ending_at[start]
        else:
            places.signed(2 * (start - end))
        done, end = at + length, start + length
        lengths.unsigned(0 if end == len(encoded) else length)
        copy_ending_at[end] = number
    patch = Writer()
    patch.unsigned(len(copies))
    return b"".join(
        [patch.data, gaps.data, places.data, lengths.data, literals.data, original[done:]]
    )


def apply_patch(patch: Reader, encoded: Bytes) -> bytes:
    source = memoryview(encoded)
    count = patch.unsigned(MAX_PATCH_COPIES)
    gaps = [patch.unsigned() for _ in range(count)]
    places = [patch.signed(-1 << 62, 1 << 62) for _ in range(count)]
    lengths = [patch.unsigned() for _ in range(count)]
    parts: list[Bytes] = []
    ends: list[int] = []
    end = resumed = copied = 0
    for gap, place, length in zip(gaps, places, lengths, strict=True):
        step, resumes = divmod(place, 2)
        if resumes:
            resumed += step
            start = ends[resumed] if 0 <= resumed < len(ends) else -1
        else:
            start = end + step
        end = start + length if length else len(source)
        if not 0 <= start < end <= len(source):
            raise FormatError("damaged: a patch copies bytes that do not exist")
        copied += end - start
        if copied > _MOST_REUSE * len(source):
            raise LimitError("a patch makes a codestream longer than its limit")
        ends.append(end)
        parts += patch.raw(gap), source[start:end]
    return b"".join([*parts, patch.rest()])
