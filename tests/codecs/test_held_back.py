import numpy as np
import pytest

import tsvq_codec
from tests.pictures import scan
from tsvq_codec.codecs import held_back
from tsvq_codec.codecs.training_set import TrainingGroup
from tsvq_codec.models.builtin import default_model


def group(slices, seed=0):
    pixels = scan((slices, 1, 96, 96), 8, seed)
    return TrainingGroup(pixels.shape, None, lambda: pixels)


@pytest.mark.parametrize("seed", range(8))
def test_no_patient_is_on_both_sides(seed):
    groups, patients = [group(2) for _ in range(24)], [*"abcdefgh" * 3]
    split = held_back.hold_back(groups, patients, seed)
    owner = {id(each): patient for each, patient in zip(groups, patients, strict=True)}
    held, kept = ({owner[id(each)] for each in side} for side in (split.held_back, split.training))
    assert split.by_patient and len(held) == 1 and len(kept) == 7
    assert len(split.held_back) + len(split.training) == 24


def test_one_patient_gives_up_a_group_and_one_group_its_last_slice():
    split = held_back.hold_back([group(2) for _ in range(5)], ["a"] * 5, 0)
    assert not split.by_patient and (len(split.training), len(split.held_back)) == (4, 1)
    whole = group(8)
    split = held_back.hold_back([whole], [""], 0)
    assert np.array_equal(split.training[0].load(), whole.load()[:7])
    assert np.array_equal(split.held_back[0].load(), whole.load()[7:])
    assert held_back.hold_back([group(1)], ["a"], 0).held_back == []


def test_the_built_in_model_ties_with_itself():
    split = held_back.Split([], [group(3)], False)
    found = held_back.measure(default_model("transform"), split, 1)
    assert found["images"] == 3
    assert found["built_in_bytes"] == pytest.approx(found["bytes"], rel=0.02)


def test_a_model_that_saves_bytes_is_repaid_in_proportion(monkeypatch):
    model = tsvq_codec.train([scan((1, 1, 32, 32))[0, 0]], vectors="pixels", max_leaves=4)
    split = held_back.Split([], [group(4)], False)
    assert held_back.measure(model, split, 1)["repaid_after"] is None
    monkeypatch.setattr(held_back, "_built_in_bytes", lambda *args: len(args[2].data) + 40)
    assert held_back.measure(model, split, 1)["repaid_after"] == -(-len(model.data) // 10)
