"""Trains a pixels or residuals model, and prunes one to a lower rate."""

from collections.abc import Sequence

from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.codecs.tree.codebook import ClassCodebook, Codebook, PlainCodebook
from tsvq_codec.codecs.tree.train import class_pruning, plain, with_classes
from tsvq_codec.models.model import Model

DEFAULT_BLOCK = 2, 2


def train(groups: Sequence[TrainingGroup], training: Training) -> Model:
    trainer = plain if training.vectors == "pixels" else with_classes
    model: Model = trainer.train(groups, training, training.block or DEFAULT_BLOCK)
    return model


def prune_model(model: Model, rate: float) -> Model:
    """A model for `rate` bits a pixel; the same one, if its own rate is no higher."""
    book = Codebook.of(model)
    if isinstance(book, ClassCodebook):
        return class_pruning.prune(model, book, rate)
    assert isinstance(book, PlainCodebook)
    return plain.prune(model, book, rate)
