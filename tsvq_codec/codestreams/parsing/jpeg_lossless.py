"""Decodes a JPEG Lossless codestream."""

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codestreams.jpeg_lossless import Habits, Scan, Signed, category_codes
from tsvq_codec.codestreams.jpeg_lossless_kernel import decode_scan, encode_scan
from tsvq_codec.codestreams.parsing import markers
from tsvq_codec.codestreams.parsing.parsed import FrameShape, Parsed, Unsupported
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Writer

_MOST_LEFT_OVER = 32  # more bytes after the last sample mean damage
_LINEAR_PREDICTORS = (1, 2, 3, 4)
_FEWEST_TO_JUDGE = 1024  # samples
_CLEARLY_SMOOTHER = 4


def parse(stream: bytes, shape: FrameShape) -> Parsed:
    frame, parameters = markers.Frame(stream, shape), Writer()
    tables: dict[int, bytes] = {}
    restart_pixels, disputed = 0, False
    while frame.uncoded:
        for code, content in frame.segments:
            if code == markers.RESTART_INTERVAL:
                restart_pixels = int.from_bytes(content[:2])
            elif code == markers.HUFFMAN_TABLES:
                tables |= markers.huffman_tables(content)
        channels, selectors, (predictor, _), point_transform = frame.start_scan()
        restart_rows, within_row = divmod(restart_pixels, shape[1])
        if within_row and restart_rows < shape[0]:
            raise Unsupported("restart markers within a row")
        if not 1 <= predictor <= 7:
            raise FormatError("a scan's header is not valid")
        if any(selector >> 4 not in tables for selector in selectors):
            raise FormatError("a Huffman table is missing")
        chosen = tuple(tables[selector >> 4] for selector in selectors)
        scan = Scan(
            channels, frame.precision, point_transform, predictor, restart_rows, Habits(), chosen
        )
        values = np.empty((*shape[:2], len(channels)), np.uint16)
        length, habits = _decode(memoryview(stream)[frame.at :], scan, values)
        frame.finish_scan(channels, values, point_transform, frame.at + length)
        scan._replace(habits=habits).write(parameters)
        disputed |= habits.signed == Signed.WORDS
    return Parsed(frame.values, bytes(parameters.data), disputed=disputed)


def _decode(data: memoryview, scan: Scan, values: NDArray[np.uint16]) -> tuple[int, Habits]:
    """Fill `values`, and return the scan's length and the habits of its encoder."""
    codes = category_codes(scan.tables)
    length, padding_bit, left_over = decode_scan(data, values, codes, scan)
    if left_over:
        wide, others = scan._replace(habits=Habits(wide=True)), np.empty_like(values)
        wide_length, wide_padding_bit, wide_left_over = decode_scan(data, others, codes, wide)
        if not wide_left_over:
            values[:] = others
            # Such an encoder may or may not reduce its differences, which the length tells.
            choices = [Habits(wide_padding_bit, bits, wide=True) for bits in (16, 17)]
            lengths = [len(encode_scan(values, codes, scan._replace(habits=h))) for h in choices]
            return wide_length, choices[int(np.abs(np.subtract(lengths, wide_length)).argmin())]
    if not 0 <= left_over <= _MOST_LEFT_OVER:
        raise FormatError("a scan is damaged or cut short")
    if scan.precision == 8 and scan.predictor in _LINEAR_PREDICTORS and values.max() > 0xFF:
        habits = _wrapping_habits(values)._replace(padding_bit=padding_bit)
        values &= 0xFF
        return length, habits
    if scan.predictor not in _LINEAR_PREDICTORS and _take_as_signed(data, scan, values):
        return length, Habits(padding_bit, signed=Signed.WORDS)
    return length, Habits(padding_bit)


def _wrapping_habits(values: NDArray[np.uint16]) -> Habits:
    """Decoders keep only the low byte of 8-bit values. The high byte tells how they were coded."""
    low, high = values.view(np.int16).min(), values.view(np.int16).max()
    if low >= -128 and high < 128:
        return Habits(signed=Signed.BYTES)
    if low >= 256 - 128 and high < 256 + 128:  # the encoder started 256 lower than the decoder
        return Habits(signed=Signed.BYTES_AND_START)
    return Habits(difference_bits=8)


def _take_as_signed(data: memoryview, scan: Scan, values: NDArray[np.uint16]) -> bool:
    """Replace `values` if their encoder halved signed numbers, where the standard has unsigned.

    Nothing in the codestream says so. But read in the wrong way, an image dissolves into stripes
    of the full range wherever a neighbour was negative.
    """
    if values.size < _FEWEST_TO_JUDGE or values.max() < Signed.WORDS.sign_bit:
        return False
    others, signed = np.empty_like(values), scan._replace(habits=Habits(signed=Signed.WORDS))
    decode_scan(data, others, category_codes(scan.tables), signed)
    others ^= Signed.WORDS.sign_bit
    if _CLEARLY_SMOOTHER * _roughness(others) >= _roughness(values):
        return False
    values[:] = others
    return True


def _roughness(values: NDArray[np.uint16]) -> int:
    """The sum of the steps between neighbours in a row, modulo 2**16."""
    return int(np.abs(np.diff(values, axis=1).view(np.int16)).view(np.uint16).sum(dtype=np.int64))
