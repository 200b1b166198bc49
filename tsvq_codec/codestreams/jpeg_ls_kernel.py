# mypy: ignore-errors
"""Encodes and decodes a lossless JPEG-LS scan.

Both directions run the same functions, which are compiled once for a `BitWriter` and once for a
`BitReader`. The capital letters in comments are the names in ITU-T T.87.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.codestreams.bits import (
    BitReader,
    BitWriter,
    leading_zeros_64,
    peek_bits,
    put_bits,
)

Index = cython.typedef(cython.Py_ssize_t)
Line = cython.typedef(cython.pointer[int32_t])
Bits = cython.fused_type(BitWriter, BitReader)
# A, B, C and N. The two contexts that end runs keep Nn in `bias`.
Context = cython.struct(magnitudes=int64_t, bias=int32_t, correction=int32_t, count=int64_t)
Model = cython.struct(
    contexts=cython.pointer[Context],
    regions=cython.pointer[int8_t],  # of each gradient, from -4 to 4
    highest=int32_t,
    value_bits=int32_t,  # qbpp
    limit=int32_t,
    reset=int32_t,
)

REGULAR_CONTEXTS = cython.declare(Index, 365)
MOST_LEFT_OVER = cython.declare(Index, 32)  # more bytes after the last sample mean damage
RUN_ORDERS = cython.declare(int32_t[32])  # J
RUN_ORDERS[:] = [0] * 4 + [1] * 4 + [2] * 4 + [3] * 4 + [4, 4, 5, 5, 6, 6, 7, 7, *range(8, 16)]


@cython.cfunc
@cython.inline
@cython.nogil
def _field(bits: cython.pointer[Bits], value: int32_t, count: int32_t) -> int32_t:
    """Write `value` in `count` bits, or read it."""
    if Bits is BitWriter:
        put_bits(bits, value, count)
    else:
        value = peek_bits(bits.data, bits.position) >> 1 >> (63 - count)
        bits.position += count
    return value


@cython.cfunc
@cython.inline
@cython.nogil
def _golomb(
    bits: cython.pointer[Bits], value: int32_t, order: int32_t, limit: int32_t, value_bits: int32_t
) -> int32_t:
    """Write `value` in a Golomb code of limited length, or read it."""
    escape: int32_t = limit - value_bits - 1
    zeros: int32_t
    if Bits is BitWriter:
        zeros = value >> order
        if zeros < escape and zeros < 32:
            put_bits(bits, (value & ((1 << order) - 1)) | (1 << order), zeros + 1 + order)
            return value
        put_bits(bits, 1, min(zeros, escape) + 1)
    else:
        word: uint64_t = peek_bits(bits.data, bits.position)
        zeros = leading_zeros_64(word | 1)
        if zeros < escape and zeros < 32:
            bits.position += zeros + 1 + order
            return (word >> (63 - zeros - order)) + ((zeros - 1) << order)
        bits.position += min(zeros, escape) + 1
    if zeros < escape:
        return (zeros << order) | _field(bits, value & ((1 << order) - 1), order)
    return _field(bits, (value - 1) & ((1 << value_bits) - 1), value_bits) + 1


@cython.cfunc
@cython.inline
@cython.nogil
def _order(magnitudes: int64_t, count: int64_t) -> int32_t:
    """The least k for which N * 2**k >= A. Only a damaged stream could take it past 16."""
    order: int32_t = max(leading_zeros_64(count) - leading_zeros_64(magnitudes | 1), 0)
    return min(order + ((count << order) < magnitudes), 20)


@cython.cfunc
@cython.inline
@cython.nogil
def _reduce(error: int32_t, highest: int32_t) -> int32_t:
    """An error modulo the range, so that it lies around 0."""
    error += (highest + 1) & (error >> 31)
    return error - ((highest + 1) & ((highest // 2 - error) >> 31))


@cython.cfunc
@cython.inline
@cython.nogil
def _restore(value: int32_t, highest: int32_t) -> int32_t:
    """A prediction plus an error, back in the range. The mask matters only for damaged streams."""
    value += (highest + 1) & (value >> 31)
    return (value - ((highest + 1) & ((highest - value) >> 31))) & 0xFFFF


@cython.cfunc
@cython.inline
@cython.nogil
def _gradients(model: cython.pointer[Model], above: Line, left: int32_t, step: Index) -> int32_t:
    """The context's number, with a sign. It is 0 where the neighbourhood is flat."""
    regions = model.regions
    return (
        81 * regions[above[step] - above[0]]
        + 9 * regions[above[0] - above[-step]]
        + regions[above[-step] - left]
    )


@cython.cfunc
@cython.inline
@cython.nogil
def _regular(
    bits: cython.pointer[Bits],
    model: cython.pointer[Model],
    number: int32_t,
    left: int32_t,
    above: int32_t,
    corner: int32_t,
    value: int32_t,
) -> int32_t:
    """Code one sample in regular mode, and return it. `(x ^ sign) - sign` is x with that sign."""
    sign: int32_t = number >> 31
    context = model.contexts + ((number ^ sign) - sign)
    magnitudes: int64_t = context.magnitudes
    count: int32_t = context.count
    bias: int32_t = context.bias
    correction: int32_t = context.correction
    prediction: int32_t = min(max(left + above - corner, min(left, above)), max(left, above))
    prediction = min(max(prediction + (correction ^ sign) - sign, 0), model.highest)
    order: int32_t = _order(magnitudes, count)
    flip: int32_t = (order == 0) & (2 * bias <= -count)
    error: int32_t
    if Bits is BitWriter:
        error = _reduce(((value - prediction) ^ sign) - sign, model.highest)
        _golomb(bits, (2 * error) ^ (error >> 31) ^ flip, order, model.limit, model.value_bits)
    else:
        mapped: int32_t = _golomb(bits, 0, order, model.limit, model.value_bits) ^ flip
        error = (mapped >> 1) ^ -(mapped & 1)
        value = _restore(prediction + (error ^ sign) - sign, model.highest)
    magnitudes += max(error, -error)
    bias += error
    if count == model.reset:
        magnitudes, bias, count = magnitudes >> 1, bias >> 1, count >> 1
    count += 1
    change: int32_t = (bias > 0) - (bias <= -count)
    context.magnitudes, context.count = magnitudes, count
    context.bias = min(max(bias - change * count, 1 - count), 0)
    context.correction = min(max(correction + change, -128), 127)
    return value


@cython.cfunc
@cython.nogil
def _interruption(
    bits: cython.pointer[Bits],
    model: cython.pointer[Model],
    alike: int32_t,
    left: int32_t,
    above: int32_t,
    value: int32_t,
    run_order: int32_t,
) -> int32_t:
    """Code a sample that ends a run, and return it. `alike` is RItype."""
    context = model.contexts + REGULAR_CONTEXTS + alike
    sign: int32_t = -1 if left > above else 1
    order: int32_t = _order(context.magnitudes + alike * (context.count >> 1), context.count)
    positive_first: int32_t = order == 0 and 2 * context.bias < context.count
    limit: int32_t = model.limit - run_order - 1
    error: int32_t
    mapped: int32_t
    if Bits is BitWriter:
        error = _reduce(sign * (value - above), model.highest)
        earlier: int32_t = error > 0 if positive_first else error < 0
        mapped = 2 * max(error, -error) - alike - earlier
        _golomb(bits, mapped, order, limit, model.value_bits)
    else:
        mapped = _golomb(bits, 0, order, limit, model.value_bits)
        error = (mapped + alike + 1) >> 1
        error = error if (mapped + alike) & 1 == positive_first else -error
        value = _restore(above + sign * error, model.highest)
    context.bias += error < 0
    context.magnitudes += (mapped + 1 - alike) >> 1
    if context.count == model.reset:
        context.magnitudes >>= 1
        context.count >>= 1
        context.bias >>= 1
    context.count += 1
    return value


@cython.cfunc
@cython.nogil
def _run(
    bits: cython.pointer[Bits],
    model: cython.pointer[Model],
    line: Line,
    above: Line,
    pixels: Index,
    step: Index,
    run_index: cython.pointer[int32_t],
) -> Index:
    """Code a run, of the `pixels` left in the line, and the pixel that ends it. Count them."""
    length: Index = 0
    done: Index = 0
    k: Index
    if Bits is BitWriter:
        while length < pixels * step and line[length] == line[length - step]:
            length += 1
        length //= step
    while done < pixels:
        order: int32_t = RUN_ORDERS[run_index[0]]
        if not _field(bits, length == pixels or length - done >= 1 << order, 1):
            done = min(done + _field(bits, length - done, order), pixels - 1)
            break
        done += 1 << order
        run_index[0] += done <= pixels and run_index[0] < 31
    if Bits is BitReader:
        for k in range(min(done, pixels) * step):
            line[k] = line[k - step]
    if done >= pixels:
        return pixels
    for k in range(done * step, (done + 1) * step):
        alike: int32_t = step == 1 and line[k - step] == above[k]
        line[k] = _interruption(
            bits, model, alike, line[k - step], above[k], line[k], RUN_ORDERS[run_index[0]]
        )
    run_index[0] -= run_index[0] > 0
    return done + 1


@cython.cfunc
@cython.nogil
def _single_line(
    shared_bits: cython.pointer[Bits],
    shared_model: cython.pointer[Model],
    line: Line,
    above: Line,
    columns: Index,
    run_index: cython.pointer[int32_t],
) -> cython.void:
    """Code a line of one channel. It works on copies of the state, which can stay in registers."""
    bits: Bits = shared_bits[0]
    model: Model = shared_model[0]
    left: int32_t = (line - 1)[0]
    x: Index = 0
    while x < columns:
        number: int32_t = _gradients(cython.address(model), above + x, left, 1)
        if number:
            left = _regular(
                cython.address(bits),
                cython.address(model),
                number,
                left,
                above[x],
                above[x - 1],
                line[x],
            )
            line[x] = left
            x += 1
        else:
            shared_bits[0] = bits
            x += _run(shared_bits, shared_model, line + x, above + x, columns - x, 1, run_index)
            bits, left = shared_bits[0], line[x - 1]
    shared_bits[0] = bits


@cython.cfunc
@cython.nogil
def _interleaved_line(
    bits: cython.pointer[Bits],
    model: cython.pointer[Model],
    line: Line,
    above: Line,
    columns: Index,
    step: Index,
    run_index: cython.pointer[int32_t],
) -> cython.void:
    """Code a line whose channels are interleaved by sample. A run needs all of them to be flat."""
    numbers = cython.declare(int32_t[4])
    k: Index
    while columns:
        busy: int32_t = 0
        for k in range(step):
            numbers[k] = _gradients(model, above + k, line[k - step], step)
            busy |= numbers[k]
        for k in range(step if busy else 0):
            line[k] = _regular(
                bits, model, numbers[k], line[k - step], above[k], above[k - step], line[k]
            )
        done: Index = 1 if busy else _run(bits, model, line, above, columns, step, run_index)
        line += done * step
        above += done * step
        columns -= done


@cython.cfunc
@cython.nogil
def _stuff(data: cython.pointer[uint8_t], count: uint64_t, out: cython.pointer[uint8_t]) -> Index:
    """Copy `count` bits and the zeros after them, with a zero bit after each 0xFF. Count bytes."""
    position: uint64_t = 0
    size: Index = 0
    while position < count:
        out[size] = peek_bits(data, position) >> 56
        position += 8
        size += 1
        if out[size - 1] == 0xFF:
            out[size] = peek_bits(data, position) >> 57
            position += 7
            size += 1
    return size


@cython.final
@cython.cclass
class ScanCoder:
    """Codes the restart intervals of one scan. Its values are rows x columns x channels."""

    _model: Model
    _contexts = cython.declare(Context[367])
    _regions: int8_t[::1]
    _lines: int32_t[:, :, ::1]  # two for each channel, or for all if they are interleaved by sample
    _step: Index
    _run_indices = cython.declare(int32_t[4])

    def __init__(self, scan: object, columns: int) -> None:
        # The table covers any two values of 16 bits, since a damaged stream may give any.
        regions = np.empty(2 * 0xFFFF + 1, np.int8)
        regions[:0xFFFF], regions[0xFFFF:] = -4, 4
        for region, threshold in zip((3, 2, 1, 0), (*scan.thresholds[::-1], 1), strict=True):
            regions[0x10000 - threshold : 0xFFFF] = -region
            regions[0xFFFF : 0xFFFF + threshold] = region
        self._regions = regions
        self._model.regions = cython.address(self._regions[0xFFFF])
        self._model.contexts = self._contexts
        self._model.highest, self._model.reset = scan.highest, scan.reset
        value_bits = scan.highest.bit_length()
        self._model.value_bits = value_bits
        self._model.limit = 2 * (max(2, value_bits) + max(8, value_bits))
        self._step = len(scan.channels) if scan.by_sample else 1
        shape = (len(scan.channels) // self._step, 2, (columns + 2) * self._step)
        self._lines = np.empty(shape, np.int32)

    def encode(self, values: cython.const[uint16_t][:, :, ::1]) -> bytes:
        """No value may be above the scan's highest."""
        most: Index = values.shape[0] * values.shape[1] * values.shape[2] * 9 + 16
        data: uint8_t[::1] = np.empty(most, np.uint8)
        bits = cython.declare(BitWriter, BitWriter(cython.address(data[0]), 0, 0))
        y: Index
        with cython.nogil:
            self._restart()
            for y in range(values.shape[0]):
                row = cython.cast(cython.pointer[uint16_t], cython.address(values[y, 0, 0]))
                _code_row(cython.address(bits), self, row, y)
            count: uint64_t = 8 * (bits.out - cython.address(data[0])) + bits.count
            put_bits(cython.address(bits), 0, 16)
        result = np.empty(count // 7 + 3, np.uint8)
        stream: uint8_t[::1] = result
        with cython.nogil:
            size: Index = _stuff(cython.address(data[0]), count, cython.address(stream[0]))
        return result[:size].tobytes()

    def decode(self, stream: cython.const[uint8_t][::1], values: uint16_t[:, :, ::1]) -> Index:
        """Fill `values`. Returns the length up to the next marker, or -1 if it is damaged."""
        # The data's end is checked once a row, so there is room to read a whole row beyond it.
        slack: Index = 12 * values.shape[1] * values.shape[2] + 32
        most: Index = min(stream.shape[0], values.shape[0] * slack)
        data: uint8_t[::1] = np.empty(most + slack, np.uint8)
        writer = cython.declare(BitWriter, BitWriter(cython.address(data[0]), 0, 0))
        bits = cython.declare(BitReader, BitReader(cython.address(data[0]), 0))
        length: Index = 0
        y: Index
        with cython.nogil:
            while length < most:
                if stream[length] != 0xFF:
                    put_bits(cython.address(writer), stream[length], 8)
                    length += 1
                elif length + 1 < most and stream[length + 1] < 0x80:
                    put_bits(cython.address(writer), 0x7F80 | stream[length + 1], 15)
                    length += 2
                else:
                    break
            size: Index = writer.out - bits.data + 1
            memset(writer.out + (writer.count > 0), 0, 16)
            self._restart()
            for y in range(values.shape[0]):
                _code_row(cython.address(bits), self, cython.address(values[y, 0, 0]), y)
                if bits.position > 8 * cython.cast(uint64_t, size):
                    length = -1
                    break
            while size and data[size - 1] == 0:
                size -= 1
        return -1 if size - cython.cast(Index, bits.position >> 3) > MOST_LEFT_OVER else length

    @cython.cfunc
    @cython.nogil
    def _restart(self) -> cython.void:
        k: Index
        for k in range(REGULAR_CONTEXTS + 2):
            self._contexts[k] = Context(max(2, (self._model.highest + 33) // 64), 0, 0, 1)
        self._lines[:, :, :] = 0
        memset(self._run_indices, 0, cython.sizeof(self._run_indices))


@cython.cfunc
@cython.nogil
def _code_row(
    bits: cython.pointer[Bits], coder: ScanCoder, row: cython.pointer[uint16_t], y: Index
) -> cython.void:
    step: Index = coder._step
    count: Index = coder._lines.shape[0]
    width: Index = coder._lines.shape[2] - 2 * step
    model = cython.address(coder._model)
    channel: Index
    x: Index
    for channel in range(count):
        line: Line = cython.address(coder._lines[channel, y & 1, step])
        above: Line = cython.address(coder._lines[channel, 1 - (y & 1), step])
        for x in range(step):
            line[x - step], above[width + x] = above[x], above[width + x - step]
        if Bits is BitWriter:
            for x in range(width):
                line[x] = row[x * count + channel]
        if step == 1:
            _single_line(bits, model, line, above, width, coder._run_indices + channel)
        else:
            _interleaved_line(bits, model, line, above, width // step, step, coder._run_indices)
        if Bits is BitReader:
            for x in range(width):
                row[x * count + channel] = line[x]
