# mypy: ignore-errors
# distutils: extra_compile_args = --param=max-completely-peel-times=8
# (GCC vectorises a loop of 16 only if it has not unrolled it first.)
"""The Viterbi search, through sixteen trellises at once.

A class's leaves, in order of magnitude, are dealt into four subsets. The low bit of a lane's state
allows the even or the odd leaves; the parity of the rank among those picks the subset, numbered
``2 * parity + low bit``, and steers the next state.
"""

import cython
from cython.cimports.libc.stdint import int16_t, int32_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.tsvq_codec.codecs.transform.constants import (
    BRANCHES,
    LANES,
    PARITY_FEEDBACK,
    STATE_FEEDBACK,
    STATES,
    TOTALS,
)
from cython.cimports.tsvq_codec.pointers import OwnWords

Index = cython.typedef(cython.Py_ssize_t)
Shorts = cython.typedef(cython.pointer[int16_t])

MOST_COST = 2000  # of one step, so that the differences between paths fit in 16 bits


@cython.cfunc
@cython.inline
@cython.nogil
def _before(state: int32_t, parity: int32_t) -> int32_t:
    """The state that this parity leads here from. Its low bit is this one's top bit."""
    odd: int32_t = state >= STATES // 2
    return ((state ^ (-odd & STATE_FEEDBACK) ^ (-parity & PARITY_FEEDBACK)) << 1) | odd


@cython.cfunc
@cython.inline
@cython.nogil
def _advance(old: Shorts, branches: Shorts, new: Shorts, choices: OwnWords) -> cython.void:
    """Each state's best total, less state 0's old one, and as bits the parities that lead there.

    The loops within a lane are short enough to be unrolled, which leaves the lanes to vectorise.
    """
    lane: Index
    odd: Index
    quarter: Index
    state: Index
    costs = cython.declare(int16_t[BRANCHES])  # subset by subset
    subset: Index
    for lane in range(LANES):  # vectorised
        for subset in range(4):
            costs[subset * LANES + lane] = branches[4 * lane + subset] - old[lane]
    for lane in range(LANES):  # vectorised
        for odd in range(2):
            even_rank: int16_t = costs[odd * LANES + lane]
            odd_rank: int16_t = costs[(2 + odd) * LANES + lane]
            word: uint16_t = 0
            for quarter in range(2):
                for state in range(STATES // 4):
                    target: int32_t = (2 * odd + 2 - quarter) * (STATES // 4) - 1 - state
                    by_even: int16_t = old[_before(target, 0) * LANES + lane] + even_rank
                    by_odd: int16_t = old[_before(target, 1) * LANES + lane] + odd_rank
                    new[target * LANES + lane] = min(by_even, by_odd)
                    word = word + word + (by_odd < by_even)
            choices[odd * LANES + lane] = word


def best_subsets(
    costs: cython.pointer[cython.const[int16_t]],
    cells: cython.pointer[cython.const[int32_t]],
    rows: Index,
    choices: cython.pointer[uint16_t],
    subsets: cython.pointer[uint8_t],
) -> cython.void:
    """The cheapest paths from state 0. Subset s of item i costs ``costs[4 * cells[i] + s]``.

    Items are rows x lanes; `choices` is room for two numbers an item.
    """
    even = cython.declare(int16_t[TOTALS])  # each state's total, before even and odd rows
    odd = cython.declare(int16_t[TOTALS])
    branches = cython.declare(int16_t[BRANCHES])
    bits = cython.declare(uint16_t[LANES])
    states = cython.declare(int32_t[LANES])
    row: Index
    lane: Index
    quarter: Index
    state: Index
    for lane in range(TOTALS):
        even[lane] = 0 if lane < LANES else 12000  # every path must start in state 0
    for row in range(rows):
        for lane in range(LANES):
            memcpy(
                branches + 4 * lane, costs + 4 * cython.cast(Index, cells[row * LANES + lane]), 8
            )
        if row & 1:
            _advance(odd, branches, even, choices + 2 * row * LANES)
        else:
            _advance(even, branches, odd, choices + 2 * row * LANES)
    totals: Shorts = cython.address(odd[0]) if rows & 1 else cython.address(even[0])
    for lane in range(LANES):
        best: int32_t = 1 << 30  # the total, with its state in the low bits
        for quarter in range(4):
            for state in range(STATES // 4):
                last: int32_t = quarter * (STATES // 4) + state
                best = min(best, totals[last * LANES + lane] * STATES + last)
        states[lane] = best & (STATES - 1)
    for row in range(rows - 1, -1, -1):
        chosen: cython.pointer[uint16_t] = choices + 2 * row * LANES
        for lane in range(LANES):  # vectorised
            both: uint32_t = chosen[lane] | cython.cast(uint32_t, chosen[LANES + lane]) << (
                STATES // 2
            )
            parity: int32_t = (both >> states[lane]) & 1
            states[lane] = _before(states[lane], parity)
            bits[lane] = 2 * parity + (states[lane] & 1)
        for lane in range(LANES):
            subsets[row * LANES + lane] = bits[lane]
