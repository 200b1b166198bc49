# mypy: ignore-errors
"""Finds vectors' codewords: by descent of a tree, or by trying them all."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, pow
from cython.cimports.libc.stdint import int32_t


def descend(
    children: cython.const[int32_t][::1],
    planes: cython.const[cython.float][:, ::1],
    vectors: cython.const[cython.float][:, ::1],
) -> np.ndarray:
    """Takes a batch down a level at a time, so that no branch depends on the data.

    A projection is summed in the grower's order, so a training vector ends in its own cell.
    """
    count: cython.Py_ssize_t = vectors.shape[0]
    k: cython.Py_ssize_t = vectors.shape[1]
    leaves = np.zeros(count, np.int32)
    nodes: int32_t[::1] = leaves
    moving = cython.declare(cython.Py_ssize_t[256])
    start: cython.Py_ssize_t
    index: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for start in range(0, count if children[0] else 0, 256):
            left: cython.Py_ssize_t = min(256, count - start)
            for index in range(left):
                moving[index] = start + index
            while left:
                kept: cython.Py_ssize_t = 0
                for index in range(left):
                    vector: cython.Py_ssize_t = moving[index]
                    child: int32_t = children[nodes[vector]]
                    projection: cython.float = 0
                    for j in range(k):
                        projection += vectors[vector, j] * planes[child >> 1, j]
                    child += projection > planes[child >> 1, k]
                    nodes[vector], moving[kept] = child, vector
                    kept += children[child] != 0
                left = kept
    return leaves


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
