"""Trains a pixels or residuals model, and prunes one to a lower rate."""

from collections.abc import Sequence

from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.tree.codebook import ClassCodebook, Codebook, PlainCodebook
from tsvq_codec.codecs.tree.train import class_pruning, plain, with_classes
from tsvq_codec.models.model import Model

_DEFAULT_BLOCK = 2, 2
# From this rate on, in bits a pixel, many 2x2 residuals would need more leaves than a tree can
# have. Two paths for shorter vectors then do better than refining paths.
_FINE_RATE, _FINE_BLOCK = 1.5, (1, 2)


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
        return class_pruning.prune(model, book, rate)
    assert isinstance(book, PlainCodebook)
    return plain.prune(model, book, rate)
