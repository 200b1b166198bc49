"""General-purpose compression, for names, headers, stored files and the index."""

import hashlib
import lzma
from collections.abc import Callable, Iterable

import zstandard

from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.limits import MAX_PACKED_BYTES
from tsvq_codec.wire import Bytes, Reader, Writer

DICTIONARY_ID_BYTES = 8
# The first byte tells the form. A plain Zstandard frame starts with 0x28.
_LZMA, _WITH_DICTIONARY = b"\0", b"\1"
_LEAST_LZMA_WINDOW = 4096
_MOST_FRAME_HEADER_BYTES = 18
_ZSTD_LEVELS = {"fast": 4, "default": 6, "best": 19}
_QUICK_LEVEL = 1
_LZMA_PRESETS = {"default": 6, "best": 9 | lzma.PRESET_EXTREME}
_XZ_WINDOW_BYTES = 1 << 23

# LZMA is thirty times slower than Zstandard. It is used where Zstandard halves the bytes, and else
# only if it saves this much more on a few probes. A whole file gains more than its probes.
_PLAINLY_COMPRESSIBLE, _LEAST_PROBE_GAIN = 0.5, 0.015
_PROBES, _PROBED_SHARE = 3, 1 / 8
_LEAST_PROBE_BYTES, _MOST_PROBE_BYTES = 1 << 12, 1 << 15
# Beyond its usual window, Zstandard is told to look as far back for repeats as LZMA would.
_NEAR_BYTES, _FAR_WINDOW_LOG = 1 << 21, 24

# Packed bytes are raised by one. A stored .tsvq file would otherwise show its markers, and its
# records could be taken for the archive's own after damage.
_RAISE = bytes((byte + 1) % 256 for byte in range(256))
_LOWER = bytes((byte - 1) % 256 for byte in range(256))


class Dictionary:
    """Bytes that many records' headers have in common, and that packed data may refer to."""

    def __init__(self, content: Bytes) -> None:
        self.content = bytes(content)
        self.id = hashlib.sha256(self.content).digest()[:DICTIONARY_ID_BYTES]

    @property
    def for_zstd(self) -> zstandard.ZstdCompressionDict:
        return zstandard.ZstdCompressionDict(self.content, zstandard.DICT_TYPE_RAWCONTENT)


def pack(
    data: Bytes,
    effort: str = "default",
    dictionary: Dictionary | None = None,
    checksum: bool = False,
) -> bytes:
    """Compress names or headers. A `checksum` lets them be read apart from their record."""
    if effort == "best":
        return pack_files(data, effort, dictionary)
    return _with_zstd(data, _ZSTD_LEVELS[effort], dictionary, checksum).translate(_RAISE)


def pack_files(data: Bytes, effort: str, dictionary: Dictionary | None = None) -> bytes:
    """Compress stored files: as well as xz does, but without its time where that gains little."""
    packed = _with_zstd(data, _ZSTD_LEVELS["fast" if effort == "fast" else "default"], dictionary)
    if effort != "fast" and _is_worth_lzma(data, len(packed)):
        packed = min(packed, _with_lzma(data, effort), key=len)
        if effort == "best":
            packed = min(packed, _with_zstd(data, _ZSTD_LEVELS[effort], dictionary), key=len)
    return packed.translate(_RAISE)


def quick_size(data: Bytes) -> int:
    """An upper estimate of what `pack_files` makes of the data, at a small part of its cost."""
    return len(zstandard.compress(data, _QUICK_LEVEL))


def packs_below(blocks: Iterable[Bytes], size: int, most_bytes: int, effort: str) -> bool:
    """Whether `pack_files` takes `size` bytes below `most_bytes`. It is run only if in doubt."""
    total = 0
    for block in blocks:
        packed_bytes, share_of_most = quick_size(block), most_bytes * len(block) / size
        # The less a quick pass saves, the less is left for LZMA. This bound was found by trial.
        least_bytes = packed_bytes * max(0.5, 0.95 * packed_bytes / len(block))
        if least_bytes < share_of_most <= packed_bytes:
            packed_bytes = len(pack_files(block, effort))
        total += packed_bytes
    return total < most_bytes


def _is_worth_lzma(data: Bytes, zstd_bytes: int) -> bool:
    size = min(max(int(_PROBED_SHARE * len(data) / _PROBES), _LEAST_PROBE_BYTES), _MOST_PROBE_BYTES)
    if zstd_bytes < _PLAINLY_COMPRESSIBLE * len(data) or len(data) <= 2 * _PROBES * size:
        return True
    starts = (len(data) * (2 * n + 1) // (2 * _PROBES) - size // 2 for n in range(_PROBES))
    probe = b"".join(data[start : start + size] for start in starts)
    by_zstd = len(_with_zstd(probe, _ZSTD_LEVELS["default"], None))
    return len(_with_lzma(probe, "default")) < (1 - _LEAST_PROBE_GAIN) * by_zstd


def _with_zstd(
    data: Bytes, level: int, dictionary: Dictionary | None, checksum: bool = False
) -> bytes:
    if len(data) > MAX_PACKED_BYTES:
        raise LimitError(f"names and headers may take at most {MAX_PACKED_BYTES} bytes a record")
    known = dictionary.for_zstd if dictionary else None
    if len(data) <= _NEAR_BYTES:
        frame = zstandard.ZstdCompressor(level, known, write_checksum=checksum).compress(data)
    else:
        far = zstandard.ZstdCompressionParameters.from_level(
            level, window_log=_FAR_WINDOW_LOG, enable_ldm=True, write_checksum=checksum
        )
        frame = zstandard.ZstdCompressor(dict_data=known, compression_params=far).compress(data)
    return _WITH_DICTIONARY + dictionary.id + frame if dictionary else frame


def _with_lzma(data: Bytes, effort: str) -> bytes:
    window = len(data) if effort == "best" else min(len(data), _XZ_WINDOW_BYTES)
    settings = {
        "id": lzma.FILTER_LZMA2,
        "preset": _LZMA_PRESETS[effort],
        "dict_size": max(window, _LEAST_LZMA_WINDOW),
    }
    writer = Writer()
    writer.raw(_LZMA)
    writer.unsigned(len(data))
    writer.raw(lzma.compress(data, lzma.FORMAT_RAW, filters=[settings]))
    return bytes(writer.data)


def dictionary_of(packed: Bytes) -> bytes | None:
    """The hash of the dictionary that packed data needs, if any."""
    start = bytes(packed[: 1 + DICTIONARY_ID_BYTES]).translate(_LOWER)
    return start[1:] if start.startswith(_WITH_DICTIONARY) else None


def has_checksum(packed: Bytes) -> bool:
    """Whether `unpack` will itself notice damage."""
    start = 1 + DICTIONARY_ID_BYTES if dictionary_of(packed) else 0
    frame = bytes(packed[start : start + _MOST_FRAME_HEADER_BYTES]).translate(_LOWER)
    try:
        return zstandard.get_frame_parameters(frame).has_checksum
    except zstandard.ZstdError:
        return False


def unpack(
    packed: Bytes,
    most_bytes: int = MAX_PACKED_BYTES,
    find_dictionary: Callable[[bytes], Dictionary] | None = None,
) -> Reader:
    """The fields of packed data. Nothing is allocated for a claim of more than `most_bytes`."""
    data = bytes(packed).translate(_LOWER)
    try:
        if data.startswith(_LZMA):
            return Reader(_from_lzma(Reader(memoryview(data)[1:]), most_bytes))
        dictionary = None
        if find_dictionary and (dictionary_id := dictionary_of(packed)):
            dictionary = find_dictionary(dictionary_id).for_zstd
            data = data[1 + DICTIONARY_ID_BYTES :]
        _check_size(zstandard.frame_content_size(data), most_bytes)
        unpacker = zstandard.ZstdDecompressor(dictionary)
        return Reader(unpacker.decompress(data, allow_extra_data=False))
    except (zstandard.ZstdError, lzma.LZMAError):
        raise FormatError("damaged: packed data does not unpack") from None


def _from_lzma(fields: Reader, most_bytes: int) -> bytes:
    size = fields.unsigned()
    _check_size(size, most_bytes)
    settings = {"id": lzma.FILTER_LZMA2, "dict_size": max(size, _LEAST_LZMA_WINDOW)}
    unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[settings])
    data = unpacker.decompress(fields.rest(), size + 1)
    if len(data) != size or not unpacker.eof or unpacker.unused_data:
        raise lzma.LZMAError
    return data


def _check_size(size: int, most_bytes: int) -> None:
    if not 0 <= size <= most_bytes:
        raise FormatError("damaged: packed data claims a size past the limit")
