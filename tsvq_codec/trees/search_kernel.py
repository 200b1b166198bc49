# mypy: ignore-errors
"""Finds vectors' codewords: by descent of a tree, or by trying them all."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabsf, pow
from cython.cimports.libc.stdint import int32_t, uint64_t
from cython.cimports.tsvq_codec.trees.search_kernel import above_zero, lowest_bit


def descend(
    children: cython.const[int32_t][::1],
    planes: cython.const[cython.float][:, ::1],
    vectors: cython.const[cython.float][:, ::1],
    start: int32_t,
) -> np.ndarray:
    leaves = np.full(vectors.shape[0], start, np.int32)
    nodes: int32_t[::1] = leaves
    if vectors.shape[0] and children[start]:
        with cython.nogil:
            descend_from(
                cython.address(children[0]),
                cython.address(planes[0, 0]),
                cython.address(vectors[0, 0]),
                vectors.shape[1],
                vectors.shape[0],
                cython.address(nodes[0]),
                cython.NULL,
                cython.NULL,
            )
    return leaves


def descend_from(
    children: cython.pointer[cython.const[int32_t]],
    planes: cython.pointer[cython.const[cython.float]],
    vectors: cython.pointer[cython.const[cython.float]],
    k: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    nodes: cython.pointer[int32_t],
    rivals: cython.pointer[int32_t],
    margins: cython.pointer[cython.float],
) -> cython.void:
    """Take vectors on from their nodes to leaves, 256 at a time and a level at a time.

    So no branch depends on the data. A projection is summed in the grower's order, which makes a
    training vector end in its own cell.

    Unless `rivals` is null, it gets the child that was not taken where the choice was closest, and
    `margins` how close that was.
    """
    at: cython.Py_ssize_t
    for at in range(0, count, 256):
        some: cython.Py_ssize_t = min(256, count - at)
        batch: cython.pointer[cython.const[cython.float]] = vectors + at * k
        # For the usual lengths, 2 and 4, the compiler makes loops of their own.
        if rivals and k == 4:
            _descend(children, planes, batch, 4, some, nodes + at, rivals + at, margins + at)
        elif rivals:
            _descend(children, planes, batch, k, some, nodes + at, rivals + at, margins + at)
        elif k == 2:
            _descend(children, planes, batch, 2, some, nodes + at, cython.NULL, cython.NULL)
        elif k == 4:
            _descend(children, planes, batch, 4, some, nodes + at, cython.NULL, cython.NULL)
        else:
            _descend(children, planes, batch, k, some, nodes + at, cython.NULL, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
def _descend(
    children: cython.pointer[cython.const[int32_t]],
    planes: cython.pointer[cython.const[cython.float]],
    vectors: cython.pointer[cython.const[cython.float]],
    k: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    nodes: cython.pointer[int32_t],
    rivals: cython.pointer[int32_t],
    margins: cython.pointer[cython.float],
) -> cython.void:
    first_children = cython.declare(int32_t[256])
    moving = cython.declare(uint64_t[4])  # a bit for each vector that is not yet at a leaf
    words: cython.Py_ssize_t = (count + 63) >> 6
    word: cython.Py_ssize_t
    at: cython.Py_ssize_t
    j: cython.Py_ssize_t
    for at in range(count):
        first_children[at] = children[nodes[at]]
    for at in range(count, 64 * words):
        first_children[at] = 0
    any_moving: uint64_t = 1
    while any_moving:
        any_moving = 0
        for word in range(words):
            moving[word] = above_zero(first_children + 64 * word)
            any_moving |= moving[word]
        for word in range(words):
            bits: uint64_t = moving[word]
            while bits:
                at, bits = 64 * word + lowest_bit(bits), bits & (bits - 1)
                child: cython.Py_ssize_t = first_children[at]
                vector: cython.pointer[cython.const[cython.float]] = vectors + at * k
                plane: cython.pointer[cython.const[cython.float]] = planes + (child >> 1) * (k + 1)
                projection: cython.float = vector[0] * plane[0]
                for j in range(1, k):
                    projection += vector[j] * plane[j]
                side: int32_t = projection > plane[k]
                if rivals:
                    margin: cython.float = fabsf(projection - plane[k])
                    rivals[at] += (child + 1 - side - rivals[at]) & -(margin < margins[at])
                    margins[at] = min(margins[at], margin)
                nodes[at], first_children[at] = child + side, children[child + side]


def nearest_codewords(
    codewords: cython.const[cython.float][:, ::1],
    penalties: cython.const[cython.float][::1],
    vectors: cython.const[cython.float][:, ::1],
) -> np.ndarray:
    """For each vector, the first codeword with the least squared distance plus penalty."""
    count: cython.Py_ssize_t = vectors.shape[0]
    k: cython.Py_ssize_t = vectors.shape[1]
    result = np.zeros(count, np.int32)
    out: int32_t[::1] = result
    batch: cython.float[:, ::1] = np.zeros((k, 64), np.float32)
    costs = cython.declare(cython.float[64])
    least = cython.declare(cython.float[64])
    best = cython.declare(int32_t[64])
    start: cython.Py_ssize_t
    index: cython.Py_ssize_t
    j: cython.Py_ssize_t
    word: int32_t
    with cython.nogil:
        for start in range(0, count, 64):
            for index in range(64):
                least[index], best[index] = INFINITY, 0
                for j in range(k):
                    batch[j, index] = vectors[min(start + index, count - 1), j]
            for word in range(codewords.shape[0]):
                for index in range(64):
                    costs[index] = penalties[word]
                for j in range(k):
                    component: cython.float = codewords[word, j]
                    for index in range(64):
                        difference: cython.float = batch[j, index] - component
                        costs[index] += difference * difference
                for index in range(64):
                    best[index] += (word - best[index]) & -(costs[index] < least[index])
                    least[index] = min(least[index], costs[index])
            for index in range(min(64, count - start)):
                out[start + index] = best[index]
    return result


def add_upwards(splits: cython.const[int32_t][::1], totals: cython.double[:, ::1]) -> None:
    split: cython.Py_ssize_t
    j: cython.Py_ssize_t
    for split in range(splits.shape[0] - 1, -1, -1):
        for j in range(totals.shape[1]):
            totals[splits[split], j] += totals[2 * split + 1, j] + totals[2 * split + 2, j]


def path_distortions(
    splits: cython.const[int32_t][::1],
    codewords: cython.const[cython.float][:, ::1],
    vectors: cython.const[cython.float][:, ::1],
    leaves: cython.const[int32_t][::1],
    power: cython.double,
) -> np.ndarray:
    """Each node's total distortion over the vectors whose paths go through it."""
    result = np.zeros(codewords.shape[0])
    totals: cython.double[::1] = result
    index: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for index in range(vectors.shape[0]):
            node: int32_t = leaves[index]
            while node >= 0:
                squared: cython.double = 0
                for j in range(vectors.shape[1]):
                    difference: cython.double = vectors[index, j] - codewords[node, j]
                    squared += difference * difference
                totals[node] += squared if power == 2 else pow(squared, power / 2)
                node = splits[(node - 1) >> 1] if node else -1
    return result
