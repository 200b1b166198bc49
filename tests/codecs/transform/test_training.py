import numpy as np
import pytest

import tsvq_codec
from tests.pictures import scan
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.settings import Goal
from tsvq_codec.codecs.transform import inspection
from tsvq_codec.codecs.transform.encode import encoder
from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.models.builtin import FOLDER, default_model

IMAGES = [scan((4, 1, 96, 96), noise, noise)[:, 0] for noise in (4, 12)]


def train(**options):
    return tsvq_codec.train(
        IMAGES, rate=1.5, vectors="transform", **{"block": (8, 8), "threads": 1} | options
    )


@pytest.fixture(scope="module")
def model():
    return train()


def rmse(pixels, **options):
    decoded = tsvq_codec.decode(tsvq_codec.encode(pixels, **options), model=options.get("model"))
    return np.sqrt(np.mean(np.square(decoded - pixels.astype(float))))


def test_a_model_beats_the_built_in_one_on_images_like_its_own(model):
    pixels = scan((4, 1, 96, 96), 8, 99)[:, 0]
    assert rmse(pixels, rate=1.5, model=model) < rmse(pixels, rate=1.5)


def test_a_model_serves_images_and_rates_unlike_its_own(model):
    noise = np.random.default_rng(0).integers(0, 65536, (128, 128)).astype(np.uint16)
    assert rmse(noise, rate=8, model=model) < rmse(noise, rate=6)


def test_with_no_target_a_model_codes_near_its_rate(model):
    assert 8 * len(tsvq_codec.encode(IMAGES[0], model=model)) / IMAGES[0].size == pytest.approx(
        1.5, 0.1
    )


def test_training_depends_on_the_seed_and_not_on_threads(model):
    assert train(threads=2).id == model.id != train(seed=1).id


@pytest.mark.parametrize("leaves", [1, 3])
def test_the_most_leaves_holds_for_each_codebook(leaves):
    small = train(max_leaves=leaves, block=(4, 4), prune=False)
    assert small.arrays["vector sizes"].max() <= leaves + 1  # with the escape
    # Past a scalar codebook's last leaf, which with one leaf is zero, codewords are a step apart.
    assert (small.arrays["scalar values"] % 1).any() == (leaves > 1)
    assert rmse(IMAGES[0], rate=2, model=small) < 4


def test_what_cannot_be_trained_is_refused():
    with pytest.raises(UsageError, match="4x4, 8x8"):
        train(block=(2, 2))
    with pytest.raises(InputError, match="constant"):
        tsvq_codec.train([np.full((40, 40), 7, np.uint8)], rate=1, vectors="transform")


def test_a_few_pixels_are_enough_to_train_on():
    tiny = tsvq_codec.train([np.array([[0, 9]], np.uint8)], rate=1, vectors="transform")
    assert rmse(IMAGES[0], rate=2, model=tiny) < 4


def test_the_map_of_bits_adds_up_to_the_bytes_and_follows_the_detail():
    pixels = scan((1, 1, 128, 128), noise=0)
    pixels[..., 64:] = scan(pixels.shape, noise=60)[..., 64:]
    group_input, built_in = GroupInput.of(pixels, None), default_model("transform")
    data = encoder.encode(group_input, built_in, Goal(4000), "entropy", 1).data
    bits = inspection.bits_per_pixel_map(data, group_input.canvas, built_in)
    assert bits.sum() == pytest.approx(8 * len(data), 0.04)
    assert bits[..., 64:].sum() > 3 * bits[..., :64].sum()


def test_built_in_models_are_small_and_named_by_their_hash():
    for path in FOLDER.glob("*.model"):
        loaded = tsvq_codec.Model.load(path)
        assert len(loaded.data) < 1_000_000
        assert path.stem.startswith(loaded.kind) and path.stem.endswith(f"-{loaded.id}")
