"""Encodes a group with a pixels or residuals model."""

from tsvq_codec.codecs.group_input import Coded, GroupInput
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.codecs.tree.codebook import ClassCodebook, Codebook, PlainCodebook
from tsvq_codec.codecs.tree.encode.by_step import StepEncoder
from tsvq_codec.codecs.tree.encode.by_subtree import SubtreeEncoder
from tsvq_codec.models.model import Model


def encode(
    group_input: GroupInput, model: Model, goal: Goal, paths: str, threads: int
) -> Coded | None:
    encoder, most_bytes = _encoder(group_input, model, paths, threads), goal.max_bytes
    if goal.max_mean_squared_error is not None:
        coded = encoder.within_error(max(goal.max_mean_squared_error, 1e-9))
        return coded if coded and (most_bytes is None or len(coded.data) <= most_bytes) else None
    if most_bytes is not None:
        return encoder.within_bytes(most_bytes)
    if isinstance(encoder, StepEncoder):
        return encoder.at_rate(model.rate)
    return encoder.as_trained()


def size_curve(group_input: GroupInput, model: Model, paths: str) -> list[tuple[float, float]]:
    return _encoder(group_input, model, paths, 1).size_curve()


def _encoder(
    group: GroupInput, model: Model, paths: str, threads: int
) -> StepEncoder | SubtreeEncoder:
    """A codebook of classes meets a goal by its step. A plain one has none, and prunes its tree."""
    book = Codebook.of(model)
    if isinstance(book, ClassCodebook):
        return StepEncoder(group, book, paths == "raw", threads)
    assert isinstance(book, PlainCodebook)
    return SubtreeEncoder(group, book, paths == "raw", threads)
