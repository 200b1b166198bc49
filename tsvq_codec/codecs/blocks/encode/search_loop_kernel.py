# mypy: ignore-errors
"""The encoder's side of the closed loop: each block's leaf, and an escape where it fits badly."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint16_t
from cython.cimports.tsvq_codec.codecs.blocks.loop_kernel import Loop
from cython.cimports.tsvq_codec.tree.search_kernel import descend_batch

Index = cython.typedef(cython.Py_ssize_t)


@cython.final
@cython.cclass
class SearchLoop(Loop):
    """`plane` starts as the original, and `nodes` is filled in.

    The last row of `codewords` is zero, and is given to the blocks that are all hidden.
    """

    _children: cython.const[int32_t][::1]
    _planes: cython.const[cython.float][:, ::1]
    _spine: cython.const[int32_t][::1]
    _hidden: cython.const[uint8_t][:, ::1]
    _hidden_counts: cython.const[uint8_t][:, ::1]
    _residuals: cython.float[:, :, ::1]
    _escapes: int32_t[:, ::1]
    _escape_count: Index
    _escape_step: int32_t
    _tolerance: cython.float
    _vectors: cython.float[4096]  # component x lane, like the next
    _wanted: int32_t[4096]  # the original, with hidden pixels filled in
    _leaves: int32_t[64]
    _coded: int32_t[64]

    def search(
        self,
        tree: tuple,
        hidden: np.ndarray,
        hidden_counts: np.ndarray,
        step: int,
        tolerance: float,
        residuals: np.ndarray | None,
    ) -> np.ndarray:
        """Returns, in no order, a row for each block whose squared error passed the tolerance.

        The row has the block's number, then the correction of each pixel in steps. `tree` is
        children, planes and a spine: the nodes, below the root, of the path that most blocks take.
        """
        self._children, self._planes, self._spine = tree
        self._hidden, self._hidden_counts, self._residuals = hidden, hidden_counts, residuals
        self._escape_step, self._tolerance = step, tolerance
        escapes = np.empty((hidden_counts.size, 1 + self._k), np.int32)
        self._escapes = escapes
        self.run()
        return escapes[: self._escape_count].copy()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_vectors(self) -> cython.void:
        block: Index = self._top * self._nodes.shape[1] + self._step  # of lane 0
        stride: Index = self._nodes.shape[1] - self._lag
        nodes: cython.pointer[int32_t] = cython.address(self._nodes[0, 0]) + block
        zero_row: int32_t = self._codewords.shape[0] - 1
        lane: Index
        j: Index
        self._load(cython.address(self._hidden_counts[0, 0]) + block, stride)
        self._follow_spine()
        descend_batch(
            cython.address(self._children[0]),
            cython.address(self._planes[0, 0]),
            self._vectors + self._first,
            self._k,
            1,
            64,
            self._end - self._first,
            self._leaves + self._first,
        )
        for lane in range(self._first, self._end):
            nodes[lane * stride] = self._leaves[lane] if self._coded[lane] else zero_row
        for j in range(self._k if self._residuals is not None else 0):
            for lane in range(self._first, self._end):
                column: Index = self._step - lane * self._lag
                self._residuals[self._top + lane, column, j] = self._vectors[j * 64 + lane]
        Loop._add_vectors(self)
        self._escape(block, stride)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _load(self, counts: cython.pointer[cython.const[uint8_t]], stride: Index) -> cython.void:
        corner: cython.pointer[uint16_t] = cython.address(self._plane[0, 0]) + self._corner()
        values: cython.pointer[int32_t] = self._values
        lane_step: Index = self._lane_step
        k: Index = self._k
        lane: Index
        j: Index
        for j in range(k):
            pixel: cython.pointer[uint16_t] = corner + self._pixel_steps[j]
            for lane in range(self._first, self._end):
                self._wanted[j * 64 + lane] = pixel[lane * lane_step]
        for lane in range(self._first, self._end):
            count: uint8_t = counts[lane * stride]
            self._coded[lane] = count < k
            if 0 < count < k:
                self._fill_hidden(lane, k - count)
        for j in range(64 * k):
            self._vectors[j] = self._wanted[j] - values[j]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _fill_hidden(self, lane: Index, shown: Index) -> cython.void:
        """Any value will do for a hidden pixel; the others' mean residual makes a likely vector."""
        hidden: cython.pointer[cython.const[uint8_t]] = cython.address(self._hidden[0, 0])
        hidden += self._corner() + lane * self._lane_step
        total: int32_t = 0
        j: Index
        for j in range(self._k):
            if not hidden[self._pixel_steps[j]]:
                total += self._wanted[j * 64 + lane] - self._values[j * 64 + lane]
        for j in range(self._k):
            if hidden[self._pixel_steps[j]]:
                self._wanted[j * 64 + lane] = self._values[j * 64 + lane] + total // shown

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _follow_spine(self) -> cython.void:
        """Descend all lanes at once while they keep to the spine. Idle ones take its end."""
        projections = cython.declare(cython.float[64])
        node: int32_t = 0
        lane: Index
        j: Index
        level: Index
        for lane in range(64):
            self._leaves[lane] = 0
        for level in range(self._spine.shape[0]):
            child: int32_t = self._children[node]
            for lane in range(64):
                projections[lane] = 0
            for j in range(self._k):
                normal: cython.float = self._planes[child >> 1, j]
                for lane in range(64):
                    projections[lane] += self._vectors[j * 64 + lane] * normal
            threshold: cython.float = self._planes[child >> 1, self._k]
            for lane in range(64):
                below: int32_t = child + (projections[lane] > threshold)
                self._leaves[lane] += (below - node) & -(self._leaves[lane] == node)
            node = self._spine[level]
        for lane in range(64):
            self._leaves[lane] = self._leaves[lane] if self._coded[lane] else node

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _escape(self, block: Index, stride: Index) -> cython.void:
        errors = cython.declare(cython.float[64])
        values: cython.pointer[int32_t] = self._values
        tolerance: cython.float = self._tolerance
        lane: Index
        j: Index
        for lane in range(64):
            errors[lane] = 0
        for j in range(self._k):
            for lane in range(64):
                error: cython.float = self._wanted[j * 64 + lane] - values[j * 64 + lane]
                errors[lane] += error * error
        for lane in range(self._first, self._end):
            if not (errors[lane] > tolerance) & self._coded[lane]:
                continue
            self._escapes[self._escape_count, 0] = block + lane * stride
            for j in range(self._k):
                miss: int32_t = self._wanted[j * 64 + lane] - values[j * 64 + lane]
                half: int32_t = self._escape_step >> 1
                steps: int32_t = (miss + (half if miss > 0 else -half)) // self._escape_step
                self._escapes[self._escape_count, 1 + j] = steps
                values[j * 64 + lane] += steps * self._escape_step
            self._escape_count += 1
