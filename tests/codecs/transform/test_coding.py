import math
from dataclasses import replace

import numpy as np
import pytest

from tests.pictures import mutations, outside_circle, random_group, scan
from tests.reference import background, transform
from tests.reference.group import decode_group as reference_decode
from tsvq_codec.codecs.group_decoder import decode_group, preview_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.method import Method
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.codecs.transform import decoder
from tsvq_codec.codecs.transform.encode import encoder, transform_choice
from tsvq_codec.codecs.transform.layout import STEP_CODES, code_of, step_of
from tsvq_codec.errors import TsvqError
from tsvq_codec.models.builtin import default_model
from tsvq_codec.models.model import Model

MODEL = default_model("transform")


def with_size(size):
    others = tuple(f"{other} " for other in (8, 16, 32) if other != size)
    arrays = {name: array for name, array in MODEL.arrays.items() if not name.startswith(others)}
    return Model.build("transform", arrays, MODEL.facts)


def at_rate(pixels, rate, padding=None, model=None, threads=1):
    goal = Goal(int(rate * pixels.size / 8))
    return encode_group(pixels, padding, Settings(rate=rate, model=model), goal, threads)


def layout_of(pixels, rate):
    group_input = GroupInput.of(pixels, None)
    coded = encoder.encode(group_input, MODEL, Goal(int(rate * pixels.size / 8)), "entropy", 1)
    return decoder.read_streams(coded.data, group_input.canvas, MODEL)[0]


def error(a, b):
    return np.mean(np.square(a.astype(float) - b))


def test_a_step_and_its_code_agree():
    assert (step_of(0), step_of(1024), step_of(1024 + 128)) == (1 / 16, 1, 1.5)
    assert all(code_of(step_of(code)) == code for code in range(STEP_CODES))


@pytest.mark.parametrize("seed", range(60))
def test_any_group_decodes_to_what_the_encoder_measured(seed):
    rng = np.random.default_rng(seed)
    pixels, padding = random_group(rng, 70)
    group_input, model = GroupInput.of(pixels, padding), with_size((8, 16, 32)[seed % 3])
    span = group_input.canvas.high - group_input.canvas.low
    limit = max(span * 2 ** -rng.uniform(2, 14), 0.4) ** 2
    coded = encoder.encode(group_input, model, Goal(max_mean_squared_error=limit), "entropy", 1)
    assert coded.errors.worst_mean_squared <= limit
    assert np.array_equal(decoder.decode(coded.data, group_input.canvas, model, 1), coded.pixels)
    if padding:
        padded = [(padding[0] <= each) & (each <= padding[1]) for each in (pixels, coded.pixels)]
        assert np.array_equal(*padded)


@pytest.mark.parametrize(
    ("shape", "size", "rate", "stripes"),
    [
        ((1, 1, 70, 50), 8, 1.0, 1),
        ((1, 1, 70, 50), 16, 4.0, 3),
        ((5, 1, 40, 44), 8, 0.7, 2),
        ((2, 3, 33, 17), 16, 2.0, 1),
        ((1, 1, 40, 90), 32, 1.5, 1),
        ((2, 1, 3, 300), 8, 3.0, 4),
    ],
)
def test_the_reference_decoder_agrees(shape, size, rate, stripes, monkeypatch):
    monkeypatch.setattr(transform_choice, "stripe_count", lambda grid: stripes)
    model = with_size(size)
    group = at_rate(scan(shape, noise=20), rate, model=model)
    assert group.header.method == Method.TRANSFORM
    assert np.array_equal(reference_decode(group.data, {model.id: model.data}), group.pixels)


def test_the_reference_decoder_agrees_on_the_widest_escapes():
    pixels = np.random.default_rng(0).choice([0, 65535], (4, 1, 2, 2)).astype(np.uint16)
    group_input = GroupInput.of(pixels.repeat(16, axis=2).repeat(12, axis=3), None, "lossless")
    canvas = background.Canvas(
        group_input.canvas.shape, pixels.dtype, 0, 65535, None, [(0, 65535)] * 4
    )
    group_input = replace(
        group_input, canvas=replace(group_input.canvas, hidden=None, low=0, high=65535)
    )
    coded = encoder.encode(group_input, MODEL, Goal(max_mean_squared_error=0.01), "entropy", 1)
    assert error(coded.pixels, group_input.pixels) <= 0.01
    assert np.array_equal(transform.decode(coded.data, canvas, MODEL.arrays), coded.pixels)


@pytest.mark.parametrize(
    "shape", [(1, 1, 128, 128), (1, 1, 300, 420), (7, 1, 96, 80), (1, 3, 99, 77)]
)
@pytest.mark.parametrize("rate", [0.5, 1, 2.5])
def test_a_budget_is_used_to_within_three_percent(shape, rate):
    pixels = scan(shape, noise=12, seed=1)
    assert 0.97 <= 8 * len(at_rate(pixels, rate).data) / pixels.size / rate <= 1


@pytest.mark.parametrize("psnr", [30, 40, 50])
def test_every_slice_meets_a_psnr_and_the_worst_is_close(psnr):
    pixels = np.concatenate([scan((3, 1, 90, 90), noise, noise) for noise in (5, 15, 40)])
    group = encode_group(pixels, None, Settings(psnr=psnr), Goal())
    worst = max(map(error, pixels, group.pixels))
    assert psnr <= 10 * math.log10(int(np.ptp(pixels)) ** 2 / worst) <= psnr + 0.2


@pytest.mark.parametrize("rate", [1, 4, 10])
def test_full_range_noise_is_coded_near_its_bound(rate):
    pixels = np.random.default_rng(2).integers(0, 65536, (1, 1, 256, 256)).astype(np.uint16)
    bound = 0.5 * math.log2(pixels.var() / error(pixels, at_rate(pixels, rate).pixels))
    assert rate - bound < 0.5


def test_like_slices_are_transformed_together_and_unlike_ones_apart():
    first = scan((1, 1, 128, 128), noise=30)
    alike = first + np.random.default_rng(3).integers(-3, 4, (8, 1, 128, 128), np.int16)
    unlike = np.concatenate([scan(first.shape, 1 + 60 * (n % 2), n) // (1 + n) for n in range(8)])
    assert len(layout_of(alike, 1).runs) == 1
    assert len(layout_of(unlike, 1).runs) == 8


def test_grey_in_three_channels_costs_little_more_than_in_one():
    grey = (scan((1, 1, 128, 128), noise=20) // 8).astype(np.uint8)
    colour = grey.repeat(3, axis=1)
    sizes = [len(encode_group(p, None, Settings(psnr=40), Goal()).data) for p in (grey, colour)]
    assert sizes[1] < 1.15 * sizes[0]


def test_a_background_costs_nothing_at_its_edge():
    plain = scan((1, 1, 256, 256))
    padded = np.where(outside_circle(256, 256), -2000, plain).astype(np.int16)
    inside = padded != -2000
    coded = [at_rate(pixels, 1).pixels for pixels in (plain, padded)]
    assert (coded[1][~inside] == -2000).all()
    assert error(coded[1][inside], plain[inside]) < error(coded[0][inside], plain[inside])


def test_threads_change_nothing():
    pixels = scan((3, 1, 600, 500))
    one, four = (at_rate(pixels, 0.8, threads=threads) for threads in (1, 4))
    assert one.data == four.data
    assert np.array_equal(decode_group(one.data, {}.get, 4), one.pixels)


@pytest.mark.parametrize("shape", [(1, 1, 256, 256), (1, 1, 800, 800)])
def test_a_preview_sharpens_as_bytes_arrive(shape):
    pixels = scan(shape, noise=10)
    group = at_rate(pixels, 1.5)
    cuts = [len(group.data) * share // 100 for share in (8, 30, 70, 100)]
    errors = [error(preview_group(group.data[:cut], {}.get), pixels) for cut in cuts]
    assert pixels.var() > errors[0] > errors[1] > errors[2] > errors[3]
    assert errors[3] == error(group.pixels, pixels)


def test_damaged_data_is_refused_or_decodes_within_the_range():
    group_input = GroupInput.of(scan((3, 1, 40, 50), noise=30), None)
    data = encoder.encode(group_input, MODEL, Goal(2000), "entropy", 1).data
    refused = 0
    for damaged in mutations(data, np.random.default_rng(4), 300):
        try:
            pixels = decoder.preview(damaged, group_input.canvas, MODEL)
            assert group_input.canvas.low <= pixels.min() <= pixels.max() <= group_input.canvas.high
            decoder.decode(damaged, group_input.canvas, MODEL, 1)
        except TsvqError:
            refused += 1
    assert refused > 250


def damaged_copies(good, rng):
    """With a few extreme numbers, and with two neighbours swapped, which keeps a table's sum."""
    for extreme in (0, 1, 25, 255, 65535, -3e38, 3e38):
        array = good.copy()
        array.flat[rng.integers(array.size, size=3)] = np.array(extreme).astype(array.dtype)
        yield array
    array = good.copy()
    array.flat[:2] = good.flat[1], good.flat[0]
    yield array


# Other arrays fix every number in these, so that any change is refused.
FULLY_CHECKED = ("vector sizes", "scalar sizes", "scalar ranks")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", with_size(8).arrays)
def test_a_damaged_model_is_refused_or_decodes_its_own_output(name):
    rng, good = np.random.default_rng(5), with_size(8)
    group_input = GroupInput.of(scan((2, 1, 24, 40), noise=30), None)
    decoded = 0
    for array in damaged_copies(good.arrays[name], rng):
        model = Model.build("transform", {**good.arrays, name: array}, good.facts)
        try:
            coded = encoder.encode(group_input, model, Goal(600), "entropy", 1)
        except TsvqError:
            continue
        if coded:
            pixels = decoder.decode(coded.data, group_input.canvas, model, 1)
            assert np.array_equal(pixels, coded.pixels)
            decoded += 1
    assert decoded or name in FULLY_CHECKED
