"""Residuals models with a trellis, and `model.trees`."""

import numpy as np
import pytest

import tsvq_codec
from tests.codecs.tree.coding import encode
from tests.codecs.tree.test_classes import agrees_with_both_decoders
from tests.golden.digests import FOLDER
from tests.pictures import scan
from tsvq_codec import trees
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.training_set import Training
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode.search import Search, node_bits
from tsvq_codec.codecs.tree.train.classes import Paths, with_new_trees
from tsvq_codec.errors import FormatError
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model


@pytest.mark.unchecked
def test_normal_vectors_come_nearer_to_their_bound_than_any_one_tree_can_bring_them(trained):
    """At high rates the best quantizer of two components stays 0.227 bits a component above it."""
    book = Codebook.of(trained("residuals", None))
    assert book.block == (1, 2), "which suits the fixture's rate"
    sample, new = np.random.default_rng(0).normal(0, 1.5, (2, 60_000, 2)).astype(np.float32)
    zeros = np.zeros(len(new), np.int32)
    book = with_new_trees(book, Paths(sample, zeros, zeros), Training(3, classes=2), 20)
    owners = zeros + book.classes.table[0, 0, 0]
    leaves = Search.of_classes(book, False).leaf_search(2, 100).search(new, owners)
    error = np.square(new - book.forest.codewords[leaves]).mean()
    bits = node_bits(book, False)[leaves].mean() / 2
    assert 0 < bits - np.log2(1.5**2 / error) / 2 < 0.17


@pytest.mark.parametrize("paths", ["entropy", "raw"])
def test_long_diagonals_with_gaps_agree_with_the_reference(paths, trained):
    pixels, (rows, columns) = scan((1, 1, 150, 300), noise=9), np.indices((150, 300))
    pixels[..., (abs(columns + 2 * rows - 298) > 12) | (rows % 40 < 3)] = -2000
    group_input, model = GroupInput.of(pixels, (-2000, -2000)), trained("residuals", (2, 2))
    coded = encode(group_input, model, paths, max_bytes=1600)
    agrees_with_both_decoders(coded, group_input, model)


def test_a_pruned_model_keeps_its_trellis(trained):
    model = tsvq_codec.prune(trained("residuals", (2, 2)), 0.2)
    assert model.version == 3 and len(model.data) < len(trained("residuals", (2, 2)).data)
    group_input = GroupInput.of(scan((2, 1, 20, 30), noise=12), None)
    agrees_with_both_decoders(encode(group_input, model, max_bytes=500), group_input, model)


@pytest.mark.parametrize("name", ["trellis", "classes"])
def test_a_tree_without_its_partner_is_refused(name, trained):
    good = trained("residuals", (2, 2))
    arrays = {**good.arrays, name: good.arrays[name] + 1}
    with pytest.raises(FormatError):
        encode(GroupInput.of(scan((1, 1, 8, 8)), None), Model.build(good.kind, arrays, {}, 3))


def test_a_pixels_model_shows_the_tree_that_codes_its_blocks(trained):
    model, image = trained("pixels"), scan((2, 1, 96, 96), seed=1)[0, 0]
    [tree] = model.trees
    codewords = tree.decode(tree.encode(trees.blocks(image, (2, 2))))
    decoded = tsvq_codec.decode(tsvq_codec.encode(image, model=model), model=model)
    # The others have escapes.
    assert np.mean(np.abs(trees.unblock(codewords, image.shape, (2, 2)) - decoded) <= 0.5) > 0.95


def test_the_trees_of_classes_find_their_own_codewords(trained, tmp_path):
    for model in (trained("residuals", (2, 2)), Model.load(FOLDER / "models/classes.model")):
        assert sum(len(tree.leaves) for tree in model.trees) == model.facts["leaves"]
        max(model.trees, key=lambda tree: tree.entropy).save(tmp_path / "tree")
        tree = trees.Tree.load(tmp_path / "tree")
        assert tree.path(tree.encode(np.zeros((1, 4)))[0]) == "0"
        found = tree.encode(tree.decode(tree.leaves)) == tree.leaves
        assert np.average(found, weights=tree.counts[tree.leaves]) > 0.8
        assert trees.prune(tree, rate=3).rate <= 3


def test_other_models_have_no_trees():
    assert default_model("transform").trees == ()
