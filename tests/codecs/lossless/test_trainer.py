from dataclasses import replace

import numpy as np
import pytest

from tests.pictures import scan
from tools.lossless_trainer import network
from tools.lossless_trainer.trainer import RECIPES, train
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.lossless.decoder import decode
from tsvq_codec.codecs.lossless.encode.encoder import encode, model_for
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.errors import InputError


def groups(*stacks):
    return [TrainingGroup(stack.shape, None, stack.copy) for stack in stacks]


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
@pytest.mark.unchecked
def test_a_trained_model_is_repeatable_and_rivals_the_built_in_one(effort, monkeypatch):
    monkeypatch.setitem(RECIPES, effort, replace(RECIPES[effort], steps=400, tables=40))
    examples = groups(*(scan((3, 1, 100, 100), noise) for noise in (1, 3, 9, 27)))
    model = train(examples, Training(None), effort)
    assert train(examples, Training(None), effort).id == model.id
    group_input = GroupInput.of(scan((2, 1, 150, 150), noise=5, seed=1), None, "bounded")
    for bound in (0, 2):
        result = encode(group_input, model, bound, 1)
        assert np.array_equal(decode(result.data, group_input.canvas, model, 1), result.pixels)
        assert len(result.data) < 1.05 * len(encode(group_input, model_for(effort), bound, 1).data)


def test_training_needs_images_that_vary():
    with pytest.raises(InputError, match="not constant"):
        train(groups(np.ones((3, 1, 50, 50), np.uint8)), Training(None))


def test_the_distributions_derivatives_are_its_slopes():
    points, scales, shapes = np.random.default_rng(0).normal(1, 2, (3, 200))
    below, *derivatives = network.distribution(points, scales, shapes)
    moves = (
        (points, scales + 1e-6, shapes),
        (points, scales, shapes + 1e-6),
        (points - 1e-6, scales, shapes),  # the mean moves up
    )
    for slopes, moved in zip(derivatives, moves, strict=True):
        change = network.distribution(*moved)[0] - below
        assert np.allclose(change / 1e-6, slopes, atol=1e-4)
