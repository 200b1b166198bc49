# mypy: ignore-errors
"""Copies out what an estimator sees in a decoded plane, for fitting its network."""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint8_t
from cython.cimports.tsvq_codec.codecs.tree.estimator_kernel import LANES, Estimator

Index = cython.typedef(cython.Py_ssize_t)


@cython.final
@cython.cclass
class Observer(Estimator):
    _original: cython.const[cython.float][::1]
    _chosen: cython.const[uint8_t][:, ::1]
    _examples: cython.float[:, ::1]
    _count: Index

    def observe(self, original: np.ndarray, chosen: np.ndarray, step: float) -> np.ndarray:
        """A row for each chosen block: what should be estimated, its features, and its taps.

        `chosen` marks coded blocks. All but the features are in steps.
        """
        features: Index = self._feature_count + self._averages.shape[1]
        columns: Index = self._layout.k + features + self._weights.shape[1]
        examples = np.empty((np.count_nonzero(chosen), columns), np.float32)
        self._original = original
        self._chosen, self._examples = chosen.view(np.uint8), examples
        self.run(0, self._layout.count, step)
        return examples

    @cython.cfunc
    @cython.nogil
    def _estimate(self, top: Index, count: Index) -> cython.void:
        k: Index = self._layout.k
        features: Index = self._feature_count + self._averages.shape[1]
        lane: Index
        j: Index
        for lane in range(count):
            row: Index = top + lane
            if not self._chosen[row, self._diagonal - self._layout.lag * row]:
                continue
            example: cython.pointer[cython.float] = cython.address(self._examples[self._count, 0])
            for j in range(k):
                place: Index = j * self._layout.layer + self._start + row
                base: cython.float = (
                    self._lanes.anchors[lane] if self._causal else self._plane[place]
                )
                example[j] = (self._original[place] - base) / self._step
            for j in range(features):
                example[k + j] = self._lanes.features[j * LANES + lane]
            for j in range(self._weights.shape[1]):
                example[k + features + j] = self._lanes.taps[(1 + j) * LANES + lane]
            self._count += 1
