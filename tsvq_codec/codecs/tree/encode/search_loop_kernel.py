# mypy: ignore-errors
"""The encoder's side of the closed loop: each block's leaves, and an escape if they fit badly."""

import cython
import numpy as np
from cython.cimports.libc.math import rintf
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.tree.encode.leaves_kernel import LeafSearch
from cython.cimports.tsvq_codec.codecs.tree.loop_kernel import Loop

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])
Constants = cython.typedef(cython.pointer[cython.const[cython.float]])
Integers = cython.typedef(cython.pointer[int32_t])

_BIAS_SHARE = cython.declare(cython.float, 0.05)  # of a block in the running mean error
_ESCAPE_BITS = cython.declare(cython.int, 9)  # an estimate of what it takes to name a block
_CORRECTION_BITS = cython.declare(cython.int, 4)  # and to correct one pixel


@cython.final
@cython.cclass
class SearchLoop(Loop):
    _original: cython.const[cython.float][::1]
    _hidden: cython.const[uint8_t][:, ::1]
    _has_mask: cython.bint
    _leaf_search: LeafSearch
    _tolerance: cython.float
    _escape_step: cython.float

    _residuals: cython.float[:, ::1]  # component x row, in steps
    _errors: cython.float[::1]
    _sizes: cython.float[::1]
    _biases: cython.float[::1]  # at 1 + row: the recent mean error where blocks were coded as zero
    _bias_gain: cython.float
    _targets: cython.float[:, ::1]  # the vector of each path of a round
    _escapes: int32_t[:, ::1]
    _escape_count: Index
    _paths_before: Index  # in the log, when this diagonal began
    _kept_vectors: cython.float[:, ::1]
    _kept_cells: int32_t[::1]
    _keeps: cython.bint
    bits = cython.declare(cython.double, visibility="readonly")  # spent so far, very nearly

    def search_for(self, original: np.ndarray, hidden: np.ndarray | None, search: object) -> None:
        """Aim at the skewed plane `original`, by the rules of a `Search`."""
        k: Index = self._layout.k
        self._original, self._hidden, self._has_mask = original, hidden, hidden is not None
        self._leaf_search = search.leaf_search(k, self._layout.rows)
        self._tolerance, self._escape_step = search.tolerance, search.escape_step
        self._residuals = np.zeros((k, self._layout.rows), np.float32)
        self._biases = np.zeros(self._layout.rows + 1, np.float32)
        self._bias_gain = search.bias_gain
        self._errors, self._sizes = np.empty((2, self._layout.rows), np.float32)
        self._targets = np.empty((self._layout.rows, k), np.float32)
        self._escapes = np.empty((self._layout.rows * self._layout.columns, 1 + k), np.int32)

    def keep_vectors(self, vectors: np.ndarray, cells: np.ndarray) -> None:
        """For each path of the log, keep its vector, and its cell of the class table or else -1."""
        self._kept_vectors, self._kept_cells, self._keeps = vectors, cells, True

    def escapes(self) -> np.ndarray:
        """A row for each escape, in no order: its block's number, then its corrections."""
        return np.asarray(self._escapes)[: self._escape_count].copy()

    @cython.cfunc
    @cython.nogil
    def _begin_vectors(self) -> cython.void:
        self._paths_before = self._log.count
        k: Index = self._layout.k
        scale: cython.float = cython.cast(cython.float, 1) / self._step
        biases: Floats = cython.address(self._biases[1])
        gain: cython.float = self._bias_gain
        j: Index
        row: Index
        for j in range(k):
            place: Index = j * self._layout.layer + self._start
            wanted: Constants = cython.address(self._original[place])
            predicted: Floats = cython.address(self._estimates[j, 0])
            residuals: Floats = cython.address(self._residuals[j, 0])
            for row in range(self._first, self._end):
                residuals[row] = (wanted[row] - predicted[row]) * scale + gain * biases[row]
        counts: cython.pointer[cython.const[uint8_t]] = cython.address(self._hidden_counts[0, 0])
        counts += self._diagonal
        stride: Index = self._layout.columns - self._layout.lag
        for j in range(self._coded_count if self._has_mask else 0):
            if counts[self._coded_rows[j] * stride]:
                self._replace_hidden(self._coded_rows[j])

    @cython.cfunc
    @cython.nogil
    def _replace_hidden(self, row: Index) -> cython.void:
        """Any value will do for a hidden pixel; the others' mean residual makes a likely vector."""
        width: Index = self._layout.width
        top: Index = row * self._layout.height
        left: Index = (self._diagonal - self._layout.lag * row) * width
        total: cython.float = 0
        shown: Index = 0
        y: Index
        x: Index
        for y in range(self._layout.height):
            for x in range(width):
                if not self._hidden[top + y, left + x]:
                    total += self._residuals[y * width + x, row]
                    shown += 1
        for y in range(self._layout.height):
            for x in range(width):
                if self._hidden[top + y, left + x]:
                    self._residuals[y * width + x, row] = total / shown

    @cython.cfunc
    @cython.nogil
    def _find_leaves(self, leaves: Integers, count: Index) -> cython.void:
        k: Index = self._layout.k
        targets: Floats = cython.address(self._targets[0, 0])
        rows: Integers = cython.address(self._path_rows[0])
        gains: Floats = cython.address(self._path_gains[0])
        is_first_round: cython.bint = self._paths_before == self._log.count
        index: Index
        j: Index
        for j in range(k):
            residuals: Floats = cython.address(self._residuals[j, 0])
            vectors: Floats = cython.address(self._vectors[j, 0])
            if is_first_round:
                for index in range(count):
                    targets[index * k + j] = residuals[rows[index]]
            else:
                for index in range(count):
                    row: Index = rows[index]
                    targets[index * k + j] = (residuals[row] - vectors[row]) / gains[index]
        trees: Integers = cython.address(self._path_trees[0])
        self.bits += self._leaf_search.choose(targets, trees, count, leaves)
        if self._keeps:
            memcpy(cython.address(self._kept_vectors[self._log.count, 0]), targets, 4 * count * k)
            for index in range(count):
                cell: int32_t = self._cells[rows[index]] if is_first_round else -1
                self._kept_cells[self._log.count + index] = cell

    @cython.cfunc
    @cython.nogil
    def _track_bias(self) -> cython.void:
        """Keep a running mean of the error where blocks are coded as zero.

        A small offset is never worth a path to one block, but in a flat area it would last for
        thousands. So the search aims past the original by a multiple of this mean, which is taken
        off the residuals again here.
        """
        k: Index = self._layout.k
        biases: Floats = cython.address(self._biases[1])
        sums: Floats = cython.address(self._errors[0])
        sizes: Floats = cython.address(self._sizes[0])
        is_coded: Integers = cython.address(self._is_coded[0])
        gain: cython.float = self._bias_gain
        own: cython.float = _BIAS_SHARE / k
        others: cython.float = (1 - _BIAS_SHARE) / 2
        row: Index
        j: Index
        for row in range(self._first, self._end):
            sums[row] = sizes[row] = 0
        for j in range(k):
            residuals: Floats = cython.address(self._residuals[j, 0])
            vectors: Floats = cython.address(self._vectors[j, 0])
            for row in range(self._first, self._end):
                residuals[row] -= gain * biases[row]
                sums[row] += residuals[row] - vectors[row]
                sizes[row] += vectors[row] * vectors[row]
        for row in range(self._first, self._end):
            average: cython.float = own * sums[row] + others * (biases[row] + biases[row - 1])
            sums[row] = average * ((sizes[row] == 0) & is_coded[row])
        for row in range(self._first, self._end):
            biases[row] = sums[row]

    @cython.cfunc
    @cython.nogil
    def _escape(self) -> cython.void:
        k: Index = self._layout.k
        errors: Floats = cython.address(self._errors[0])
        is_coded: Integers = cython.address(self._is_coded[0])
        tolerance: cython.float = self._tolerance
        found: int32_t = 0
        row: Index
        j: Index
        if self._bias_gain:
            self._track_bias()
        for row in range(self._first, self._end):
            errors[row] = 0
        for j in range(k):
            residuals: Floats = cython.address(self._residuals[j, 0])
            vectors: Floats = cython.address(self._vectors[j, 0])
            for row in range(self._first, self._end):
                errors[row] += (residuals[row] - vectors[row]) * (residuals[row] - vectors[row])
        for row in range(self._first, self._end):
            found |= (errors[row] > tolerance) & is_coded[row]
        for row in range(self._first, self._end if found else 0):
            if not (errors[row] > tolerance and is_coded[row]):
                continue
            column: Index = self._diagonal - self._layout.lag * row
            escape: Integers = cython.address(self._escapes[self._escape_count, 0])
            escape[0] = self._first_block + row * self._layout.columns + column
            for j in range(k):
                miss: cython.float = self._residuals[j, row] - self._vectors[j, row]
                steps: cython.float = rintf(miss / self._escape_step)
                most: cython.float = (1 << 24) // cython.cast(int32_t, self._escape_step)
                escape[1 + j] = cython.cast(int32_t, min(max(steps, -most), most))
                self._vectors[j, row] += escape[1 + j] * self._escape_step
            self._escape_count += 1
            self.bits += _ESCAPE_BITS + _CORRECTION_BITS * k
