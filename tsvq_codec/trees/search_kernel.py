# mypy: ignore-errors
"""Finds vectors' codewords: by descent of a tree, or by trying them all."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabsf, pow
from cython.cimports.libc.stdint import int32_t


def descend(
    children: cython.const[int32_t][::1],
    planes: cython.const[cython.float][:, ::1],
    vectors: cython.const[cython.float][:, ::1],
) -> np.ndarray:
    leaves = np.zeros(vectors.shape[0], np.int32)
    nodes: int32_t[::1] = leaves
    start: cython.Py_ssize_t
    with cython.nogil:
        for start in range(0, vectors.shape[0] if children[0] else 0, 256):
            descend_batch(
                cython.address(children[0]),
                cython.address(planes[0, 0]),
                cython.address(vectors[start, 0]),
                vectors.shape[1],
                min(256, vectors.shape[0] - start),
                cython.address(nodes[start]),
                cython.NULL,
                cython.NULL,
            )
    return leaves


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def descend_batch(
    children: cython.pointer[cython.const[int32_t]],
    planes: cython.pointer[cython.const[cython.float]],
    vectors: cython.pointer[cython.const[cython.float]],
    k: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    nodes: cython.pointer[int32_t],
    rivals: cython.pointer[int32_t],
    margins: cython.pointer[cython.float],
) -> cython.void:
    """Take up to 256 vectors on from their nodes, a level at a time: no branch depends on the data.

    A projection is summed in the grower's order, so a training vector ends in its own cell.
    Unless `rivals` is null, it gets the child that was not taken where the choice was closest, and
    `margins` how close that was.
    """
    if k != 4:
        _descend(children, planes, vectors, k, count, nodes, rivals, margins)
    elif rivals:  # the usual length, for which the compiler makes loops of their own
        _descend(children, planes, vectors, 4, count, nodes, rivals, margins)
    else:
        _descend(children, planes, vectors, 4, count, nodes, cython.NULL, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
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
    moving = cython.declare(cython.Py_ssize_t[256])
    first_children = cython.declare(int32_t[256])
    index: cython.Py_ssize_t
    j: cython.Py_ssize_t
    for index in range(count):
        moving[index], first_children[index] = index, children[nodes[index]]
    while count:
        # This has a loop of its own, so that no store below waits for a projection.
        kept: cython.Py_ssize_t = 0
        for index in range(count):
            at: cython.Py_ssize_t = moving[index]
            moving[kept] = at
            kept += first_children[at] != 0
        count = kept
        for index in range(count):
            at = moving[index]
            child: int32_t = first_children[at]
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


def nearest(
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
