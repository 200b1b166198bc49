"""Decodes a JPEG Lossless codestream."""

from tsvq_codec.codestreams.jpeg_lossless import LONGEST_CODE, Scan, huffman_codes, read_table
from tsvq_codec.codestreams.jpeg_lossless_kernel import decode_scan
from tsvq_codec.codestreams.parsing.markers import RESTART_INTERVAL, Frame, segments_to_scan
from tsvq_codec.codestreams.parsing.parsed import FrameShape, Parsed, Unsupported
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Reader, Writer

_HUFFMAN_TABLES = 0xC4


def parse(stream: bytes, shape: FrameShape) -> Parsed:
    segments, at = segments_to_scan(stream, 0)
    frame, parameters = Frame(segments, shape), Writer()
    tables: dict[int, bytes] = {}
    restart_pixels = 0
    while True:
        for code, content in segments:
            if code == RESTART_INTERVAL:
                restart_pixels = int.from_bytes(content[:2])
            elif code == _HUFFMAN_TABLES:
                reader = Reader(content)
                while reader.remaining > LONGEST_CODE:
                    number = reader.raw(1)[0]
                    tables[number] = read_table(reader)
        channels, selectors, (predictor, _, point_transform) = frame.start_scan(segments[-1][1])
        restart_rows, within_row = divmod(restart_pixels, shape[1])
        if within_row and restart_rows < shape[0]:
            raise Unsupported("restart markers within a row")
        point_transform &= 15
        if not 1 <= predictor <= 7 or point_transform >= frame.precision:
            raise FormatError("a scan's header is not valid")
        if any(selector >> 4 not in tables for selector in selectors):
            raise FormatError("a Huffman table is missing")
        chosen = tuple(tables[selector >> 4] for selector in selectors)
        scan = Scan(channels, frame.precision, point_transform, predictor, restart_rows, 1, chosen)
        values = frame.empty_scan(channels)
        length, padding_bit = decode_scan(
            memoryview(stream)[at:], values, huffman_codes(chosen), scan
        )
        if length < 0:
            raise FormatError("a scan is damaged or cut short")
        frame.finish_scan(channels, values, point_transform)
        scan._replace(padding_bit=padding_bit).write(parameters)
        if not frame.uncoded:
            return Parsed(frame.values, bytes(parameters.data))
        segments, at = segments_to_scan(stream, at + length)
