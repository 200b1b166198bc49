"""Codebooks of classes: a tree for each, a step, and a filter."""

from functools import cache

import numpy as np
import pydicom
import pytest
from PIL import Image

import tsvq_codec
from tests.codecs.tree.coding import BLOCKS, encode, error_of, reference_pixels
from tests.command import SAMPLES
from tests.golden.digests import FOLDER
from tests.pictures import mutations, outside_circle, random_group, scan
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.settings import Goal, Settings
from tsvq_codec.codecs.tree import decoder, inspection
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode import encoder
from tsvq_codec.codecs.tree.encode.by_step import StepEncoder
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.evaluation.inspection import path_bits
from tsvq_codec.models.model import Model


@cache
def ct():
    return np.array([pydicom.dcmread(path).pixel_array for path in sorted(SAMPLES.glob("ct/*"))])


@pytest.fixture(scope="module")
def model():
    """Trained on the first six sample slices."""
    return Model.load(FOLDER / "models/classes.model")


def agrees_with_both_decoders(coded, group_input, model):
    decoded = decoder.decode(coded.data, group_input.canvas, model, 2)
    assert decoded.dtype == group_input.pixels.dtype
    assert np.array_equal(decoded, coded.pixels)
    assert np.array_equal(decoded, reference_pixels(coded.data, group_input, model))


@pytest.mark.parametrize("seed", range(56))
def test_encoder_decoder_and_reference_agree(seed, trained):
    rng = np.random.default_rng(seed)
    model = trained("residuals", BLOCKS[seed % 7])
    group_input = GroupInput.of(*random_group(rng, longest=22))
    budget = 60 + int(group_input.pixels.size * rng.choice([0.05, 0.2, 0.6]))
    paths = rng.choice(["entropy", "raw"])
    coded = encode(group_input, model, paths, max_bytes=budget) or encode(group_input, model, paths)
    agrees_with_both_decoders(coded, group_input, model)


@pytest.mark.parametrize("shape", [(1, 1, 76, 150), (1, 1, 1030, 3), (2, 1, 2, 2570)])
def test_long_diagonals_and_several_tiles_agree_with_the_reference(shape, model):
    pixels = scan(shape, noise=9)
    if shape[2] == 76:
        pixels[..., :60][..., outside_circle(76, 60)] = -2000
    group_input = GroupInput.of(pixels, (-2000, -2000))
    agrees_with_both_decoders(encode(group_input, model, max_bytes=4000), group_input, model)


@pytest.mark.parametrize("paths", ["entropy", "raw"])
def test_refining_paths_carry_a_high_rate(paths, model):
    assert model.arrays["refinements"].any()
    group_input = GroupInput.of(ct()[4:6, None, 80:120, 80:120].copy(), None)
    coded = encode(group_input, model, paths, max_bytes=1500)
    agrees_with_both_decoders(coded, group_input, model)
    assert inspection.path_bits(coded.data, group_input.canvas, model) > 0.85 * 8 * len(coded.data)


def test_a_tile_may_be_all_padding(model):
    pixels = scan((1, 1, 1100, 6), noise=9)
    pixels[..., :600, :] = -2000
    group_input = GroupInput.of(pixels, (-2000, -2000))
    for paths in ("entropy", "raw"):
        coded = encode(group_input, model, paths, max_bytes=900)
        agrees_with_both_decoders(coded, group_input, model)


def test_threads_do_not_change_the_bytes(model):
    group_input = GroupInput.of(scan((2, 1, 2100, 40)), None)
    one, three = (encode(group_input, model, threads=n, max_bytes=20_000) for n in (1, 3))
    assert one.data == three.data


def pictures():
    yield ct()[7]
    yield ct()[3:]
    yield scan((1, 1, 90, 90))[0, 0]
    yield (ct()[7, 40:200, 40:200] // 16 + 70).clip(0, 255).astype(np.uint8)
    yield (scan((1, 1, 300, 200), 30)[0, 0].astype(np.uint16) - 500) * 60 + 7


@pytest.mark.parametrize("rate", [0.3, 1, 2])
def test_a_rate_is_met_within_3_percent_on_any_range(rate, model):
    for pixels in pictures():
        data = tsvq_codec.encode(pixels, model=model, rate=rate)
        if not np.array_equal(tsvq_codec.decode(data, model=model), pixels):
            allowed = rate * pixels.size / 8
            assert min(0.97 * allowed, allowed - 24) <= len(data) <= allowed


@pytest.mark.parametrize("factor", [1e-5, 1e-4, 1e-3])
def test_an_error_limit_is_met_closely_in_every_slice(factor, model):
    pixels = np.concatenate([scan((1, 1, 120, 120), noise) for noise in (9, 30, 60)])
    group_input, limit = GroupInput.of(pixels, None), factor * 1000**2
    errors = encode(group_input, model, max_mean_squared_error=limit).errors
    assert -0.2 <= 10 * np.log10(errors.worst_mean_squared / limit) <= 0


@pytest.mark.unchecked
def test_the_rate_of_training_is_that_of_the_files_and_pruning_lowers_it():
    model = tsvq_codec.train([ct()[:3]], padding=-2000)
    lower = tsvq_codec.prune(model, 0.4)
    assert len(lower.data) < 0.8 * len(model.data) and tsvq_codec.prune(lower, 0.5) is lower
    for each, rate in ((model, 1), (lower, 0.4)):
        data = tsvq_codec.encode(ct()[4:], model=each, padding=-2000)
        assert 8 * len(data) / ct()[4:].size == pytest.approx(rate, rel=0.03)
    group_input = GroupInput.of(ct()[4:, None], (-2000, -2000))
    whole, pruned = (encode(group_input, each, max_bytes=12_000) for each in (model, lower))
    assert error_of(pruned) < 1.1 * error_of(whole)


def test_slices_are_predicted_from_each_other(model):
    limit = {"max_mean_squared_error": 100}
    pixels = ct()[5:6, None, 40:200, 40:200].repeat(4, axis=0) + scan((4, 1, 160, 160), 5) // 9
    together = encode(GroupInput.of(pixels, None), model, **limit)
    alone = encode(GroupInput.of(pixels[:1], None), model, **limit)
    assert len(together.data) < 0.9 * 4 * len(alone.data)


def test_grey_in_three_channels_costs_little_more_than_in_one(model):
    grey = (ct()[7:, None, 40:200, 40:200] // 8 + 130).clip(0, 255).astype(np.uint8)
    one, three = (
        encode(GroupInput.of(grey.repeat(channels, axis=1), None), model, max_mean_squared_error=2)
        for channels in (1, 3)
    )
    assert len(three.data) < 1.3 * len(one.data)


def test_the_size_curve_predicts_the_coding(model):
    group_input = GroupInput.of(ct()[2:, None], (-2000, -2000))
    errors, sizes = np.array(sorted(encoder.size_curve(group_input, model, "entropy"))).T
    coded = encode(group_input, model)
    error = coded.errors.squared.sum() / group_input.pixels.size
    expected = np.exp(np.interp(np.log(error), np.log(errors + 1e-9), np.log(sizes)))
    assert expected == pytest.approx(len(coded.data), rel=0.25)


def at_step(name, step_code, model):
    """The bytes and the squared error of a sample."""
    pixels = ct()[6:] if name == "ct" else np.array([Image.open(SAMPLES / f"png/{name}.png")])
    group_input = GroupInput.of(np.ascontiguousarray(pixels[:, None]), None)
    coded = StepEncoder(group_input, Codebook.of(model), False, 1).at_step(step_code)
    return len(coded.data), int(coded.errors.squared.sum())


@pytest.mark.parametrize(
    ("name", "step_code", "size", "error"),
    [
        ("ct", 448, 9330, 8230421),
        ("ct", 350, 24545, 1559224),
        ("mr-16bit", 470, 17713, 16784991),
        ("mr-8bit", 320, 8839, 399993),
        ("xray-16bit", 520, 25522, 57322032),
    ],
)
def test_the_sizes_of_the_samples_are_pinned(name, step_code, size, error, model):
    assert at_step(name, step_code, model) == pytest.approx((size, error), rel=0.01)


@pytest.mark.unchecked
def test_a_new_model_is_as_good_as_the_pinned_one(model):
    """Training rounds differently on other machines, which moves sizes by more than coding does."""
    new = tsvq_codec.train([ct()[:6]], padding=-2000, classes=12, max_leaves=500)
    (size, error), (pinned_size, pinned_error) = (at_step("ct", 448, each) for each in (new, model))
    assert size * error**0.5 < 1.03 * pinned_size * pinned_error**0.5


def test_nine_tenths_of_the_bits_are_paths(model):
    coded = encode_group(ct()[5:, None], (-2000, -2000), Settings(model=model), Goal())
    paths, total = path_bits(coded.data, lambda name: model)
    assert total == 8 * len(coded.data) and 0.9 * total < paths < total
    assert path_bits(coded.data, lambda name: None) is None


def test_a_flat_area_keeps_its_mean(model):
    pixels = scan((1, 1, 200, 200), noise=30)
    pixels[..., 40:] = 1000 + np.random.default_rng(0).normal(0, 4, (200, 160))
    pixels[..., 100:, 40:] += 12
    decoded = encode(GroupInput.of(pixels, None), model, max_mean_squared_error=100).pixels
    biases = (decoded - pixels.astype(float))[0, 0, :, 80:].reshape(5, 40, 3, 40).mean(axis=(1, 3))
    assert np.abs(biases).max() < 5


def test_padding_stays_exact_and_nothing_else_becomes_padding(model):
    pixels = ct()[6:]
    decoded = tsvq_codec.decode(tsvq_codec.encode(pixels, model=model, padding=-2000), model=model)
    assert np.array_equal(decoded == -2000, pixels == -2000)


@pytest.mark.parametrize("paths", ["entropy", "raw"])
def test_the_map_of_bits_adds_up_and_finds_the_busy_half(paths, model):
    pixels = np.concatenate([scan((1, 1, 64, 64), noise) for noise in (1, 40)], axis=3)
    group_input = GroupInput.of(pixels, None)
    data = encode(group_input, model, paths, max_bytes=1500).data
    bits = inspection.bits_per_pixel_map(data, group_input.canvas, model)
    assert bits.shape == (1, 64, 128) and bits.sum() == pytest.approx(8 * len(data), rel=0.03)
    assert bits[..., 64:].mean() > 2 * bits[..., :64].mean()


@pytest.mark.parametrize("seed", range(6))
def test_mutated_streams_are_refused_or_decode_in_range(seed, trained):
    rng, model = np.random.default_rng(seed), trained("residuals", BLOCKS[seed])
    group_input, outcomes = GroupInput.of(scan((2, 3, 21, 34), noise=12), (1000, 1001)), set()
    canvas = group_input.canvas
    for data in mutations(encode(group_input, model, ("raw", "entropy")[seed % 2]).data, rng, 150):
        try:
            pixels = decoder.decode(data, canvas, model, 1)
            assert canvas.low <= pixels.min() <= pixels.max() <= canvas.high
            outcomes.add("decoded")
        except FormatError:
            outcomes.add("refused")
    assert "refused" in outcomes


@pytest.mark.parametrize("version", [2, 3])
def test_mutated_models_are_refused_or_work(version, model, trained):
    model = model if version == 2 else trained("residuals", (2, 2))
    rng, good = np.random.default_rng(0), tsvq_codec.prune(model, 0.2)
    group_input, outcomes = GroupInput.of(scan((3, 1, 13, 18), noise=12), None), set()
    for name, array in good.arrays.items():
        for data in mutations(array.tobytes(), rng, 4):
            whole = np.frombuffer(data[: len(data) - len(data) % array.itemsize], array.dtype)
            changed = whole.reshape(array.shape) if whole.size == array.size else whole
            try:
                damaged = Model.build(
                    good.kind, {**good.arrays, name: changed}, good.facts, version
                )
                coded = encode(group_input, damaged, rng.choice(["raw", "entropy"]), max_bytes=300)
            except (FormatError, LimitError):
                outcomes.add("refused")
                continue
            if coded:
                decoded = decoder.decode(coded.data, group_input.canvas, damaged, 1)
                assert np.array_equal(decoded, coded.pixels)
                outcomes.add("worked")
    assert outcomes == {"refused", "worked"}
