# mypy: ignore-errors
"""Finds the leaves of a round of blocks: by plain descent, with a beam, or along a trellis.

With classes, the best leaf has the least *cost*: its bits, plus its distortion over the slope.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, copysignf, fabsf, powf
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memset
from cython.cimports.tsvq_codec.arithmetic import clip
from cython.cimports.tsvq_codec.codecs.tree.encode.leaves_kernel import Rules
from cython.cimports.tsvq_codec.codecs.tree.estimator_kernel import OwnFloats
from cython.cimports.tsvq_codec.codecs.tree.loop_kernel import STATES, next_state
from cython.cimports.tsvq_codec.trees.search_kernel import descend_from, list_marked

Index = cython.typedef(cython.Py_ssize_t)
Floats = cython.typedef(cython.pointer[cython.float])
Constants = cython.typedef(cython.pointer[cython.const[cython.float]])
Integers = cython.typedef(cython.pointer[int32_t])
Trees = cython.typedef(cython.pointer[cython.const[int32_t]])
TreeRules = cython.typedef(cython.pointer[cython.const[Rules]])

_BEAM = cython.declare(cython.float, 0.3)  # a squared margin, over the slope; more gains 0.1%
_RULED_OUT = cython.declare(cython.float, 1000)  # the cost of a choice that is never the best


@cython.cclass
class LeafSearch:
    """Steps to the nearer child of each split. It takes up to `most` vectors at a time."""

    def __init__(self, descent: object, k: Index, most: Index) -> None:
        self._children, self._planes = descent.children, descent.planes
        self._k, self._most = k, most

    def choose(
        self, vectors: Constants, trees: Trees, count: Index, leaves: Integers
    ) -> cython.float:
        """Give each vector a leaf of its tree. With classes, this returns their bits."""
        memset(leaves, 0, 4 * count)
        _descend(self, vectors, count, leaves)
        return 0

    def search(self, vectors: cython.const[cython.float][:, ::1], trees: np.ndarray) -> np.ndarray:
        """The leaves of any number of vectors, outside the closed loop, in rounds of `most`."""
        leaves = np.empty(len(trees), np.int32)
        out: int32_t[::1] = leaves
        owners: cython.const[int32_t][::1] = trees
        start: Index = 0
        with cython.nogil:
            while start < out.shape[0]:
                self.choose(
                    cython.address(vectors[start, 0]),
                    cython.address(owners[start]),
                    min(self._most, out.shape[0] - start),
                    cython.address(out[start]),
                )
                start += self._most
        return leaves


@cython.cclass
class MirroredSearch(LeafSearch):
    """Descends only half trees. A vector's leaf in the mirror image is that of its negative."""

    _words: cython.const[cython.float][:, ::1]
    _rules: cython.const[Rules][::1]
    _half_power: cython.float
    _energies: cython.float[::1]  # each vector's squared length, and later its distortion as zero
    _busy: int32_t[::1]  # the vectors for which another leaf may be better than zero
    # For each descent, of which a vector takes up to four:
    _signed: cython.float[:, ::1]  # the vector or its negative
    _nodes: int32_t[::1]
    _errors: cython.float[::1]
    _bits: cython.float[::1]

    def __init__(self, descent: object, k: Index, most: Index) -> None:
        LeafSearch.__init__(self, descent, k, most)
        self._words, self._rules, self._half_power = descent.words, descent.rules, descent.power / 2
        self._signed = np.empty((4 * most, k), np.float32)
        self._energies, self._errors, self._bits = np.empty((3, 4 * most), np.float32)
        self._busy, self._nodes = np.empty((2, 4 * most + 64), np.int32)


@cython.final
@cython.cclass
class BeamSearch(MirroredSearch):
    """Follows two paths: the one on the nearer side of every plane, and its closest rival."""

    @cython.cfunc
    @cython.nogil
    def choose(
        self, vectors: Constants, trees: Trees, count: Index, leaves: Integers
    ) -> cython.float:
        if self._k == 4:  # the usual length, for which the compiler unrolls the loops
            return _with_beam(self, 4, vectors, trees, count, leaves)
        return _with_beam(self, self._k, vectors, trees, count, leaves)


@cython.final
@cython.cclass
class TrellisSearch(MirroredSearch):
    """Finds the cheapest way through the trellis for a whole round, by Viterbi's algorithm.

    A vector has four *choices*: choice 2t + b is its best leaf on branch b of its class's tree t.
    """

    _costs: cython.float[:, ::1]  # vector x choice
    _descents: int32_t[:, ::1]  # vector x choice: the one that found its leaf; -1 for zero
    _branches: int32_t[:, ::1]  # vector x state: by which the cheapest way comes to that state

    def __init__(self, descent: object, k: Index, most: Index) -> None:
        MirroredSearch.__init__(self, descent, k, most)
        self._costs = np.empty((most, 4), np.float32)
        self._descents = np.empty((most, 4), np.int32)
        self._branches = np.empty((most, STATES), np.int32)

    @cython.cfunc
    @cython.nogil
    def choose(
        self, vectors: Constants, trees: Trees, count: Index, leaves: Integers
    ) -> cython.float:
        if self._k == 2:  # the usual lengths, for which the compiler unrolls the loops
            _find_choices(self, 2, vectors, trees, count)
        elif self._k == 4:
            _find_choices(self, 4, vectors, trees, count)
        else:
            _find_choices(self, self._k, vectors, trees, count)
        branches: Integers = cython.address(self._branches[0, 0])
        descents: Integers = cython.address(self._descents[0, 0])
        nodes: Integers = cython.address(self._nodes[0])
        bits: Floats = cython.address(self._bits[0])
        rules: TreeRules = cython.address(self._rules[0])
        state: int32_t = _walk_forwards(cython.address(self._costs[0, 0]), count, branches)
        spent: cython.float = 0
        index: Index
        for index in range(count - 1, -1, -1):
            branch: int32_t = branches[index * STATES + state]
            state = _state_before(state, branch)
            own: TreeRules = rules + trees[index] + (state & 1)
            descent: int32_t = descents[4 * index + 2 * (state & 1) + branch]
            moves: int32_t = descent >= 0
            descent &= -moves
            leaves[index] = own.zero_leaf + (_past_zero(nodes[descent] - own.root, branch) & -moves)
            spent += own.zero_bits + (bits[descent] - own.zero_bits) * moves
        return spent


@cython.cfunc
@cython.inline
@cython.nogil
def _past_zero(node: int32_t, mirrored: int32_t) -> int32_t:
    """How far a node of the half tree, or its twin, comes after the whole tree's zero leaf."""
    is_root: int32_t = node == 0
    return 2 * node + 1 + (node & 1) + is_root + (mirrored << (1 - is_root))


@cython.cfunc
@cython.inline
@cython.nogil
def _descend(search: LeafSearch, vectors: Constants, count: Index, nodes: Integers) -> cython.void:
    children, planes = cython.address(search._children[0]), cython.address(search._planes[0, 0])
    descend_from(children, planes, vectors, search._k, count, nodes, cython.NULL, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
def _to_distortions(search: MirroredSearch, squares: Floats, count: Index) -> cython.void:
    index: Index
    if search._half_power != 1:
        for index in range(count):
            squares[index] = powf(squares[index], search._half_power)


@cython.cfunc
@cython.inline
@cython.nogil
def _list_busy(
    search: MirroredSearch, k: Index, vectors: Constants, trees: Trees, count: Index
) -> Index:
    energies: Floats = cython.address(search._energies[0])
    marks: Integers = cython.address(search._nodes[0])
    rules: TreeRules = cython.address(search._rules[0])
    index: Index
    j: Index
    for index in range(count):
        energy: cython.float = 0
        for j in range(k):
            energy += vectors[index * k + j] * vectors[index * k + j]
        energies[index] = energy
    for index in range(count):
        marks[index] = energies[index] > rules[trees[index]].quiet_energy
    _to_distortions(search, energies, count)
    return list_marked(marks, 0, count, cython.address(search._busy[0]))


@cython.cfunc
@cython.inline
@cython.nogil
def _measure(search: MirroredSearch, k: Index, count: Index) -> cython.void:
    """The distortion and the bits at the end of each descent."""
    words: Constants = cython.address(search._words[0, 0])
    signed: Floats = cython.address(search._signed[0, 0])
    nodes: Integers = cython.address(search._nodes[0])
    errors: Floats = cython.address(search._errors[0])
    bits: Floats = cython.address(search._bits[0])
    misses = cython.declare(cython.float[64])
    index: Index
    j: Index
    for index in range(count):
        word: Constants = words + nodes[index] * (k + 1)
        for j in range(k):
            misses[j] = signed[index * k + j] - word[j]
        for j in range(k):
            signed[index * k + j] = misses[j] * misses[j]
        bits[index] = word[k]
    for index in range(count):
        total: cython.float = signed[index * k]
        for j in range(1, k):
            total += signed[index * k + j]
        errors[index] = total
    _to_distortions(search, errors, count)


@cython.cfunc
@cython.inline
@cython.nogil
def _with_beam(
    search: MirroredSearch,
    k: Index,
    vectors: Constants,
    trees: Trees,
    count: Index,
    leaves: Integers,
) -> cython.float:
    """The first plane gives the sign. A rival that is still at the root has the other sign."""
    busy_count: Index = _list_busy(search, k, vectors, trees, count)
    busy: Integers = cython.address(search._busy[0])
    rules: TreeRules = cython.address(search._rules[0])
    words: Constants = cython.address(search._words[0, 0])
    signed: Floats = cython.address(search._signed[0, 0])
    errors: Floats = cython.address(search._errors[0])
    bits: Floats = cython.address(search._bits[0])
    nodes: Integers = cython.address(search._nodes[0])
    rivals: Integers = nodes + busy_count
    mirrored: Integers = nodes + 2 * busy_count
    margins: Floats = errors + 2 * busy_count
    beam: cython.float = _BEAM if search._half_power == 1 else INFINITY
    spent: cython.float = 0
    own: TreeRules
    index: Index
    j: Index
    for index in range(count):
        leaves[index] = rules[trees[index]].zero_leaf
        spent += rules[trees[index]].zero_bits
    for index in range(busy_count):
        own = rules + trees[busy[index]]
        vector: Constants = vectors + busy[index] * k
        along: cython.float = 0
        for j in range(k):
            along += vector[j] * words[own.root * (k + 1) + j]
        nodes[index] = rivals[index] = own.root
        mirrored[index], margins[index] = copysignf(1, along) < 0, fabsf(along) * own.root_scale
        for j in range(k):
            signed[index * k + j] = vector[j] * copysignf(1, along)
    children, planes = cython.address(search._children[0]), cython.address(search._planes[0, 0])
    descend_from(children, planes, signed, k, busy_count, nodes, rivals, margins)
    for index in range(busy_count):
        own = rules + trees[busy[index]]
        is_far: int32_t = margins[index] * margins[index] * own.weight > beam
        rivals[index] += (nodes[index] - rivals[index]) & -is_far
        turns: int32_t = rivals[index] == own.root
        mirrored[busy_count + index] = mirrored[index] ^ turns
        for j in range(k):
            signed[(busy_count + index) * k + j] = signed[index * k + j] * (1 - 2 * turns)
    _descend(search, signed + busy_count * k, busy_count, rivals)
    _measure(search, k, 2 * busy_count)
    for index in range(busy_count):
        own = rules + trees[busy[index]]
        first: cython.float = errors[index] * own.weight + bits[index]
        second: cython.float = errors[busy_count + index] * own.weight + bits[busy_count + index]
        zero: cython.float = search._energies[busy[index]] * own.weight + own.zero_bits
        best: Index = index + busy_count * (second < first)
        moves: int32_t = min(first, second) < zero
        past_zero: int32_t = _past_zero(nodes[best] - own.root, mirrored[best])
        leaves[busy[index]] = own.zero_leaf + (past_zero & -moves)
        spent += (bits[best] - own.zero_bits) * moves
    return spent


@cython.cfunc
@cython.inline
@cython.nogil
def _find_choices(
    search: TrellisSearch, k: Index, vectors: Constants, trees: Trees, count: Index
) -> cython.void:
    """Branch 0 has a tree's zero codeword and its half tree, and branch 1 the mirror image."""
    busy_count: Index = _list_busy(search, k, vectors, trees, count)
    busy: Integers = cython.address(search._busy[0])
    rules: TreeRules = cython.address(search._rules[0])
    signed: Floats = cython.address(search._signed[0, 0])
    nodes: Integers = cython.address(search._nodes[0])
    errors: Floats = cython.address(search._errors[0])
    bits: Floats = cython.address(search._bits[0])
    costs: Floats = cython.address(search._costs[0, 0])
    descents: Integers = cython.address(search._descents[0, 0])
    own: TreeRules
    index: Index
    choice: Index
    bits[0] = 0  # is read, and not used, where the choice is zero
    for index in range(count):
        own = rules + trees[index]
        for choice in range(4):
            costs[4 * index + choice] = INFINITY if choice & 1 else own[choice >> 1].zero_bits
            descents[4 * index + choice] = -1
    for index in range(busy_count):
        own = rules + trees[busy[index]]
        for choice in range(4):
            nodes[4 * index + choice] = own[choice >> 1].root
        _with_signs(vectors + busy[index] * k, k, signed + 4 * index * k)
    _descend(search, signed, 4 * busy_count, nodes)
    _measure(search, k, 4 * busy_count)
    for index in range(busy_count):
        at: Index = busy[index]
        own = rules + trees[at]
        found = cython.declare(cython.float[4])
        for choice in range(4):
            found[choice] = errors[4 * index + choice] * own.weight + bits[4 * index + choice]
            descent: int32_t = 4 * index + choice
            if not choice & 1:
                zero: cython.float = search._energies[at] * own.weight + own[choice >> 1].zero_bits
                descent |= -cython.cast(int32_t, zero < found[choice])
                found[choice] = min(found[choice], zero)
            descents[4 * at + choice] = descent
        # An outlier's huge costs would leave the sums no precision for the other vectors.
        least: cython.float = min(min(found[0], found[1]), min(found[2], found[3]))
        for choice in range(4):
            costs[4 * at + choice] = clip(found[choice] - least, 0, _RULED_OUT)


@cython.cfunc
@cython.inline
@cython.nogil
def _with_signs(vector: Constants, k: Index, signed: OwnFloats) -> cython.void:
    j: Index
    for j in range(k):
        signed[j] = signed[2 * k + j] = vector[j]
        signed[k + j] = signed[3 * k + j] = -vector[j]


@cython.cfunc
@cython.inline
@cython.nogil
def _state_before(state: int32_t, branch: int32_t) -> int32_t:
    """The inverse of `next_state`. The upper four states are those that follow odd ones."""
    odd: int32_t = state >> 2
    return (state ^ next_state(odd, branch)) << 1 | odd


@cython.cfunc
@cython.nogil
def _walk_forwards(costs: Constants, count: Index, branches: Integers) -> int32_t:
    """Note the cheapest way into each state after each vector, and return the best last state."""
    totals = cython.declare(cython.float[STATES])
    after = cython.declare(cython.float[STATES])
    index: Index
    state: int32_t
    for state in range(STATES):
        totals[state] = INFINITY if state else 0
    for index in range(count):
        for state in range(STATES):
            own: Constants = costs + 4 * index + 2 * (state >> 2)
            first: cython.float = totals[_state_before(state, 0)] + own[0]
            second: cython.float = totals[_state_before(state, 1)] + own[1]
            branches[index * STATES + state] = second < first
            after[state] = min(first, second)
        for state in range(STATES):
            totals[state] = after[state]
    best: int32_t = 0
    for state in range(STATES):
        if totals[state] < totals[best]:
            best = state
    return best
