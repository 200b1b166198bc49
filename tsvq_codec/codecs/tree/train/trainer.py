"""Trains a pixels or residuals model, and prunes one to a lower rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.tree.codebook import ClassCodebook, Codebook, PlainCodebook
from tsvq_codec.codecs.tree.encode.search import half_trees, whole_trees
from tsvq_codec.codecs.tree.forest import MOST_REFINEMENTS
from tsvq_codec.codecs.tree.train import growing, plain, with_classes
from tsvq_codec.models.model import Model
from tsvq_codec.trees.mirrored import ZERO_LEAF

_DEFAULT_BLOCK = 2, 2
# From this rate on, in bits a pixel, many 2x2 residuals would need more leaves than a tree can
# have. Two paths for shorter vectors then do better than refining paths.
_FINE_RATE, _FINE_BLOCK = 1.5, (1, 2)

_LEAF_PRICE = 2e-5  # in bits a vector of its class, where the rate is halved


def train(groups: Sequence[TrainingGroup], training: Training) -> Model:
    if training.vectors == "pixels":
        return plain.train(groups, training, training.block or _DEFAULT_BLOCK)
    assert training.rate is not None, "only a pixels model can do without a rate"
    usual = _FINE_BLOCK if training.rate >= _FINE_RATE else _DEFAULT_BLOCK
    return with_classes.train(groups, training, training.rate, training.block or usual)


def prune_model(model: Model, rate: float) -> Model:
    """A model for `rate` bits a pixel; the same one, if its own rate is no higher."""
    book = Codebook.of(model)
    if isinstance(book, ClassCodebook):
        return _prune_classes(model, book, rate)
    assert isinstance(book, PlainCodebook)
    return plain.prune(model, book, rate)


def _prune_classes(model: Model, book: ClassCodebook, rate: float) -> Model:
    """At a lower rate, fewer blocks reach the busy classes, whose trees are most of a model.

    So those trees are pruned at a steeper slope, and the refining tree makes up the rest.
    """
    if model.rate <= rate:
        return model
    classes, statistics = book.classes, book.statistics.copy()
    refinements, trees = classes.refinements.copy(), []
    wholes = whole_trees(book)
    price = _LEAF_PRICE * float(np.log2(model.rate / rate))
    for number, (half, whole) in enumerate(zip(half_trees(book), wholes, strict=True)):
        can_refine = len(classes.gains) and number < book.forest.refining_tree
        first = wholes[number - number % classes.trees_a_class]  # a class's trees go together
        more = growing.refinements_for(first.entropy, rate) if can_refine else 0
        more = min(more, MOST_REFINEMENTS - refinements[number])
        refinements[number] += more
        # The half tree's counts cover one sign, so the zero codeword's count is halved.
        zeros = float(whole.counts[ZERO_LEAF]) / 2
        statistics[number, 0] = slope = growing.squared_slope(int(refinements[number]), book.k)
        grown = growing.GrownTree(half, zeros, slope)
        pruned = grown.pruned(price * whole.counts[0])
        statistics[number, 2] += max(pruned.half.distortion - grown.half.distortion, 0)
        trees.append(pruned.mirrored())
    gains = growing.refining_gains(book.k, refinements)
    classes = replace(classes, trees=tuple(trees), refinements=refinements, gains=gains)
    facts = model.facts | {"rate": rate, "pruned": True, "nearest_distortion": None, "psnr": None}
    return with_classes.to_model(book.with_classes(classes, statistics), facts)
