import numpy as np
import pytest

import tsvq_codec
from tests.pictures import scan
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode import encoder
from tsvq_codec.codecs.tree.train import sample
from tsvq_codec.errors import InputError


def leaf_values(model):
    tree = Codebook.of(model).tree
    return np.sort(tree.codewords[tree.leaves].ravel())


@pytest.mark.parametrize("prune", [True, False])
@pytest.mark.parametrize(("block", "rate"), [((1, 1), 2.5), ((2, 2), 0.9), ((4, 3), 0.5)])
def test_the_rate_stays_within_the_budget_and_uses_it(block, rate, prune, trained):
    model = trained("pixels", block, rate, prune=prune)
    book = Codebook.of(model)
    one_split = book.tree.counts[book.tree.leaves].max() / book.tree.counts[0] / book.k
    assert 0.95 * rate - one_split <= model.facts["bits_per_pixel"] <= rate


@pytest.mark.parametrize("prune", [True, False])
def test_max_leaves_holds(prune, trained):
    assert trained("pixels", rate=None, max_leaves=37, prune=prune).facts["leaves"] == 37


def test_uniform_pixels_give_evenly_spaced_codewords():
    pixels = np.random.default_rng(0).integers(0, 4000, (400, 400), np.uint16)
    model = tsvq_codec.train([pixels], rate=2, vectors="pixels", block=(1, 1), prune=False)
    assert leaf_values(model) == pytest.approx([500, 1500, 2500, 3500], abs=20)
    assert model.facts["psnr"] == pytest.approx(10 * np.log10(12 * 4**2), abs=0.05)


@pytest.mark.parametrize(("power", "centre"), [(1, np.median), (2, np.mean)])
def test_the_distortion_power_moves_the_centroid(power, centre):
    pixels = np.random.default_rng(0).exponential(500, (200, 200)).astype(np.uint16)
    model = tsvq_codec.train(
        [pixels], max_leaves=1, vectors="pixels", block=(1, 1), distortion_power=power
    )
    assert leaf_values(model) == pytest.approx([centre(pixels)], rel=0.01)


def test_the_reported_error_is_that_of_coding(trained):
    model = trained("pixels", rate=1.0)
    group_inputs = [GroupInput.of(scan((2, 1, 96, 96), seed=seed), None) for seed in (1, 2)]
    errors = [
        encoder.encode(group_input, model, Goal(), "raw", 1).errors for group_input in group_inputs
    ]
    error = np.mean([each.squared / each.samples for each in errors])
    psnr = 10 * np.log10(model.facts["peak"] ** 2 / error)
    assert model.facts["psnr"] == pytest.approx(psnr, abs=0.15)


@pytest.mark.parametrize("vectors", ["pixels", "residuals"])
def test_training_is_repeatable_on_any_number_of_threads(vectors, trained):
    assert trained(vectors, threads=1).data == trained(vectors, threads=3).data


def test_pruning_gives_nested_subtrees_within_their_rates(trained):
    whole = previous = trained("pixels")
    for rate in (1.5, 1.0, 0.3, 0.01):
        pruned = tsvq_codec.prune(whole, rate)
        words = pruned.arrays["codewords"]
        assert np.array_equal(words, previous.arrays["codewords"][: len(words)])
        assert rate - 0.25 <= pruned.facts["bits_per_pixel"] <= rate
        assert pruned.facts["psnr"] < previous.facts["psnr"]
        previous = pruned


@pytest.mark.parametrize("shape", [(1, 2), (50, 1), (3, 3)])
@pytest.mark.parametrize("vectors", ["pixels", "residuals"])
def test_tiny_images_train(vectors, shape):
    pixels = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    assert tsvq_codec.train([pixels], rate=1, vectors=vectors).facts["bits_per_pixel"] <= 1


def test_a_constant_image_has_nothing_to_teach():
    with pytest.raises(InputError, match="constant"):
        tsvq_codec.train([np.full((40, 40), 7, np.uint8)], rate=1, vectors="residuals")


def test_a_large_set_is_sampled_without_reading_it_all(trained):
    pixels, loads = scan((1, 1, 256, 512)), []
    groups = [TrainingGroup(pixels.shape, None, lambda: loads.append(1) or pixels)] * 100_000
    book, training = Codebook.of(trained("pixels")), Training(1)
    for windows in (
        sample.sample_for_one_tree(groups, book, 1 << 21, training),
        sample.sample_for_classes(groups, book, 1 << 21, 1, training),
    ):
        assert sum(window.original.pixels.size for window in windows) == 1 << 21
    assert len(loads) == 2 * 64


def test_a_residuals_model_of_release_1_can_be_pruned(trained):
    pruned = tsvq_codec.prune(trained("plain"), 1)
    assert pruned.kind == "residuals" and pruned.version == 1
    assert 0.9 <= pruned.facts["bits_per_pixel"] <= 1


def test_one_class_is_one_tree(trained):
    model = trained("residuals", classes=1)
    assert len(model.arrays["sizes"]) == model.facts["classes"] == 1
    assert not model.arrays["classes"].any() and not model.arrays["refinements"].any()


def test_max_leaves_holds_for_each_class(trained):
    assert 2 * trained("residuals", max_leaves=20).arrays["sizes"].max() + 1 == 17


@pytest.mark.unchecked
def test_a_higher_power_lowers_the_largest_errors(trained):
    group_input = GroupInput.of(scan((3, 1, 96, 96), 9), None)
    kurtoses = []
    for power in (1, 5):
        model = trained("residuals", distortion_power=power)
        coded = encoder.encode(group_input, model, Goal(), "entropy", 1)
        errors = (coded.pixels - group_input.pixels).astype(float)
        kurtoses.append(np.mean(errors**4) / np.mean(errors**2) ** 2)
    assert kurtoses[1] < 0.95 * kurtoses[0]
