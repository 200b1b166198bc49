# mypy: ignore-errors
"""The closed loop over one plane: predict each block, take its paths, and add their codewords.

The decoder's subclass reads the paths, and the encoder's finds them.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.codecs.tree.diagonals_kernel import Diagonals
from cython.cimports.tsvq_codec.codecs.tree.estimator_kernel import Estimator, prefetch
from cython.cimports.tsvq_codec.trees.search_kernel import list_marked

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])
Integers = cython.typedef(cython.pointer[int32_t])


@cython.final
@cython.cclass
class PathLog:
    """The leaf and the block of every path, in the order of coding, with room for `most` paths."""

    def __init__(self, most: Index) -> None:
        self._nodes, self._blocks = np.empty((2, most + 1), np.int32)

    @property
    def leaves(self) -> np.ndarray:
        return np.asarray(self._nodes)[: self.count]

    @property
    def blocks(self) -> np.ndarray:
        return np.asarray(self._blocks)[: self.count]


@cython.cclass
class Loop(Estimator):
    """Decodes into `planes[0]`, whose blocks are numbered by rows from `first_block` on.

    `forest` is a `Forest`, and levels stay within `level_range`.
    """

    def __init__(
        self,
        layout: Diagonals,
        hidden_counts: np.ndarray,
        predictor: object,
        planes: list,
        forest: object,
        level_range: tuple,
        log: PathLog,
        first_block: int,
    ) -> None:
        Estimator.__init__(self, layout, hidden_counts, predictor, planes, True)
        self._log, self._first_block = log, first_block
        self._lowest, self._highest = level_range
        self._codewords, self._class_table = forest.codewords, forest.class_table
        self._refinements, self._gains = forest.refinements, forest.gains
        self._refining_tree = forest.refining_tree
        self._vectors = np.zeros((layout.k, layout.rows), np.float32)
        self._path_gains = np.empty(layout.rows, np.float32)
        lists = np.zeros((5, layout.rows + 64), np.int32)
        self._cells, self._path_rows, self._path_trees, self._paths_to_come, self._going_on = lists

    @cython.cfunc
    @cython.nogil
    def _finish_diagonal(self) -> cython.void:
        """Every coded block takes a path in its class's tree. Busy classes refine it with more."""
        rows: Integers = cython.address(self._path_rows[0])
        trees: Integers = cython.address(self._path_trees[0])
        to_come: Integers = cython.address(self._paths_to_come[0])
        going_on: Integers = cython.address(self._going_on[0])
        count: Index = self._coded_count
        index: Index
        if self._first >= self._end:
            return
        self._classify()
        for index in range(self._layout.k):
            memset(
                cython.address(self._vectors[index, self._first]), 0, 4 * (self._end - self._first)
            )
        self._begin_vectors()
        while count:
            leaves: Integers = cython.address(self._log._nodes[self._log.count])
            self._find_leaves(leaves, count)
            self._add_codewords(leaves, count)
            count = list_marked(to_come, 0, count, going_on)
            for index in range(count):
                rows[index], to_come[index] = rows[going_on[index]], to_come[going_on[index]] - 1
                trees[index] = self._refining_tree
                self._path_gains[index] = self._gains[to_come[index]]
        self._escape()
        self._store()
        if self._has_network and self._coded_count < self._end - self._first:
            self._fill_hidden()

    def _classify(self) -> cython.void:
        """Look up each coded block's class by its coordinates, and list its first path."""
        cells: Integers = cython.address(self._cells[0])
        table: cython.pointer[cython.const[uint8_t]] = cython.address(self._class_table[0, 0, 0])
        refinements: cython.pointer[cython.const[int32_t]] = cython.address(self._refinements[0])
        coded_rows: Integers = cython.address(self._coded_rows[0])
        rows: Integers = cython.address(self._path_rows[0])
        trees: Integers = cython.address(self._path_trees[0])
        to_come: Integers = cython.address(self._paths_to_come[0])
        gains: Floats = cython.address(self._path_gains[0])
        zero: cython.float = 0
        axis: Index
        index: Index
        for axis in range(3 if self._has_network else 0):
            size: int32_t = self._class_table.shape[axis]
            last: cython.float = size - 1
            outer: int32_t = size if axis else 0
            coordinates: Floats = cython.address(self._coordinates[axis, 0])
            for index in range(self._first, self._end):
                place: int32_t = cython.cast(int32_t, min(max(coordinates[index], zero), last))
                cells[index] = cells[index] * outer + place
        for index in range(self._coded_count):
            row: int32_t = coded_rows[index]
            tree: int32_t = table[cells[row]]
            rows[index], trees[index], to_come[index], gains[index] = (
                row,
                tree,
                refinements[tree],
                1,
            )

    def _begin_vectors(self) -> cython.void:
        """The encoder takes the residuals here."""

    def _find_leaves(self, leaves: Integers, count: Index) -> cython.void:
        """A subclass gives a leaf of each of `_path_trees`, or with a trellis of its partner."""

    def _escape(self) -> cython.void:
        """A subclass corrects the `_vectors` that no path came near."""

    def _add_codewords(self, leaves: Integers, count: Index) -> cython.void:
        k: Index = self._layout.k
        height: Index = self._layout.rows
        vectors: Floats = cython.address(self._vectors[0, 0])
        gains: Floats = cython.address(self._path_gains[0])
        rows: Integers = cython.address(self._path_rows[0])
        words: cython.pointer[cython.const[cython.float]] = cython.address(self._codewords[0, 0])
        blocks: Integers = cython.address(self._log._blocks[self._log.count])
        first: int32_t = self._first_block + self._diagonal
        stride: int32_t = self._layout.columns - self._layout.lag
        index: Index
        j: Index
        for index in range(count):
            blocks[index] = first + rows[index] * stride
        for index in range(count):
            prefetch(words + leaves[index] * k)
        for index in range(count):
            gain: cython.float = gains[index]
            vector: Floats = vectors + rows[index]
            word: cython.pointer[cython.const[cython.float]] = words + leaves[index] * k
            if k == 4:  # the usual lengths, which the compiler unrolls
                for j in range(4):
                    vector[j * height] += gain * word[j]
            elif k == 2:
                for j in range(2):
                    vector[j * height] += gain * word[j]
            else:
                for j in range(k):
                    vector[j * height] += gain * word[j]
        self._log.count += count

    def _store(self) -> cython.void:
        """Add the vectors to the predictions, and note their sizes for later blocks' features."""
        sizes: Floats = self._plane + self._layout.k * self._layout.layer + self._start
        step: cython.float = self._step
        lowest: cython.float = self._lowest
        highest: cython.float = self._highest
        j: Index
        row: Index
        for j in range(self._layout.k):
            levels: Floats = self._plane + j * self._layout.layer + self._start
            vectors: Floats = cython.address(self._vectors[j, 0])
            predictions: Floats = cython.address(self._estimates[j, 0])
            for row in range(self._first, self._end):  # vectorised
                change: cython.float = step * vectors[row]
                levels[row] = min(max(predictions[row] + change, lowest), highest)
                sizes[row] += fabsf(change)

    def _fill_hidden(self) -> cython.void:
        """A hidden block becomes the mean of the pixels above and left of its first one."""
        layer: Index = self._layout.layer
        levels: Floats = self._plane + self._start
        lefts: Floats = levels + (self._layout.width - 1) * layer - self._layout.stride
        aboves: Floats = levels + (self._layout.k - self._layout.width) * layer
        aboves -= self._layout.lag * self._layout.stride + 1
        half: cython.float = 0.5
        j: Index
        row: Index
        for row in range(self._first, self._end):
            if self._is_coded[row]:
                continue
            has_left: cython.bint = self._diagonal > self._layout.lag * row
            left: cython.float = lefts[row] if has_left else aboves[row] if row else 0
            level: cython.float = half * (left + (aboves[row] if row else left))
            for j in range(self._layout.k):
                levels[j * layer + row] = level
