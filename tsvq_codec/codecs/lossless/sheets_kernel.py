# mypy: ignore-errors
"""Holds planes diagonal by diagonal, which makes every tap of a diagonal one contiguous run.

No pixel of a diagonal depends on another, so each row is a *lane* of a vector loop. A *sheet* holds
one number for each pixel of a plane. A diagonal's *span* runs from its first to its last pixel that
is not hidden, and anything read outside it is the nearer end.
"""

from functools import lru_cache

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t
from cython.cimports.tsvq_codec.arithmetic import round_down, round_up
from cython.cimports.tsvq_codec.codecs.lossless.layout import PITCH, Lanes, TapList

from tsvq_codec.vectors.rows_kernel import aligned

Index = cython.typedef(cython.Py_ssize_t)


@lru_cache
def _reach(stages: object) -> tuple:
    """How many diagonals back and on, and how many lanes aside, any tap of these stages reads."""
    _, down, right = np.concatenate(stages.wiener_taps).T
    # The adaptive filter reads one diagonal further back than its taps, which are among these.
    diagonals = 2 * down + right
    return int(1 - diagonals.min()), int(diagonals.max()), int((abs(down) + abs(right)).max())


@cython.final
@cython.cclass
class Sheets:
    """`count` sheets for the planes of one tile."""

    def __init__(self, shape: tuple, count: Index, stages: object) -> None:
        planes, self._rows, self._columns = shape
        self.before, self.after, self._margin = _reach(stages)
        diagonals: Index = self.before + self._columns + 2 * self._rows - 2 + self.after
        self._all_starts = np.empty(diagonals, np.intp)
        starts: Index[::1] = self._all_starts
        # Nothing reads a lone plane later, so room for a few diagonals serves them all in turn.
        turns: Index = self.before + 1 if planes == 1 else 0
        longest: Index = round_up(
            min(self._rows, self._columns // 2 + 1) + 2 * self._margin + 40, 8
        )
        used: Index = 0
        index: Index
        self._starts = cython.address(starts[self.before])
        for index in range(diagonals):
            self.move_to(index - self.before)
            first: Index = round_down(self._first, 8)
            starts[index] = (index % turns * longest if turns else used) - first + 16
            used += max(round_up(self._stop, 8) - first, 0)
        self._size = round_up((turns * longest if turns else used) + PITCH + 32, 16)
        self._memory = aligned((count * self._size,), zeroed=True)
        view: cython.float[::1] = self._memory
        self._sheets = cython.address(view[0])

    def sheet(self, number: Index) -> cython.p_float:
        return self._sheets + number * self._size

    def aim(
        self,
        taps: cython.pointer[TapList],
        offsets: cython.const[int32_t][:, ::1],
        sources: cython.pointer[cython.p_float],
    ) -> cython.void:
        """Make `taps` read at these offsets in the sheets of these sources."""
        taps.count = offsets.shape[0]
        index: Index
        for index in range(taps.count):
            taps.diagonals[index] = 2 * offsets[index, 1] + offsets[index, 2]
            taps.origins[index] = sources[offsets[index, 0]] - offsets[index, 1]

    def move_to(self, diagonal: Index) -> cython.void:
        self._here = self._starts + diagonal
        self._first = self._rows - 1 - min(diagonal >> 1, self._rows - 1) - self._margin
        self._stop = self._rows - max((diagonal - self._columns + 2) >> 1, 0) + self._margin

    def run(self, sheet: cython.p_float) -> cython.p_float:
        """Where lane 0 of the current diagonal is, or would be."""
        return sheet + self._here[0]

    def locate(
        self,
        taps: cython.pointer[cython.const[TapList]],
        lane: Index,
        runs: cython.pointer[cython.p_float],
    ) -> cython.void:
        """Set each of `runs` to what its tap reads for this lane of the current diagonal."""
        here = self._here
        index: Index
        for index in range(taps.count):
            runs[index] = taps.origins[index] + here[taps.diagonals[index]] + lane

    def fill_margins(
        self, sheet: cython.p_float, lanes: cython.pointer[cython.const[Lanes]], last: cython.float
    ) -> cython.float:
        """Extend the span by its ends, and return its top one. An empty span is all `last`."""
        run = self.run(sheet)
        lane: Index
        above: Index = self._first
        if lanes.first < lanes.stop:
            bottom: cython.float = run[lanes.first]
            for lane in range(self._first, lanes.first):
                run[lane] = bottom
            above, last = lanes.stop, run[lanes.stop - 1]
        for lane in range(above, self._stop):
            run[lane] = last
        return last
