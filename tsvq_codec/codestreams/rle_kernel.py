# mypy: ignore-errors
"""Cuts a plane of bytes into RLE packets as its first encoder did, and decodes packets."""

from itertools import product

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t
from cython.cimports.libc.string import memcpy, memset

from tsvq_codec.errors import FormatError

Index = cython.typedef(cython.Py_ssize_t)
BytePointer = cython.typedef(cython.pointer[uint8_t])

LONGEST = cython.declare(Index, 128)  # the bytes that one packet stands for
NO_PACKET = cython.declare(uint8_t, 0x80)  # the one header that means nothing

# What an encoder may do at a byte. A higher action is a run of at most `action - 2` bytes.
EXTEND_LITERAL = cython.declare(uint8_t, 0)
NEW_LITERAL = cython.declare(uint8_t, 1)
RUN_WITHIN_ROW = cython.declare(uint8_t, 2)
RUN_ACROSS_ROWS = cython.declare(uint8_t, 3)

# The states of the literal packet before a byte.
CLOSED = cython.declare(Index, 0)  # there is none, or it is full
OPEN = cython.declare(Index, 1)
ONE_SHORT = cython.declare(Index, 2)
TWO_SHORT = cython.declare(Index, 3)
REST_OF_RUN = cython.declare(Index, 4)  # it holds only the byte that a long run left over


@cython.cfunc
@cython.inline
@cython.nogil
def _context(
    literal: Index, starts_row: Index, run: Index, row_end: Index, run_follows: Index
) -> Index:
    return (((literal * 2 + starts_row) * 4 + min(run, 4) - 1) * 3 + row_end) * 2 + run_follows


@cython.cfunc
@cython.inline
@cython.nogil
def _outcome(action: uint8_t, literal: Index, run: Index, in_row: Index) -> Index:
    """0 to extend the literal, 1 to start one, or the length of a run."""
    if action == EXTEND_LITERAL:
        return literal == CLOSED
    if action == NEW_LITERAL:
        return 1
    if action == RUN_WITHIN_ROW:
        return min(run, in_row)
    return run if action == RUN_ACROSS_ROWS else min(run, action - 2)


@cython.final
@cython.cclass
class PacketModel:
    """The action that was last taken in each context. One model serves a whole frame."""

    _actions = cython.declare(uint8_t[240])  # by `_context`

    def __init__(self) -> None:
        """Start with a common habit: rows apart, and a run for any three equal bytes."""
        states = product(range(REST_OF_RUN + 1), range(2), range(1, 5), range(3), range(2))
        for literal, starts_row, run, row_end, run_follows in states:
            action = NEW_LITERAL if starts_row else EXTEND_LITERAL
            if run >= 3 or (run == 2 and (starts_row or literal == CLOSED)):
                action = RUN_WITHIN_ROW
            self._actions[_context(literal, starts_row, run, row_end, run_follows)] = action

    def encode(self, plane: np.ndarray, places: np.ndarray, actions: np.ndarray) -> bytes:
        """The plane's packets, given the exceptions."""
        out = np.empty(2 * plane.size + 8, np.uint8)
        length, obeyed = self._walk(plane, b"", places, actions, out)
        if obeyed < len(places):
            raise FormatError("damaged: a recipe does not suit its samples")
        return out[:length].tobytes()

    def exceptions(self, plane: np.ndarray, headers: np.ndarray, most: Index) -> tuple:
        """The places and actions that make the packets of `decode_segment`, or the first `most`."""
        places, actions = np.empty(most, np.int64), np.empty(most, np.uint8)
        out = np.empty(2 * plane.size + 8, np.uint8)
        count = self._walk(plane, headers, places, actions, out)[1]
        return places[:count], actions[:count]

    @cython.cfunc
    @cython.exceptval(check=True)
    def _walk(
        self,
        plane: cython.const[uint8_t][:, ::1],
        headers: cython.const[uint8_t][::1],
        places: int64_t[::1],
        actions: uint8_t[::1],
        stream: uint8_t[::1],
    ) -> tuple:
        """Write packets. With `headers` the exceptions are noted, and without they are obeyed."""
        noting: cython.bint = headers.shape[0] > 0
        columns: Index = plane.shape[1]
        size: Index = plane.shape[0] * columns
        data = cython.address(plane[0, 0])
        out: BytePointer = cython.address(stream[0])
        header: BytePointer = out  # of the literal packet
        held: Index = 0  # how many bytes that has
        at: Index = 0
        row_stop: Index = columns
        count: Index = 0
        plain: Index = _context(OPEN, False, 1, 0, False)
        with cython.nogil:
            while at < size:
                while row_stop <= at:
                    row_stop += columns
                in_row: Index = row_stop - at
                pending: Index = size if noting or count == places.shape[0] else places[count]
                if (
                    1 < held < LONGEST - 2
                    and in_row < columns
                    and self._actions[plain] == EXTEND_LITERAL
                ):
                    # Most bytes differ from the next, and just lengthen an open literal.
                    stop: Index = min(row_stop - 1, at + LONGEST - 2 - held, pending)
                    first: Index = at
                    while at < stop and data[at] != data[at + 1]:
                        if noting and headers[at] != NO_PACKET:
                            break
                        out[at - first] = data[at]
                        at += 1
                    out += at - first
                    held += at - first
                    header[0], in_row = held - 1, row_stop - at
                run: Index = 1
                while run < LONGEST and at + run < size and data[at + run] == data[at]:
                    run += 1
                literal: Index = OPEN
                if held == 0 or held >= LONGEST - 2:
                    literal = CLOSED if held % LONGEST == 0 else ONE_SHORT + LONGEST - 1 - held
                elif held == 1 and at > 1 and data[at - 1] == data[at - 2]:
                    literal = REST_OF_RUN
                context: Index = _context(
                    literal,
                    in_row == columns,
                    run,
                    (run >= in_row) + (run > in_row),
                    run == 2 and at + 3 < size and data[at + 2] == data[at + 3],
                )
                if at == pending:
                    self._actions[context] = actions[count]
                    count += 1
                outcome: Index = _outcome(self._actions[context], literal, run, in_row)
                if noting and count < places.shape[0]:
                    seen: Index = 257 - headers[at] if headers[at] > NO_PACKET else 1
                    seen = 0 if headers[at] == NO_PACKET else min(seen, run)
                    if seen != outcome:
                        action: uint8_t = 0
                        while (
                            _outcome(action, literal, run, in_row) != seen and action < LONGEST + 2
                        ):
                            action += 1
                        places[count], actions[count] = at, action
                        self._actions[context] = action
                        outcome = _outcome(action, literal, run, in_row)
                        count += 1
                if outcome > 1:
                    out[0], out[1], held = 257 - outcome, data[at], 0
                    out += 2
                    at += outcome
                    continue
                if outcome == 1:
                    header, held = out, 0
                    out += 1
                header[0], out[0] = held, data[at]
                held += 1
                out += 1
                at += 1
        return out - cython.address(stream[0]), count


def decode_segment(
    stream: cython.const[uint8_t][::1], plane: uint8_t[::1], headers: uint8_t[::1]
) -> Index:
    """Fill `plane`, and `headers` with that of the packet which starts at each byte, if any.

    Returns how many bytes of `stream` that took, or -1 if it ends too soon.
    """
    size: Index = plane.shape[0]
    at: Index = 0
    used: Index = 0
    with cython.nogil:
        memset(cython.address(headers[0]), NO_PACKET, size)
        while at < size and used + 1 < stream.shape[0]:
            header: uint8_t = stream[used]
            used += 1
            if header == NO_PACKET:
                continue
            length: Index = min(header + 1 if header < NO_PACKET else 257 - header, size - at)
            if header > NO_PACKET:
                memset(cython.address(plane[at]), stream[used], length)
                used += 1
            elif used + length <= stream.shape[0]:
                memcpy(cython.address(plane[at]), cython.address(stream[used]), length)
                used += length
            else:
                break
            headers[at] = header
            at += length
    return used if at == size else -1
