# mypy: ignore-errors
"""Encodes and decodes the entropy-coded data of a JPEG Lossless scan."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy, memset
from cython.cimports.tsvq_codec.codestreams.bits import BitWriter, peek_bits, put_bits

Index = cython.typedef(cython.Py_ssize_t)
BytePointer = cython.typedef(cython.pointer[uint8_t])
Row = cython.typedef(cython.pointer[uint16_t])

LOOKUP_BITS = cython.declare(cython.int, 11)  # longer codes are searched for


@cython.cfunc
@cython.inline
@cython.nogil
def _predict(predictor: cython.int, left: int32_t, above: int32_t, corner: int32_t) -> int32_t:
    if predictor == 1:
        return left
    if predictor == 2:
        return above
    if predictor == 3:
        return corner
    if predictor == 4:
        return left + above - corner
    if predictor == 5:
        return left + ((above - corner) >> 1)
    if predictor == 6:
        return above + ((left - corner) >> 1)
    return (left + above) >> 1


@cython.cfunc
@cython.inline
@cython.nogil
def _subtract(
    row: Row,
    above: Row,
    out: cython.pointer[int32_t],
    width: Index,
    step: Index,
    predictor: cython.int,
) -> cython.void:
    x: Index
    for x in range(step, width):
        out[x] = row[x] - _predict(predictor, row[x - step], above[x], above[x - step])


@cython.cfunc
@cython.inline
@cython.nogil
def _code_words(
    differences: cython.pointer[int32_t],
    difference_bits: cython.int,
    extra_mask: int32_t,
    table_starts: cython.pointer[int32_t],
    table: cython.pointer[uint32_t],
    words: cython.pointer[uint32_t],
    lengths: cython.pointer[uint32_t],
    width: Index,
) -> cython.void:
    """Each difference's Huffman code followed by its extra bits, and the length of both."""
    x: Index
    exponent = cython.declare(int32_t, 0)
    for x in range(width):
        difference: int32_t = differences[x] << (32 - difference_bits) >> (32 - difference_bits)
        # The exponent of a float counts the bits, in a way that the compiler can vectorise.
        magnitude = cython.declare(cython.float, 2 * max(difference, -difference) + 1)
        memcpy(cython.address(exponent), cython.address(magnitude), 4)
        category: int32_t = min((exponent >> 23) - 127, 16)
        extra_bits: uint32_t = category & extra_mask
        words[x] = (difference + (difference >> 31)) & ~(cython.cast(int32_t, -1) << extra_bits)
        lengths[x] = table_starts[x] + category
    for x in range(width):
        entry: uint64_t = cython.cast(cython.pointer[uint64_t], table)[lengths[x]]
        words[x] |= cython.cast(uint32_t, entry)
        lengths[x] = entry >> 32


@cython.cfunc
@cython.nogil
def _stuff(start: BytePointer, end: BytePointer, out: BytePointer) -> BytePointer:
    """Copy bytes with a zero after each 0xFF, and return where the copy ends."""
    while start < end:
        found: BytePointer = cython.cast(BytePointer, memchr(start, 0xFF, end - start))
        count: Index = found + 1 - start if found else end - start
        memcpy(out, start, count)
        out[count] = 0
        start += count
        out += count + (found != cython.NULL)
    return out


def _extra_mask(scan: object) -> int:
    """A category has as many extra bits as its number, masked by this: normally 16 has none."""
    return 31 if scan.habits.wide else 15


def encode_scan(
    values: cython.const[uint16_t][:, :, ::1], codes: np.ndarray, scan: object
) -> np.ndarray:
    rows: Index = values.shape[0]
    step: Index = values.shape[2]
    width: Index = values.shape[1] * step
    interval: Index = scan.restart_rows or rows
    predictor: cython.int = scan.predictor
    first_prediction: int32_t = scan.first_prediction
    padding: uint64_t = 0xFF * scan.habits.padding_bit
    difference_bits: cython.int = scan.habits.difference_bits
    extra_mask: int32_t = _extra_mask(scan)
    categories: Index = codes.shape[1]
    known: cython.const[uint32_t][:, :, ::1] = codes
    table = cython.declare(uint64_t[68])  # for up to four channels
    result = np.empty(rows * (8 * width + 4) + 1, np.uint8)  # 32 bits a sample, all stuffed
    stream: uint8_t[::1] = result
    unstuffed: uint8_t[::1] = np.empty(4 * width + 16, np.uint8)
    differences: int32_t[::1] = np.empty(width, np.int32)
    work: uint32_t[:, ::1] = np.zeros((3, width + 3), np.uint32)
    words, lengths = cython.address(work[0, 0]), cython.address(work[1, 0])
    table_starts = cython.cast(cython.pointer[int32_t], cython.address(work[2, 0]))
    out: BytePointer = cython.address(stream[0])
    line: BytePointer = cython.address(unstuffed[0])
    writer: BitWriter = BitWriter(line, 0, 0)
    x: Index
    y: Index
    k: Index
    with cython.nogil:
        for y in range(step):
            for x in range(categories):
                length: uint64_t = known[y, x, 1] + (x & extra_mask)
                table[y * categories + x] = (length << 32) | (known[y, x, 0] << (x & extra_mask))
        for x in range(width):
            table_starts[x] = x % step * categories
        for y in range(rows):
            row: Row = cython.cast(Row, cython.address(values[y, 0, 0]))
            restarts: cython.bint = y % interval == 0
            above: Row = row if restarts else row - width
            for x in range(step):
                differences[x] = row[x] - (first_prediction if restarts else above[x])
            if restarts or predictor == 1:  # nearly every file, so it has a loop of its own
                _subtract(row, above, cython.address(differences[0]), width, step, 1)
            else:
                _subtract(row, above, cython.address(differences[0]), width, step, predictor)
            _code_words(
                cython.address(differences[0]),
                difference_bits,
                extra_mask,
                table_starts,
                cython.cast(cython.pointer[uint32_t], table),
                words,
                lengths,
                width,
            )
            writer.out = line
            # Four samples nearly always fit one write. The words beyond the row are empty.
            for x in range(0, width, 4):
                first: uint64_t = (cython.cast(uint64_t, words[x]) << lengths[x + 1]) | words[x + 1]
                second: uint64_t = cython.cast(uint64_t, words[x + 2]) << lengths[x + 3]
                second |= words[x + 3]
                length = lengths[x + 2] + lengths[x + 3]
                both: uint64_t = lengths[x] + lengths[x + 1] + length
                if both <= 56:
                    put_bits(cython.address(writer), (first << length) | second, both)
                else:
                    for k in range(x, x + 4):
                        put_bits(cython.address(writer), words[k], lengths[k])
            ends: cython.bint = (y + 1) % interval == 0 or y + 1 == rows
            if ends and writer.count:
                put_bits(cython.address(writer), padding >> writer.count, 8 - writer.count)
            out = _stuff(line, writer.out, out)
            if ends and y + 1 < rows:
                out[0], out[1] = 0xFF, 0xD0 + y // interval % 8
                out += 2
    return result[: out - cython.address(stream[0])]


@cython.cfunc
@cython.nogil
def _unstuff(
    stream: cython.pointer[BytePointer], end: BytePointer, out: BytePointer
) -> BytePointer:
    """Copy bytes up to the next marker, move `stream` to that, and return where the copy ends."""
    start: BytePointer = stream[0]
    while start < end:
        found: BytePointer = cython.cast(BytePointer, memchr(start, 0xFF, end - start))
        count: Index = found - start if found else end - start
        memcpy(out, start, count)
        start += count
        out += count
        if start + 1 >= end or start[1]:
            break
        out[0] = 0xFF
        start += 2
        out += 1
    stream[0] = start
    return out


@cython.cfunc
@cython.nogil
def _long_code(
    codes: cython.pointer[cython.const[uint32_t]], bits: uint64_t, extra_mask: uint32_t
) -> uint32_t:
    """The look-up entry of the code with which `bits` start, or 0 if there is none."""
    category: uint32_t
    for category in range(17):
        length: uint32_t = codes[2 * category + 1]
        if length and bits >> (64 - length) == codes[2 * category]:
            return (category << 8) | (length + (category & extra_mask))
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
def _read_differences(
    data: BytePointer,
    position: uint64_t,
    lookup: Row,
    codes: cython.pointer[cython.const[uint32_t]],
    extra_mask: uint32_t,
    out: Row,
    width: Index,
    step: Index,
) -> Index:
    """Read a row from bit `position` on. Returns the position after it, or -1 for a wrong code."""
    bits: uint64_t = 0
    held: uint32_t = 0
    channel: Index = 0
    x: Index
    for x in range(width):
        if held < 32 or x % 2 == 0:  # a fixed rhythm keeps this branch predictable
            # `position` is that after the held bits, so this read need not wait for the last code.
            bits |= peek_bits(data, position) >> held
            position += 57 - held
            held = 57
        entry: uint32_t = lookup[(channel << LOOKUP_BITS) + (bits >> (64 - LOOKUP_BITS))]
        if not entry:
            entry = _long_code(codes + 34 * channel, bits, extra_mask)
            if not entry:
                return -1
        length: uint32_t = entry & 63
        category: uint32_t = entry >> 8
        mask: uint32_t = (1 << category) - 1
        extra: uint32_t = (bits >> (64 - length)) & mask
        difference: uint32_t = extra - (mask & -cython.cast(uint32_t, extra <= mask >> 1))
        out[x] = 0x8000 if category > extra_mask else difference
        bits <<= length
        held -= length
        channel = channel + 1 if channel + 1 < step else 0
    return position - held


def decode_scan(
    stream: cython.const[uint8_t][::1],
    values: uint16_t[:, :, ::1],
    codes: cython.const[uint32_t][:, :, ::1],
    scan: object,
) -> tuple:
    """Fill `values`. Returns the scan's length, its padding bit, and a count of unused bytes.

    The count is the most that any restart interval leaves over, or -1 if the scan is damaged.
    """
    rows: Index = values.shape[0]
    step: Index = values.shape[2]
    width: Index = values.shape[1] * step
    interval: Index = scan.restart_rows or rows
    predictor: cython.int = scan.predictor
    first_prediction: int32_t = scan.first_prediction
    extra_mask: uint32_t = _extra_mask(scan)
    # The data's end is checked once a row, so there is room to read a whole row beyond it.
    slack: Index = 4 * width + 32
    unstuffed: uint8_t[::1] = np.empty(stream.shape[0] + slack, np.uint8)
    lookup: uint16_t[::1] = np.zeros(step << LOOKUP_BITS, np.uint16)
    data: BytePointer = cython.address(unstuffed[0])
    start: BytePointer = cython.cast(BytePointer, cython.address(stream[0]))
    end: BytePointer = start + stream.shape[0]
    at = cython.declare(BytePointer, start)
    position: Index = 0
    size: Index = 0
    ones_over_zeros: Index = 0
    left_over: Index = 0
    x: Index
    y: Index
    k: Index
    with cython.nogil:
        for y in range(step):
            for x in range(codes.shape[1]):
                spare: Index = LOOKUP_BITS - cython.cast(Index, codes[y, x, 1])
                for k in range(1 << spare if 0 <= spare < LOOKUP_BITS else 0):
                    lookup[(y << LOOKUP_BITS) + (codes[y, x, 0] << spare) + k] = (x << 8) | (
                        codes[y, x, 1] + (x & extra_mask)
                    )
        for y in range(rows):
            row: Row = cython.address(values[y, 0, 0])
            restarts: cython.bint = y % interval == 0
            if restarts:
                while y and at < end and at[0] == 0xFF:
                    at += 1
                if y and (at == end or at[0] != 0xD0 + (y // interval - 1) % 8):
                    position = -1
                    break
                at += y > 0
                size, position = _unstuff(cython.address(at), end, data) - data, 0
                memset(data + size, 0, 16)
            table, known = cython.address(lookup[0]), cython.address(codes[0, 0, 0])
            if step == 1:
                position = _read_differences(
                    data, position, table, known, extra_mask, row, width, 1
                )
            else:
                position = _read_differences(
                    data, position, table, known, extra_mask, row, width, step
                )
            if not 0 <= position <= 8 * size:
                position = -1
                break
            above: Row = row if restarts else row - width
            for x in range(step):
                row[x] += first_prediction if restarts else above[x]
            if restarts or predictor == 1:
                for k in range(step):
                    left: uint16_t = row[k]
                    for x in range(1, values.shape[1]):
                        left += row[x * step + k]
                        row[x * step + k] = left
            else:
                for x in range(step, width):
                    row[x] += _predict(predictor, row[x - step], above[x], above[x - step])
            if (y + 1) % interval == 0 or y + 1 == rows:
                if position & 7:
                    ones_over_zeros += 1 if data[position >> 3] & 1 else -1
                while size and data[size - 1] == 0:
                    size -= 1
                left_over = max(left_over, size - (position + 7) // 8)
    return at - start, int(ones_over_zeros >= 0), left_over if position >= 0 else -1
