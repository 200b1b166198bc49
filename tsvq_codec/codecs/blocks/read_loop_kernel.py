# mypy: ignore-errors
"""The decoder's side of the closed loop."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.tsvq_codec.codecs.blocks.loop_kernel import Loop
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder, Tables

from tsvq_codec.errors import FormatError

Index = cython.typedef(cython.Py_ssize_t)
Integers = cython.typedef(cython.pointer[int32_t])


@cython.cclass
class LeafSource:
    """Gives the leaves of some blocks, from the trees that the loop chose for them."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(self, trees: Integers, leaves: Integers, count: Index) -> cython.void:
        """`leaves` comes with the blocks' numbers."""

    def finish(self) -> None:
        """Check that the paths end where their bytes do."""


@cython.final
@cython.cclass
class KnownLeaves(LeafSource):
    """A leaf for every block. With one tree, the paths can be read before the loop runs."""

    _leaves: cython.const[int32_t][::1]

    def __init__(self, leaves: np.ndarray) -> None:
        self._leaves = leaves

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(self, trees: Integers, leaves: Integers, count: Index) -> cython.void:
        index: Index
        for index in range(count):
            leaves[index] = self._leaves[leaves[index]]


@cython.final
@cython.cclass
class CodedLeaves(LeafSource):
    """One rANS symbol a path."""

    _decoder: Decoder
    _tables: Tables
    _leaves: cython.const[int32_t][::1]  # of each symbol

    def __init__(self, data: object, tables: Tables, leaves: np.ndarray) -> None:
        self._decoder, self._tables, self._leaves = Decoder(data), tables, leaves

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(self, trees: Integers, leaves: Integers, count: Index) -> cython.void:
        index: Index
        self._decoder.symbols(self._tables, trees, leaves, count)
        for index in range(count):
            leaves[index] = self._leaves[leaves[index]]

    def finish(self) -> None:
        self._decoder.finish()


@cython.final
@cython.cclass
class RawLeaves(LeafSource):
    """One bit a branch, path after path."""

    _data: cython.const[uint8_t][::1]
    _children: cython.const[int32_t][::1]
    _roots: cython.const[int32_t][::1]
    _position: Index

    def __init__(self, data: object, children: np.ndarray, roots: np.ndarray) -> None:
        self._data, self._children, self._roots = data, children, roots

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read(self, trees: Integers, leaves: Integers, count: Index) -> cython.void:
        index: Index
        for index in range(count):
            node: int32_t = self._roots[trees[index]]
            while self._children[node]:
                node = self._children[node]
                if self._position < 8 * self._data.shape[0]:
                    node += (self._data[self._position >> 3] >> (~self._position & 7)) & 1
                self._position += 1
            leaves[index] = node

    def finish(self) -> None:
        if (self._position + 7) >> 3 != self._data.shape[0]:
            raise FormatError("damaged: the paths do not fit their bytes")


@cython.final
@cython.cclass
class ReadLoop(Loop):
    _source: LeafSource
    _escape_diagonals: cython.const[int64_t][::1]
    _escape_rows: cython.const[int64_t][::1]
    _corrections: cython.const[cython.float][:, ::1]
    _escapes_done: Index

    def read_from(self, source: LeafSource, escaped: np.ndarray, corrections: np.ndarray) -> None:
        """`escaped` has numbers of blocks in this plane, and `corrections` a vector for each."""
        rows, columns = np.divmod(escaped.astype(np.int64), self._layout.columns)
        diagonals = columns + self._layout.lag * rows
        order = np.argsort(diagonals)
        self._source, self._corrections = source, corrections[order]
        self._escape_diagonals, self._escape_rows = diagonals[order], rows[order]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find_leaves(self, leaves: Integers, count: Index) -> cython.void:
        rows: Integers = cython.address(self._path_rows[0])
        first: int32_t = self._first_block + self._diagonal
        stride: int32_t = self._layout.columns - self._layout.lag
        index: Index
        for index in range(count):
            leaves[index] = first + rows[index] * stride
        self._source.read(cython.address(self._path_trees[0]), leaves, count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _escape(self) -> cython.void:
        done: Index = self._escapes_done
        j: Index
        while done < self._escape_rows.shape[0] and self._escape_diagonals[done] == self._diagonal:
            for j in range(self._layout.k):
                self._vectors[j, self._escape_rows[done]] += self._corrections[done, j]
            done += 1
        self._escapes_done = done
