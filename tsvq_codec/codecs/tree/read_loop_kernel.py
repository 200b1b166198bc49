# mypy: ignore-errors
"""The decoder's side of the closed loop."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.tsvq_codec.codecs.tree.loop_kernel import Loop, next_state
from cython.cimports.tsvq_codec.entropy.rans_kernel import Decoder

from tsvq_codec.errors import FormatError

Index = cython.typedef(cython.Py_ssize_t)
Integers = cython.typedef(cython.pointer[int32_t])


@cython.cclass
class LeafSource:
    """Gives the leaves of some blocks, from the trees that the loop chose for them."""

    @cython.cfunc
    @cython.nogil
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
    def read(self, trees: Integers, leaves: Integers, count: Index) -> cython.void:
        index: Index
        for index in range(count):
            leaves[index] = self._leaves[leaves[index]]


@cython.final
@cython.cclass
class CodedLeaves(LeafSource):
    """One rANS symbol a path, found through a `SymbolIndex`."""

    _decoder: Decoder
    _starts: cython.const[uint32_t][::1]
    _guesses: cython.const[uint16_t][::1]
    _guides: cython.const[int32_t][:, ::1]
    _leaves: cython.const[int32_t][::1]

    def __init__(self, data: object, index: object) -> None:
        self._decoder, self._starts, self._leaves = Decoder(data), index.starts, index.leaves
        self._guesses, self._guides = index.guesses, index.guides

    @cython.cfunc
    @cython.nogil
    def read(self, trees: Integers, leaves: Integers, count: Index) -> cython.void:
        starts: cython.pointer[cython.const[uint32_t]] = cython.address(self._starts[0])
        guesses: cython.pointer[cython.const[uint16_t]] = cython.address(self._guesses[0])
        guides: cython.pointer[cython.const[int32_t]] = cython.address(self._guides[0, 0])
        nodes: cython.pointer[cython.const[int32_t]] = cython.address(self._leaves[0])
        data: cython.pointer[cython.const[uint8_t]] = self._decoder._bytes
        position: Index = self._decoder._position
        size: Index = self._decoder._size
        states: cython.pointer[uint64_t] = self._decoder._states
        a: uint64_t = states[0]
        b: uint64_t = states[1]
        c: uint64_t = states[2]
        d: uint64_t = states[3]
        index: Index
        trellis_state: int32_t = 0
        for index in range(count):
            tree: Index = trees[index] + (trellis_state & 1)
            slot: uint32_t = a & 0xFFFF
            first_slots: uint32_t = guides[3 * tree + 2]
            # The slot gives the branch, so the next tree need not wait for this leaf.
            trellis_state = next_state(trellis_state, slot >= first_slots)
            key: uint32_t = (tree << 16) + slot
            symbol: Index = guesses[guides[3 * tree] + (slot >> guides[3 * tree + 1])]
            symbol += key >= starts[symbol + 1]
            while key >= starts[symbol + 1]:
                symbol += 1
            leaves[index] = nodes[symbol]
            state: uint64_t = (
                (starts[symbol + 1] - starts[symbol]) * (a >> 16) + key - starts[symbol]
            )
            word: cython.pointer[cython.const[uint8_t]] = data + min(position, size)
            low: uint64_t = -cython.cast(uint64_t, state < 1 << 24)
            position += 2 & low
            a, b, c, d = b, c, d, (state << (16 & low)) | ((word[0] | word[1] << 8) & low)
        states[0], states[1], states[2], states[3] = a, b, c, d
        self._decoder._position = position

    def finish(self) -> None:
        self._decoder.finish()


@cython.final
@cython.cclass
class RawLeaves(LeafSource):
    """One bit a branch, path after path."""

    _data: cython.const[uint8_t][::1]
    _children: cython.const[int32_t][::1]
    _roots: cython.const[int32_t][::1]
    _branches: cython.const[uint8_t][::1]
    _position: Index

    def __init__(self, data: object, forest: object) -> None:
        self._data, self._children = data, forest.children
        self._roots, self._branches = forest.roots, forest.branches

    @cython.cfunc
    @cython.nogil
    def read(self, trees: Integers, leaves: Integers, count: Index) -> cython.void:
        index: Index
        trellis_state: int32_t = 0
        for index in range(count):
            node: int32_t = self._roots[trees[index] + (trellis_state & 1)]
            while self._children[node]:
                node = self._children[node]
                if self._position < 8 * self._data.shape[0]:
                    node += (self._data[self._position >> 3] >> (~self._position & 7)) & 1
                self._position += 1
            leaves[index] = node
            trellis_state = next_state(trellis_state, self._branches[node])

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
    def _escape(self) -> cython.void:
        done: Index = self._escapes_done
        j: Index
        while done < self._escape_rows.shape[0] and self._escape_diagonals[done] == self._diagonal:
            for j in range(self._layout.k):
                self._vectors[j, self._escape_rows[done]] += self._corrections[done, j]
            done += 1
        self._escapes_done = done
