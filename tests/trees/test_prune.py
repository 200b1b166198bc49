import numpy as np
import pytest

from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.lloyd import lloyd, nearest
from tsvq_codec.trees.pruning import nest, prune


def all_subtrees(tree, node=0):
    """Each as the list of its leaves."""
    yield [node]
    if first := tree.children[node]:
        for left in all_subtrees(tree, first):
            for right in all_subtrees(tree, first + 1):
                yield left + right


def all_points(tree, by):
    shares = tree.counts / tree.counts[0]
    bits = shares * (tree.depths if by == "depth" else -np.log2(shares))
    costs = tree.distortions / tree.counts[0]
    return np.array([(bits[leaves].sum(), costs[leaves].sum()) for leaves in all_subtrees(tree)]).T


@pytest.mark.parametrize("by", ["depth", "entropy"])
@pytest.mark.parametrize("seed", range(10))
def test_pruning_matches_brute_force(seed, by):
    rng = np.random.default_rng(seed)
    vectors = rng.standard_t(4, size=(300, 3))
    tree = grow(vectors, max_leaves=16)
    rates, distortions = all_points(tree, by)
    nesting = nest(tree, by)
    assert (np.diff(nesting.slopes) < 0).all()
    assert -np.diff(nesting.distortions) / np.diff(nesting.rates) == pytest.approx(
        nesting.slopes[1:]
    )
    for slope in np.geomspace(0.01, 20, 60):
        best = (distortions + slope * rates).min()
        pruned = prune(tree, slope=slope, by=by).measured(vectors)
        rate = pruned.rate if by == "depth" else pruned.entropy
        assert pruned.distortion + slope * rate == pytest.approx(best)
        assert (nesting.distortions + slope * nesting.rates).min() == pytest.approx(best)
    for budget in rng.uniform(0, rates.max(), 10):
        pruned = prune(tree, rate=budget, by=by)
        rate = pruned.rate if by == "depth" else pruned.entropy
        assert rate <= budget
        assert pruned.distortion == pytest.approx(distortions[rates <= rate + 1e-9].min())


def test_a_lone_root_can_be_pruned():
    assert len(prune(grow([1.0]), rate=1).leaves) == 1


def test_full_search_takes_penalties():
    rng = np.random.default_rng(0)
    words, vectors, penalties = rng.normal(size=(30, 3)), rng.normal(size=(999, 3)), rng.random(30)
    costs = ((vectors[:, None] - words) ** 2).sum(axis=2) + penalties
    assert np.array_equal(nearest(words, vectors, penalties), costs.argmin(axis=1))


def test_lloyd_finds_the_best_four_levels_for_a_normal_source():
    words, _ = lloyd([-2, -1, 0, 1], np.random.default_rng(0).normal(size=200_000), 60)
    assert words[:, 0] == pytest.approx([-1.510, -0.4528, 0.4528, 1.510], abs=0.02)
