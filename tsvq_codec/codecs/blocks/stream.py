"""The bytes of a group: the subtree, its paths, and last the escapes."""

from dataclasses import dataclass

import numpy as np

from tsvq_codec.codecs.blocks.codebook import Codebook
from tsvq_codec.codecs.blocks.leaf_code import LeafCode
from tsvq_codec.codecs.blocks.planes import Paths
from tsvq_codec.entropy import raw_kernel
from tsvq_codec.errors import FormatError, InputError
from tsvq_codec.tree.tree import Nodes
from tsvq_codec.wire import Bytes, Reader, Writer

_MAX_CORRECTION = 1 << 24  # in grey levels


@dataclass(frozen=True)
class Stream:
    raw: bool
    splits: int
    step: int
    paths: Paths

    def write(self, book: Codebook) -> bytes:
        writer, paths = Writer(), self.paths
        writer.unsigned(self.raw, self.splits)
        if self.raw:
            writer.counted(raw_kernel.write_paths(book.tree.splits[: self.splits], paths.leaves))
        else:
            writer.counted(LeafCode.of(book, self.splits).write(paths.leaves))
        self._write_escapes(writer)
        return bytes(writer.data)

    def estimated_bytes(self, book: Codebook) -> float:
        """Without the fields that do not grow with the blocks."""
        counts = np.bincount(self.paths.leaves, minlength=2 * self.splits + 1)
        bits = book.path_bits(self.raw)[: len(counts)]
        writer = Writer()
        self._write_escapes(writer)
        return float(counts @ bits) / 8 + len(writer.data)

    def _write_escapes(self, writer: Writer) -> None:
        paths = self.paths
        writer.unsigned(len(paths.escaped))
        if len(paths.escaped):
            writer.unsigned(self.step)
            values = paths.corrections.ravel()
            for numbers in (np.diff(paths.escaped, prepend=-1) - 1, values << 1 ^ values >> 31):
                writer.counted(raw_kernel.write_numbers(numbers.astype(np.uint32)))

    @classmethod
    def read(cls, data: Bytes, book: Codebook, count: int) -> "Stream":
        """For `count` coded blocks."""
        reader = Reader(data)
        raw, splits = bool(reader.unsigned(1)), reader.unsigned(len(book.tree.splits))
        if raw:
            leaves, fitted = raw_kernel.read_paths(book.children(splits), reader.counted(), count)
            if not fitted:
                raise FormatError("damaged: the paths do not fit their bytes")
        else:
            leaves = LeafCode.of(book, splits).read(reader.counted(), count)
        step, escaped, values = 1, np.zeros(0, np.intp), np.zeros(0, np.int32)
        if escapes := reader.unsigned(count):
            step = reader.unsigned(65535, 1)
            gaps = raw_kernel.read_numbers(reader.counted(), escapes)
            escaped = np.cumsum(gaps + 1, dtype=np.intp) - 1
            folded = raw_kernel.read_numbers(reader.counted(), escapes * book.k)
            values = folded >> 1 ^ -(folded & 1)
            if escaped[-1] >= count or int(np.abs(values).max()) * step > _MAX_CORRECTION:
                raise FormatError("damaged: an escape is out of range")
        reader.end()
        return cls(raw, splits, step, Paths(leaves, escaped, values.reshape(-1, book.k)))


def read_ancestors(prefix: Bytes, book: Codebook, count: int) -> Nodes:
    """The node that each path reaches within the first bytes of a stream."""
    reader = Reader(prefix)
    if not reader.unsigned(1) or len(book.weights):
        raise InputError("a preview needs transform vectors, or pixel vectors with raw paths")
    children = book.children(reader.unsigned(len(book.tree.splits)))
    size = reader.unsigned()
    nodes: Nodes = raw_kernel.read_paths(children, reader.rest()[:size], count)[0]
    return nodes
