"""The bytes of a group: its paths, their steps or their subtree, and the escapes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsvq_codec.codecs.tree.closed_loop import STEPS
from tsvq_codec.codecs.tree.codebook import PlainCodebook
from tsvq_codec.codecs.tree.estimators import Integers
from tsvq_codec.codecs.tree.leaf_code import LeafCode
from tsvq_codec.entropy import raw_kernel
from tsvq_codec.errors import FormatError
from tsvq_codec.trees.tree import Nodes
from tsvq_codec.wire import Bytes, Reader, Writer

MOST_SEGMENTS = 64  # of a plane
_MOST_CORRECTION = 1 << 24


def _write_signed(writer: Writer, values: Integers) -> None:
    writer.counted(raw_kernel.write_numbers(((values << 1) ^ (values >> 31)).astype(np.uint32)))


def _read_signed(reader: Reader, count: int) -> Integers:
    folded = raw_kernel.read_numbers(reader.counted(), count)
    return np.asarray((folded >> 1) ^ -(folded & 1))


@dataclass(frozen=True)
class Escapes:
    """Corrections for the few blocks that no codeword comes near."""

    blocks: NDArray[np.intp]  # ascending, and counting coded blocks only
    corrections: Integers  # escapes x k
    unit: int = 1  # of the corrections

    def write(self, writer: Writer) -> None:
        writer.unsigned(len(self.blocks))
        if len(self.blocks):
            writer.unsigned(self.unit)
            gaps = np.diff(self.blocks, prepend=-1) - 1
            writer.counted(raw_kernel.write_numbers(gaps.astype(np.uint32)))
            _write_signed(writer, self.corrections.ravel())

    @classmethod
    def none(cls, k: int) -> "Escapes":
        return cls(np.zeros(0, np.intp), np.zeros((0, k), np.int32))

    @classmethod
    def read(cls, reader: Reader, coded_blocks: int, k: int) -> "Escapes":
        count = reader.unsigned(coded_blocks)
        if not count:
            return cls.none(k)
        unit = reader.unsigned(65535, 1)
        blocks = np.cumsum(raw_kernel.read_numbers(reader.counted(), count) + 1, dtype=np.intp) - 1
        corrections = _read_signed(reader, count * k).reshape(count, k)
        if blocks[-1] >= coded_blocks or int(np.abs(corrections).max()) * unit > _MOST_CORRECTION:
            raise FormatError("damaged: an escape is out of range")
        return cls(blocks, corrections, unit)

    def part(self, start: int, end: int) -> "Escapes":
        """Those of these blocks, counted from `start`."""
        chosen = slice(*np.searchsorted(self.blocks, (start, end)))
        return Escapes(self.blocks[chosen] - start, self.corrections[chosen], self.unit)


@dataclass(frozen=True)
class PlainStream:
    """With a plain codebook: a subtree, and its leaf for each coded block of the group."""

    raw: bool
    splits: int
    leaves: Nodes
    escapes: Escapes
    path_bytes: int = 0  # as it was read

    def write(self, book: PlainCodebook) -> bytes:
        writer = Writer()
        writer.unsigned(self.raw, self.splits)
        if self.raw:
            writer.counted(raw_kernel.write_paths(book.tree.splits[: self.splits], self.leaves))
        else:
            writer.counted(LeafCode.of(book, self.splits).write(self.leaves))
        self.escapes.write(writer)
        return bytes(writer.data)

    @classmethod
    def read(cls, data: Bytes, book: PlainCodebook, coded_blocks: int) -> "PlainStream":
        reader = Reader(data)
        raw, splits = bool(reader.unsigned(1)), reader.unsigned(len(book.tree.splits))
        paths = reader.counted()
        if raw:
            leaves, fitted = raw_kernel.read_paths(book.children(splits), paths, coded_blocks)
            if not fitted:
                raise FormatError("damaged: the paths do not fit their bytes")
        else:
            leaves = LeafCode.of(book, splits).read(paths, coded_blocks)
        escapes = Escapes.read(reader, coded_blocks, book.k)
        reader.end()
        return cls(raw, splits, leaves, escapes, len(paths))

    @classmethod
    def read_start(cls, prefix: Bytes, book: PlainCodebook, count: int) -> "PlainStream | None":
        """With the nodes that raw paths reach in the first bytes. None if they are not raw."""
        reader = Reader(prefix)
        if not reader.unsigned(1):
            return None
        splits, size = reader.unsigned(len(book.tree.splits)), reader.unsigned()
        nodes = raw_kernel.read_paths(book.children(splits), reader.rest()[:size], count)[0]
        return cls(True, splits, nodes, Escapes.none(book.k))


@dataclass(frozen=True)
class ClassHeader:
    """With classes, this starts the group, and a `TileStream` for each tile follows."""

    raw: bool
    mixed: bool  # whether the channels go through the colour transform

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.raw + 2 * self.mixed)

    @classmethod
    def read(cls, reader: Reader, channels: int) -> "ClassHeader":
        flags = reader.unsigned(3 if channels == 3 else 1)
        return cls(bool(flags & 1), bool(flags & 2))


@dataclass(frozen=True)
class TileStream:
    """The paths stay as bytes, since each can be read only once its block's class is known."""

    step_codes: Integers  # planes x segments
    paths: Bytes
    escapes: Escapes

    def write(self, writer: Writer) -> None:
        codes = self.step_codes.ravel()
        writer.unsigned(self.step_codes.shape[1], int(codes[0]))
        if len(codes) > 1:
            _write_signed(writer, np.diff(codes))
        writer.counted(self.paths)
        self.escapes.write(writer)

    @classmethod
    def read(cls, reader: Reader, planes: int, coded_blocks: int, k: int) -> "TileStream":
        segments = reader.unsigned(MOST_SEGMENTS, 1)
        codes = np.full(planes * segments, reader.unsigned(len(STEPS) - 1), np.int64)
        if len(codes) > 1:
            codes[1:] += np.cumsum(_read_signed(reader, len(codes) - 1), dtype=np.int64)
        if not 0 <= codes.min() <= codes.max() < len(STEPS):
            raise FormatError("damaged: a step is out of range")
        step_codes = codes.astype(np.int32).reshape(planes, segments)
        return cls(step_codes, reader.counted(), Escapes.read(reader, coded_blocks, k))
