"""Times `tsvq_codec.trees` beside scikit-learn's BisectingKMeans and FAISS's k-means, on one core.

    pip install scikit-learn faiss-cpu
    python benchmarks/growth.py [FOLDER_OF_IMAGES]

Each makes 1,024 codewords from one half of a set of vectors, and encodes the other half. The last
tree has an expected depth of 10 bits instead, and as many leaves as that allows.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from sklearn.cluster import BisectingKMeans
from threadpoolctl import threadpool_limits

from tsvq_codec import trees
from tsvq_codec.formats.reading import find_series
from tsvq_codec.formats.series import load_group

VECTORS, BITS = 100_000, 10

# Codewords, and a function that gives each vector the number of one.
Quantizer = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


def sets(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    groups = [load_group(series.groups[0]) for series in find_series([folder])[0]]
    for side in (2, 4):
        blocks = np.concatenate([trees.blocks(group, (1, 1, side, side)) for group in groups])
        yield (
            f"{side}x{side} blocks of images",
            rng.choice(blocks, 2 * VECTORS, len(blocks) < 2 * VECTORS),
        )
    yield "8 normal components", rng.normal(size=(2 * VECTORS, 8))
    centres = rng.normal(size=(300, 64))
    yield (
        "300 clusters of 64",
        rng.choice(centres, 2 * VECTORS) + rng.normal(0, 0.5, (2 * VECTORS, 64)),
    )


def by_leaves(vectors: np.ndarray) -> Quantizer:
    """With a slope, however small, the split that gains most comes first."""
    tree = trees.grow(vectors, max_leaves=2**BITS, slope=1e-9)
    return tree.codewords, tree.encode


def by_rate(vectors: np.ndarray) -> Quantizer:
    tree = trees.prune(trees.grow(vectors, rate=BITS + 1), rate=BITS)
    return tree.codewords, tree.encode


def bisecting(vectors: np.ndarray) -> Quantizer:
    fitted = BisectingKMeans(2**BITS, random_state=0).fit(vectors)
    return fitted.cluster_centers_, fitted.predict


def flat(vectors: np.ndarray) -> Quantizer:
    fitted = faiss.Kmeans(vectors.shape[1], 2**BITS, seed=0)
    fitted.train(vectors)
    return fitted.centroids, lambda new: fitted.index.search(new, 1)[1][:, 0]


def timed(function: Callable[[np.ndarray], Any], vectors: np.ndarray) -> tuple[Any, float]:
    start = time.process_time()
    return function(vectors), time.process_time() - start


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "sample_images"
    methods = {
        "BisectingKMeans": bisecting,
        "FAISS k-means": flat,
        "tsvq, by leaves": by_leaves,
        "tsvq, by rate": by_rate,
    }
    for name, vectors in sets(folder):
        training, new = np.split(vectors.astype(np.float32), 2)
        print(f"{name:24} growing  encoding  distortion  entropy")
        for method, fit in methods.items():
            (codewords, encode), growing = timed(fit, training)
            cells, encoding = timed(encode, new)
            distortion = np.square(new - codewords[cells], dtype=np.float64).sum() / len(new)
            shares = np.unique(cells, return_counts=True)[1] / len(new)
            print(
                f"  {method:20}{growing:8.2f} s{1000 * encoding:7.0f} ms{distortion:12.5g}"
                f"{-shares @ np.log2(shares):9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
