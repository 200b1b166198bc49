"""Greedy growth: the leaf that gains most for its rate is split next."""

import heapq
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.limits import MAX_TREE_DEPTH
from tsvq_codec.threads import thread_map
from tsvq_codec.trees.tree import RateKind, Scaling, Tree, check_rate_kind, real_vectors

MOST_POWER = 8  # of a distance; higher powers of 16-bit errors overflow the sums
_THREAD_WORTHY = 20_000  # components in a cell


def grow(
    vectors: ArrayLike,
    rate: float = math.inf,
    *,
    by: RateKind = "depth",
    max_leaves: float = math.inf,
    slope: float = 0.0,
    power: float = 2.0,
    max_depth: int = MAX_TREE_DEPTH,
    min_cell: int = 1,
    seed: int = 0,
    threads: int = 1,
    progress: Callable[[float], None] = lambda share_done: None,
) -> Tree:
    """Grow a tree on n x k vectors, until a limit is reached or no split gains.

    Parameters
    ----------
    rate
        The budget, in bits a vector: growth stops before the split that would pass it.
    by
        What the rate is: the expected "depth" of a leaf, or the leaves' "entropy". The split that
        takes most off the distortion for the rate that it adds comes next.
    slope
        Above 0, splits are biased by entropy: a vector goes to the child with the least squared
        distance + slope * bits, and the split that most lowers D + slope * H comes next.
    power
        Distortion is the Euclidean distance to this power; it must be 2 with a slope.
    max_depth, min_cell
        No leaf lies deeper (48 at most), or holds fewer training vectors.

    Returns
    -------
    Tree
        With its splits in the order in which they were made, whatever the number of threads.
    """
    # Coding with a tree needs none of these kernels.
    from tsvq_codec.trees.cells_kernel import MAX_LENGTH
    from tsvq_codec.trees.split_kernel import Splitter

    array = real_vectors(vectors)
    total, k = array.shape
    if not 0 < total < 1 << 31 or not 0 < k <= MAX_LENGTH:
        raise InputError(
            f"a tree needs 1 to 2**31 vectors of 1 to {MAX_LENGTH} components, not {total} of {k}"
        )
    check_rate_kind(by)
    if not 1 <= power <= MOST_POWER or (slope and power != 2):
        raise UsageError(f"the distortion power must be from 1 to {MOST_POWER}, and 2 with a slope")
    if not (rate >= 0 and slope >= 0 and max_leaves >= 1 and 0 <= max_depth <= MAX_TREE_DEPTH):
        raise UsageError(
            "rate and slope must be at least 0, max_leaves at least 1,"
            f" and max_depth from 0 to {MAX_TREE_DEPTH}"
        )
    components = np.array(array.T, order="C")
    scaling = Scaling.that_suits(components)
    if scaling:
        components, slope = scaling.applied(components.T).T, slope / scaling.unit**2
    components = np.ascontiguousarray(components, np.float32)
    shared = components, np.empty(total, np.float32), np.empty(total, np.uint8)
    splitters = [Splitter(shared, power, slope, max(min_cell, 1), seed % 2**64) for _ in (0, 1)]
    root, distortion = splitters[0].root()

    cells, depths, distortions = [(0, total)], [0], [distortion]
    splits: list[int] = []
    planes, codewords = bytearray(), bytearray(root.tobytes())
    candidates: list[tuple[float, int, int, float, float, float, bytes, bytes]] = []

    def find_split(node: int) -> None:
        start, end = cells[node]
        if depths[node] < max_depth and (found := splitters[node % 2].split(start, end)):
            middle, first, second, bits, plane, pair = found
            gain = distortions[node] - first - second - slope * bits
            if gain > 0:
                bits = bits if by == "entropy" else end - start
                merit = gain if slope else gain / bits
                # One call into C, so whole under the GIL; ties go to the older node.
                heapq.heappush(candidates, (-merit, node, middle, bits, first, second, plane, pair))

    find_split(0)
    path_bits = 0.0
    while candidates and len(splits) + 1 < max_leaves:
        _, node, middle, bits, first, second, plane, pair = heapq.heappop(candidates)
        start, end = cells[node]
        path_bits += bits
        if path_bits > rate * total:
            break
        splits.append(node)
        planes += plane
        codewords += pair
        cells += [(start, middle), (middle, end)]
        depths += [depths[node] + 1] * 2
        distortions += [first, second]
        large = k * min(middle - start, end - middle) > _THREAD_WORTHY
        thread_map(find_split, (len(cells) - 2, len(cells) - 1), threads if large else 1)
        progress(max(path_bits / (rate * total), len(splits) / max_leaves))

    tree = Tree(
        np.array(splits, np.int32),
        np.frombuffer(planes, np.float32).reshape(-1, k + 1),
        np.frombuffer(codewords, np.float32).reshape(-1, k),
        np.array([end - start for start, end in cells], np.float64),
        np.array(distortions),
    )
    return tree.scaled_back(scaling, power) if scaling else tree
