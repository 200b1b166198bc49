import numpy as np
import pytest

from tsvq_codec.codecs.rate_search import search_rate

SCALE = np.arange(4096) / 256


def search(shares, start, slope, enough=0.97):
    tried = []

    def trial(index):
        tried.append(index)
        return shares[index], f"result {index}"

    return search_rate(trial, SCALE, start, slope, enough), tried


@pytest.mark.parametrize("slope", [-2, -0.4, 0.3, 1.7])
def test_a_smooth_curve_is_met_in_few_trials_from_a_poor_guess(slope):
    shares = 2 ** (slope * (SCALE - 9.3) + 0.05 * np.sin(SCALE))
    found, tried = search(shares, 1500, np.sign(slope))
    assert 0.97 <= found.share == shares[found.index] <= 1
    assert found.result == f"result {found.index}"
    assert len(tried) <= 5


@pytest.mark.parametrize("edge", [1, 700, 4095])
def test_a_setting_within_the_limit_is_found_where_the_curve_is_a_cliff(edge):
    found, tried = search(np.where(np.arange(4096) < edge, 0.5, 1.001), 4095, 1)
    assert found.index < edge
    assert len(tried) == len(set(tried)) <= 25


def test_a_limit_out_of_reach_gives_none():
    found, tried = search(2 + SCALE, 2000, 1)
    assert found is None
    assert tried[-1] == 0
