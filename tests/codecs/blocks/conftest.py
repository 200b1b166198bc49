from functools import cache

import pytest

import tsvq_codec
from tests.pictures import scan


@pytest.fixture(scope="session")
def trained():
    """Small models of the synthetic scan, each trained once."""

    @cache
    def model(vectors="residuals", block=(2, 2), rate=2.0, **options):
        images = [scan((2, 1, 96, 96), seed=seed)[:, 0] for seed in (1, 2)]
        return tsvq_codec.train(images, rate=rate, vectors=vectors, block=block, **options)

    return model
