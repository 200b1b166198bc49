from functools import cache

import numpy as np
import pytest

import tsvq_codec
from tests.pictures import scan
from tsvq_codec.codecs.tree.codebook import PlainCodebook
from tsvq_codec.codecs.tree.estimators import FixedWeights
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.pruning import nest
from tsvq_codec.trees.tree import Tree, bisectors


def plain_residuals(block, rate):
    """A model as release 1.0.0 trained them: one tree in stored units, and fixed weights."""
    (height, width), k = block, block[0] * block[1]
    weights = np.random.default_rng(0).integers(-9, 10, (2 * width + 8 + 2 * height, k))
    for pixel in range(k):
        y, x = divmod(pixel, width)
        weights[[width + 6 + x, 2 * width + 9 + 2 * y], pixel] += 512  # above, and left
    weights[0] += 1024 - weights.sum(axis=0)
    rng = np.random.default_rng(1)
    vectors = rng.laplace(0, 4, (20_000, k)) + rng.laplace(0, 14, (20_000, 1))
    tree = nest(grow(vectors, rate=rate * k, min_cell=2, max_leaves=3000)).tree
    tree = Tree(
        tree.splits,
        bisectors(tree.codewords[1::2], tree.codewords[2::2]),
        tree.codewords,
        tree.counts,
        tree.distortions,
    )
    subtrees = np.unique(np.linspace(0, len(tree.splits) ** 0.3, 8) ** (1 / 0.3) + 0.5).astype(int)
    curve = np.array([(n, tree.first(n).rate, tree.first(n).distortion / k) for n in subtrees])
    fixed = FixedWeights(np.zeros((len(weights), 3), np.int32), weights)
    return PlainCodebook.build(block, fixed, tree, curve, 600).to_model({})


@pytest.fixture(scope="session")
def trained():
    """Small models of the synthetic scan, each trained once. "plain" gives `plain_residuals`."""

    @cache
    def model(vectors, block=(2, 2), rate=2.0, **options):
        if vectors == "plain":
            return plain_residuals(block, rate)
        images = [scan((2, 1, 96, 96), seed=seed)[:, 0] for seed in (1, 2)]
        if vectors == "residuals":
            images = [scan((3, 1, 40, 48), 3 * seed, seed)[:, 0] for seed in (1, 5)]
        return tsvq_codec.train(images, rate=rate, vectors=vectors, block=block, **options)

    return model
