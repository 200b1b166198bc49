"""Times the tree grower against scikit-learn's BisectingKMeans, on one core.

    python benchmarks/growth.py

Both divide a million 4-pixel vectors into 4,096 cells. Greedy growth spends most leaves on small
cells, which is cheap, so a balanced tree, in which every vector is split 12 times, is timed too.
"""

import time
from pathlib import Path

import numpy as np
import pydicom
from sklearn.cluster import BisectingKMeans
from threadpoolctl import threadpool_limits

from tsvq_codec.trees.growing import grow

VECTORS, LEAVES = 1_000_000, 4096


def scan_vectors() -> np.ndarray:
    """2x2 blocks from random places in the sample CT, with a little noise so that none repeats."""
    paths = sorted((Path(__file__).parents[1] / "sample_images/ct").iterdir())
    stack = np.stack([pydicom.dcmread(path).pixel_array for path in paths])
    blocks = np.lib.stride_tricks.sliding_window_view(stack, (2, 2), axis=(1, 2)).reshape(-1, 4)
    rng = np.random.default_rng(0)
    drawn = rng.choice(blocks[blocks.min(axis=1) > -2000], VECTORS)
    return (drawn + rng.normal(0, 5, drawn.shape)).astype(np.float32)


def main() -> None:
    vectors = scan_vectors()
    with threadpool_limits(1):
        start = time.process_time()
        distortion = BisectingKMeans(LEAVES, random_state=0).fit(vectors).inertia_ / VECTORS
        theirs = time.process_time() - start
    print(f"BisectingKMeans {theirs:6.2f} s, distortion {distortion:.1f}")
    for name, limit in (("greedy", {"max_leaves": LEAVES}), ("balanced", {"max_depth": 12})):
        start = time.process_time()
        tree = grow(vectors, **limit)
        ours = time.process_time() - start
        print(
            f"tsvq, {name:9} {ours:6.2f} s, distortion {tree.distortion:.1f},"
            f" {len(tree.leaves)} leaves, {tree.rate:.2f} bits: {theirs / ours:.1f} times as fast"
        )


if __name__ == "__main__":
    main()
