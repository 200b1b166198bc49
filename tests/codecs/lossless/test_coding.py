from dataclasses import replace

import imagecodecs
import numpy as np
import pytest

import tsvq_codec
from tests.pictures import DTYPES, mutations, outside_circle, random_group, scan
from tests.reference import lossless as reference
from tests.reference.background import read_canvas
from tests.reference.rans import Fields
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.lossless.decoder import decode
from tsvq_codec.codecs.lossless.encode import encoder, scheme_choice
from tsvq_codec.codecs.lossless.encode.encoder import encode, estimate_bytes
from tsvq_codec.errors import FormatError
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Writer

FAST = encoder.model_for("fast")


@pytest.fixture(params=["fast", "default", "best"])
def model(request):
    return encoder.model_for(request.param)


def coded(model, pixels, bound=0, padding=None, threads=1):
    group_input = GroupInput.of(pixels, padding, "bounded" if bound else "lossless")
    return group_input, encode(group_input, model, bound, threads)


def round_trip(model, pixels, bound=0, padding=None):
    """Check the bound and the padding, and give the bits a pixel."""
    group_input, result = coded(model, pixels, bound, padding)
    decoded = decode(result.data, group_input.canvas, model, 1)
    assert decoded.dtype == pixels.dtype
    assert np.array_equal(decoded, result.pixels)
    largest = abs(decoded.astype(int) - pixels).max()
    assert largest <= bound
    assert (result.errors.largest.max() if result.errors else 0) == largest
    assert pixels.min() <= decoded.min() <= decoded.max() <= pixels.max()
    if padding:
        padded = (pixels >= padding[0]) & (pixels <= padding[1])
        assert np.array_equal((decoded >= padding[0]) & (decoded <= padding[1]), padded)
        assert np.array_equal(decoded[padded], pixels[padded])
    return 8 * len(result.data) / pixels.size


def by_reference(data, group_input, model):
    writer = Writer()
    group_input.canvas.write(writer)
    canvas = read_canvas(Fields(writer.data), group_input.pixels.shape, group_input.pixels.dtype)
    return reference.decode(data, canvas, model.arrays)


def random_case(seed, longest=40):
    rng = np.random.default_rng(seed)
    pixels, padding = random_group(rng, longest)
    return pixels, int(rng.choice([0, 0, 0, 1, 2, 7, 300, 65535])), padding


@pytest.mark.parametrize("seed", range(0, 400, 50))
def test_any_group_comes_back_within_its_bound(model, seed):
    for offset in range(50):
        round_trip(model, *random_case(seed + offset, 70))


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.unchecked
def test_the_reference_decoder_agrees(model, seed):
    group_input, result = coded(model, *random_case(seed, 18))
    assert np.array_equal(by_reference(result.data, group_input, model), result.pixels)


@pytest.mark.parametrize(("shape", "bound"), [((3, 1, 70, 90), 0), ((2, 3, 30, 40), 2)])
def test_the_reference_decoder_agrees_on_tiles_with_holes(model, shape, bound, monkeypatch):
    monkeypatch.setattr(scheme_choice, "_cut", lambda *_: (2, 2))
    pixels = np.maximum(scan(shape, noise=20), 800)
    pixels[..., 5, 5::7] = 9000  # escapes
    pixels[..., outside_circle(*shape[2:])] = pixels[..., 12:15, 8:30] = -2000
    pixels[..., : shape[2] // 2, shape[3] // 2 :] = -2000  # a whole tile
    group_input = GroupInput.of(pixels, (-2000, -2000), "bounded")
    result = encode(group_input, model, bound, 1)
    assert np.array_equal(by_reference(result.data, group_input, model), result.pixels)
    assert np.array_equal(decode(result.data, group_input.canvas, model, 1), result.pixels)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (1, 1, 1, 9000), (2, 1, 1100, 1), (1, 1, 512, 1030), (16, 4, 9, 9)]
)
@pytest.mark.parametrize("bound", [pytest.param(0, marks=pytest.mark.unchecked), 3])
def test_extreme_shapes(model, shape, bound):
    round_trip(model, scan(shape), bound)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bound", [0, 1, 100])
def test_noise_and_the_ends_of_the_range(model, dtype, bound):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    noise = rng.integers(limits.min, limits.max, (2, 1, 90, 90), dtype, endpoint=True)
    round_trip(model, noise, bound)
    ends = np.where(noise % 2, limits.min + noise % 5, limits.max - noise % 5)
    round_trip(model, ends.astype(dtype), bound)
    assert len(tsvq_codec.encode(noise[:, 0], max_error=bound)) < noise.nbytes + 100


@pytest.mark.parametrize("padding", [(1000, 1000), (990, 1003)])
@pytest.mark.parametrize("bound", [1, 2, 40])
def test_padding_inside_the_range(model, padding, bound):
    round_trip(model, scan((2, 1, 80, 80)), bound, padding)


@pytest.mark.parametrize("bound", [2, 9, 300])
def test_padding_just_below_the_highest_value(model, bound):
    pixels = np.random.default_rng(0).choice(np.uint8([0, 138, 139, 140]), (1, 1, 20, 20))
    round_trip(model, pixels, bound, (139, 139))
    round_trip(model, np.maximum(pixels, 138), bound, (139, 139))


def test_a_constant_needs_no_bytes(model):
    assert round_trip(model, np.full((3, 1, 50, 50), -7, np.int16)) == 0


@pytest.mark.parametrize(("noise", "bound"), [(1, 0), (4, 0), (60, 0), (2000, 0), (10, 2)])
@pytest.mark.unchecked
def test_gaussian_noise_costs_little_more_than_its_entropy(model, noise, bound):
    values = np.random.default_rng(0).normal(30_000, noise, (1, 1, 400, 400))
    pixels = np.rint(values).astype(np.uint16)
    shares = np.unique(pixels // (2 * bound + 1), return_counts=True)[1] / pixels.size
    entropy = -(shares * np.log2(shares)).sum()
    assert entropy < round_trip(model, pixels, bound) < entropy + (0.3 if model is FAST else 0.2)


@pytest.mark.unchecked
def test_a_scan_is_smaller_than_by_jpeg_ls(model):
    pixels = scan((1, 1, 256, 256)).astype(np.uint16)
    assert round_trip(model, pixels) * pixels.size / 8 < 0.9 * len(
        imagecodecs.jpegls_encode(pixels[0, 0])
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_a_repeated_slice_or_channel_is_almost_free(model, axis):
    one = scan((1, 1, 200, 200))
    assert round_trip(model, one.repeat(3, axis)) < 0.36 * round_trip(model, one)


def test_unused_levels_are_almost_free(model):
    pixels = scan((1, 1, 300, 300))
    assert round_trip(model, pixels * 13) < 1.02 * round_trip(model, pixels)


def test_values_that_pile_up_at_the_bottom_cost_their_entropy(model):
    values = np.random.default_rng(0).normal(0, 6, (1, 1, 400, 400))
    pixels = np.rint(np.maximum(values, 0)).astype(np.uint8)
    shares = np.unique(pixels, return_counts=True)[1] / pixels.size
    assert (
        round_trip(model, pixels)
        < (1.2 if model is FAST else 1.15) * -(shares * np.log2(shares)).sum()
    )


@pytest.mark.parametrize("shape", [(3, 1, 400, 400), (1, 1, 1100, 600)])
@pytest.mark.unchecked
def test_threads_do_not_change_the_bytes(model, shape):
    pixels = scan(shape)
    group_input, result = coded(model, pixels, 1)
    assert len(scheme_choice.plan(group_input, 1, 1, "default")[0].tiles(*shape[2:])) % 2 == 0
    assert coded(model, pixels, 1, threads=3)[1].data == result.data
    assert np.array_equal(decode(result.data, group_input.canvas, model, 3), result.pixels)


@pytest.mark.parametrize(
    "change", [np.copy, lambda one: one * 16, lambda one: one.repeat(3, 1), lambda one: one // 8]
)
@pytest.mark.unchecked
def test_the_estimate_is_near_the_size(model, change):
    group_input, result = coded(model, change(scan((1, 1, 300, 300), noise=8)))
    assert 0.7 < estimate_bytes(group_input) / len(result.data) < 1.3


def is_refused(data, group_input, model):
    """Whatever is not refused must still be pixels of the canvas."""
    try:
        pixels = decode(data, group_input.canvas, model, 1)
    except FormatError:
        return True
    assert pixels.shape == group_input.pixels.shape
    assert group_input.pixels.min() <= pixels.min() <= pixels.max() <= group_input.pixels.max()
    return False


def test_damaged_data_is_refused_or_stays_in_range(model):
    rng, refusals = np.random.default_rng(0), []
    for seed in range(80):
        group_input, result = coded(model, *random_case(seed))
        if result.data:
            refusals += [
                is_refused(each, group_input, model) for each in mutations(result.data, rng, 25)
            ]
    assert np.mean(refusals) > 0.8


def test_damaged_models_are_refused_or_stay_in_range(model):
    rng, refusals = np.random.default_rng(0), []
    group_input, result = coded(model, scan((3, 1, 24, 24), noise=30))
    for name, array in model.arrays.items():
        for data in mutations(array.tobytes(), rng, 60):
            numbers = np.frombuffer(data, array.dtype, len(data) // array.itemsize)
            if numbers.size:
                numbers = numbers.reshape(array.shape if numbers.size == array.size else -1)
                damaged = Model.build("exact", {**model.arrays, name: numbers}, {})
                refusals.append(is_refused(result.data, group_input, damaged))
    assert 0.4 < np.mean(refusals) < 1


@pytest.mark.parametrize("seed", range(6))
def test_any_network_and_weights_code_exactly(model, seed, monkeypatch):
    """Sums that wrap and predictions that run wild cost bytes, and nothing else."""
    rng = np.random.default_rng(seed)
    networks = rng.integers(-32768, 32768, model.arrays["networks"].shape, np.int16)
    model = Model.build("exact", {**model.arrays, "networks": networks}, {})
    monkeypatch.setattr(encoder.fitting, "fit", lambda *_: rng.integers(-32767, 32768, 7))
    pixels = rng.integers(0, 65536, (3, 1, 12, 20), np.uint16)
    group_input = GroupInput.of(pixels, None, "bounded")
    result = encode(group_input, model, seed % 3, 1)
    assert abs(result.pixels.astype(int) - pixels).max() <= seed % 3
    assert np.array_equal(decode(result.data, group_input.canvas, model, 1), result.pixels)
    assert np.array_equal(by_reference(result.data, group_input, model), result.pixels)


@pytest.mark.parametrize("shape", [(1, 1, 513, 4), (1, 1, 1, 8193), (1, 1, 512, 2049)])
def test_a_tile_past_the_limits_is_refused(model, shape):
    group_input, result = coded(model, scan((1, 1, 4, 4)))
    with pytest.raises(FormatError, match="tiles are too large"):
        decode(result.data, replace(group_input.canvas, shape=shape), model, 1)
