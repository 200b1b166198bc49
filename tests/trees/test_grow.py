import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from tsvq_codec.errors import InputError
from tsvq_codec.trees.growing import grow

QUANTILES = (np.arange(1 << 18) + 0.5) / (1 << 18)
EXPONENTIAL = -np.log1p(-QUANTILES)


def thresholds(tree):
    return tree.planes[:, 1] / tree.planes[:, 0]


def cloud(seed, count=5000, k=4):
    rng = np.random.default_rng(seed)
    return (rng.laplace(size=(count, k)) @ rng.normal(size=(k, k))).astype(np.float32)


def test_exponential_source_keeps_splitting_its_tail():
    tree = grow(EXPONENTIAL, max_leaves=5)
    assert tree.codewords[1:3, 0] == pytest.approx([0.5936, 2.5936], abs=0.01)
    assert thresholds(tree) == pytest.approx(1.5936 * np.arange(1, 5), rel=0.01)
    assert tree.split_gains() / tree.split_rates("depth") == pytest.approx(0.6476, rel=0.02)
    assert tree.rate == pytest.approx(1.255, abs=0.005)


def test_the_exponential_source_s_first_cell_gains_little():
    tree = grow(EXPONENTIAL[EXPONENTIAL < 1.5936], max_leaves=2)
    assert tree.split_gains()[0] == pytest.approx(0.1385, abs=1e-3)


@pytest.mark.parametrize("bits", [1, 2, 3, 6])
def test_uniform_source_gives_a_balanced_tree(bits):
    tree, size = grow(QUANTILES, rate=bits), 2**bits
    assert set(tree.depths[tree.leaves]) == {bits}
    centres = (2 * np.arange(size) + 1) / (2 * size)
    assert np.sort(tree.codewords[tree.leaves, 0]) == pytest.approx(centres, abs=1e-3)
    assert tree.distortion == pytest.approx(1 / (12 * size**2), rel=1e-3)


def test_normal_source():
    tree = grow(norm.ppf(QUANTILES), rate=1)
    assert tree.codewords[1:, 0] == pytest.approx([-0.7979, 0.7979], abs=0.01)
    assert tree.distortion == pytest.approx(0.3634, abs=1e-3)


def test_a_rare_wide_cell_is_split_before_a_common_one_that_gains_more():
    tree = grow([-1, 1] * 100 + [97, 103], max_leaves=3)
    assert sorted(tree.codewords[tree.leaves, 0]) == pytest.approx([0, 97, 103], abs=1e-4)


@pytest.mark.parametrize("power", [1, 1.5, 3, 6])
def test_centroids_for_other_powers(power):
    vectors = np.exp(cloud(1, k=2) / 4)
    tree = grow(vectors, max_leaves=2, power=power)
    leaves = tree.search(vectors)
    for node, cell in enumerate([vectors, vectors[leaves == 1], vectors[leaves == 2]]):

        def total(word, cell=cell):
            return (np.linalg.norm(cell - word, axis=1) ** power).sum()

        least = minimize(total, cell.mean(axis=0).astype(float), method="Nelder-Mead").fun
        assert tree.distortions[node] == pytest.approx(least, rel=0.005)


@pytest.mark.parametrize("seed", range(12))
def test_limits_hold_and_search_repeats_training(seed):
    rng = np.random.default_rng(seed)
    vectors = cloud(seed, rng.integers(1, 4000), rng.choice([1, 2, 4, 9, 64]))
    vectors[0] *= 1000
    rate, depth, cell = rng.uniform(0.5, 9), rng.integers(1, 12), rng.integers(1, 20)
    kind = [{}, {"slope": 2.0}, {"power": 1.0}][seed % 3]
    tree = grow(vectors, rate=rate, max_leaves=99, max_depth=depth, min_cell=cell, **kind)
    assert tree.depths[tree.search(vectors)].mean() <= rate
    assert len(tree.leaves) <= 99 and tree.depths.max() <= depth and tree.counts.min() >= cell
    again = tree.measured(vectors, kind.get("power", 2))
    assert np.array_equal(again.counts, tree.counts)
    assert again.distortions == pytest.approx(tree.distortions, rel=1e-4)


def test_vectors_go_to_the_nearer_child():
    vectors = cloud(2)
    tree = grow(vectors, rate=5)
    nodes = np.zeros(len(vectors), int)
    while (first := tree.children[nodes]).any():
        gaps = [np.linalg.norm(vectors - tree.codewords[first + side], axis=1) for side in (0, 1)]
        nodes = np.where(first, first + (gaps[1] < gaps[0]), nodes)
    assert np.array_equal(nodes, tree.search(vectors))


def test_a_slope_widens_the_likely_cell_and_every_split_pays():
    vectors, slope = np.random.default_rng(3).laplace(size=200_000), 2.5
    tree = grow(vectors, slope=slope, min_cell=20)
    assert (tree.split_gains() > slope * tree.split_rates("entropy")).all()
    words, bits = tree.codewords[1:3, 0], -np.log2(tree.counts[1:3])
    costs = (thresholds(tree)[0] - words) ** 2 + slope * bits
    assert costs[0] == pytest.approx(costs[1], abs=0.02)
    assert tree.distortion + slope * tree.entropy < 0.98 * vectors.var()
    assert tree.counts[tree.leaves].max() > 0.9 * len(vectors)


def test_growth_is_repeatable_on_any_number_of_threads():
    first, second = (grow(cloud(4, 60_000), rate=6, seed=7, threads=n) for n in (1, 2))
    assert np.array_equal(first.codewords, second.codewords)


def test_growth_stops_when_nothing_gains():
    assert len(grow(np.full((100, 3), 0.1)).leaves) == 1
    tree = grow(np.arange(1000) % 7 + 65000)
    assert len(tree.leaves) == 7 and tree.distortion < 1e-4


@pytest.mark.parametrize("vectors", [[], [1, np.nan], np.zeros((4, 5000))])
def test_unusable_vectors_are_refused(vectors):
    with pytest.raises(InputError):
        grow(vectors)
