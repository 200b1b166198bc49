import numpy as np
import pytest

from tests.pictures import scan
from tsvq_codec.codecs.exact.decoder import decode
from tsvq_codec.codecs.exact.encode.encoder import encode
from tsvq_codec.codecs.exact.train import network
from tsvq_codec.codecs.exact.train.trainer import train
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.training_set import Training, TrainingGroup
from tsvq_codec.errors import InputError
from tsvq_codec.models.builtin import default_model


def groups(*stacks):
    return [TrainingGroup(stack.shape, None, stack.copy) for stack in stacks]


def test_a_trained_model_is_repeatable_and_rivals_the_built_in_one(monkeypatch):
    monkeypatch.setattr(network, "_STEPS", 400)
    examples = groups(*(scan((3, 1, 100, 100), noise) for noise in (1, 3, 9, 27)))
    model = train(examples, Training(None))
    assert train(examples, Training(None)).id == model.id
    group_input = GroupInput.of(scan((2, 1, 150, 150), noise=5, seed=1), None, "bounded")
    for bound in (0, 2):
        result = encode(group_input, model, bound, 1)
        assert np.array_equal(decode(result.data, group_input.canvas, model, 1), result.pixels)
        assert len(result.data) < 1.02 * len(
            encode(group_input, default_model("exact"), bound, 1).data
        )


def test_training_needs_a_series():
    with pytest.raises(InputError, match="series"):
        train(groups(scan((1, 1, 50, 50))), Training(None))


def test_the_distributions_derivatives_are_its_slopes():
    points, scales, shapes = np.random.default_rng(0).normal(1, 2, (3, 200))
    below, by_scale, by_shape = network.distribution(points, scales, shapes)
    for slopes, moved in ((by_scale, (scales + 1e-6, shapes)), (by_shape, (scales, shapes + 1e-6))):
        change = network.distribution(points, *moved)[0] - below
        assert np.allclose(change / 1e-6, slopes, atol=1e-5)
