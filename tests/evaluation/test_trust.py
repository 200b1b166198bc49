"""Sources whose best quantizers are known."""

import numpy as np
import pytest
from scipy.stats import norm

from tsvq_codec.evaluation import trust
from tsvq_codec.trees.growing import grow
from tsvq_codec.trees.lloyd import lloyd, nearest_distortion


def draw(source, count, seed=0, k=1):
    rng = np.random.default_rng(seed)
    return getattr(rng, source)(size=(count, k)).astype(np.float32)


def balanced(vectors, depth):
    return grow(vectors, max_depth=depth)


@pytest.mark.parametrize("exponent", [0.5, 1.0])
def test_the_fit_recovers_a_power_law(exponent):
    sizes = [1000 << n for n in range(6)]
    curve = trust.LearningCurve.fit(sizes, [3 + 40 * n**-exponent for n in sizes])
    assert (curve.limit, curve.scale, curve.exponent) == pytest.approx((3, 40, exponent))


def test_a_curve_that_does_not_fall_is_flat():
    curve = trust.LearningCurve.fit([100, 200, 400, 800], [1.0, 1.0, 1.01, 1.02])
    assert curve.at(100) == curve.at(1e9) == pytest.approx(1.01, abs=0.01)


def test_the_uniform_learning_curve_falls_to_the_optimum():
    training, held_out = draw("uniform", 16_000), draw("uniform", 200_000, 1)
    recipe = trust.Recipe.like(balanced(training, 5), training)
    curve, best = trust.learning_curve(recipe, training, held_out), 1 / (12 * 32**2)
    assert curve.vectors == [500, 1000, 2000, 4000, 8000, 16_000]
    assert curve.limit == pytest.approx(best, rel=0.03)
    assert curve.distortions[0] > 1.1 * best
    assert curve.exponent >= 0.5  # as fast as the theory has it, or faster
    assert trust.decibels(curve.at(500), curve.at(2000)) > 0.2
    assert trust.decibels(curve.at(1e6), curve.at(4e6)) < 0.02


def test_trees_settle_with_more_vectors():
    held_out, found = draw("uniform", 20_000, 1), []
    for count in (400, 200_000):
        training = draw("uniform", count)
        recipe = trust.Recipe.like(balanced(held_out, 3), held_out)
        found.append(trust.stability(recipe, training, held_out))
    few, many = found
    assert many["leaves"] == (8, 8) and many["moved"] < 0.05 and many["gap_db"] < 0.02
    assert many["epsilon"] == pytest.approx((1 / (12 * 64)) ** 0.5 / 2, rel=0.02)
    assert few["moved"] > 0.3


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0.5, 1), (3, 1), (0, 2), (0, 0.5), (1, 3)])
@pytest.mark.parametrize("depth", [0, 2, 4])
def test_drift_is_a_lower_bound_on_the_distance_between_two_normals(shift, scale, depth):
    training = draw("normal", 50_000)
    tree, new = balanced(training, depth), shift + scale * draw("normal", 50_000, 1)
    distance = np.hypot(shift, scale - 1)
    reference = nearest_distortion(tree.codewords[tree.leaves], training)
    drift = trust.drift(tree, new, reference)
    assert drift["distance"] <= distance + 0.02
    if depth == 0:  # one codeword, at 0
        assert drift["distance"] == pytest.approx(abs(np.hypot(shift, scale) - 1), abs=0.04)


def test_a_balanced_tree_loses_nothing_on_a_uniform_source():
    training, held_out = draw("uniform", 100_000), draw("uniform", 100_000, 1)
    loss = trust.search_loss(balanced(training, 3), training, held_out)
    assert loss["codewords"] == 8 and abs(loss["loss_db"]) < 0.01
    assert loss["tree_entropy"] == pytest.approx(3, abs=0.01)


def test_the_loss_of_two_normal_splits_is_that_against_the_lloyd_max_quantizer():
    training, held_out = draw("normal", 200_000), draw("normal", 400_000, 1)
    loss = trust.search_loss(grow(training, max_leaves=3), training, held_out)
    # One half split and one whole: (0.1175 + 0.3634) / 2. The best three levels give 0.1902.
    assert loss["tree_distortion"] == pytest.approx(0.2404, rel=0.01)
    assert loss["lloyd_distortion"] == pytest.approx(0.1902, rel=0.01)
    assert loss["loss_db"] == pytest.approx(1.017, abs=0.05)


SOURCES = {
    "uniform": (lambda p: p, {2: 1 / 48, 4: 1 / 192, 8: 1 / 768}),
    "normal": (norm.ppf, {2: 0.36338, 4: 0.11748, 8: 0.034548}),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("size", [2, 4, 8])
def test_full_search_keeps_to_the_wasserstein_bound(source, size):
    quantile, best = SOURCES[source]
    exact = quantile((np.arange(100_000) + 0.5) / 100_000)  # the source itself, finely divided
    excesses = []
    for count in (100, 10_000):
        for seed in range(4):
            training = np.sort(draw(source, count, seed).ravel())
            distance = np.sqrt(np.mean((training.repeat(len(exact) // count) - exact) ** 2))
            words, _ = lloyd(np.quantile(training, (np.arange(size) + 0.5) / size), training, 100)
            excesses.append(nearest_distortion(words, exact) - best[size])
            bound = 4 * best[size] ** 0.5 * distance + 4 * distance**2
            assert -1e-4 < excesses[-1] <= bound
    assert np.mean(excesses[4:]) < np.mean(excesses[:4]) / 10  # a hundred times the vectors
