"""Times the tree grower against scikit-learn's BisectingKMeans, on one core.

    python benchmarks/growth.py

Both divide a million 4-pixel vectors into 4,096 cells.
"""

import time
from pathlib import Path

import numpy as np
from sklearn.cluster import BisectingKMeans
from threadpoolctl import threadpool_limits

from tsvq_codec.images.reading import read_picture
from tsvq_codec.tree.grow import grow

VECTORS, LEAVES = 1_000_000, 4096


def scan_vectors() -> np.ndarray:
    """2x2 blocks from random places in the sample CT, with a little noise so that none repeats."""
    paths = sorted((Path(__file__).parents[1] / "sample_images/ct").iterdir())
    stack = np.concatenate([read_picture(path).pixels[0] for path in paths])
    blocks = np.lib.stride_tricks.sliding_window_view(stack, (2, 2), axis=(1, 2)).reshape(-1, 4)
    rng = np.random.default_rng(0)
    drawn = rng.choice(blocks[blocks.min(axis=1) > -2000], VECTORS)
    return (drawn + rng.normal(0, 5, drawn.shape)).astype(np.float32)


def main() -> None:
    vectors = scan_vectors()
    with threadpool_limits(1):
        start = time.process_time()
        tree = grow(vectors, max_leaves=LEAVES)
        middle = time.process_time()
        peer = BisectingKMeans(LEAVES, random_state=0).fit(vectors)
        ours, theirs = middle - start, time.process_time() - middle
    print(f"tsvq             {ours:6.2f} s, distortion {tree.distortion:.1f}, rate {tree.rate:.2f}")
    print(f"BisectingKMeans  {theirs:6.2f} s, distortion {peer.inertia_ / VECTORS:.1f}")
    print(f"tsvq is {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
