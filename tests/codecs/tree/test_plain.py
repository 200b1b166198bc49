"""Plain codebooks: one tree, no step and no filter."""

import numpy as np
import pytest

import tsvq_codec
from tests.codecs.tree.coding import BLOCKS, encode, error_of, reference_pixels
from tests.pictures import mutations, outside_circle, random_group, scan
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.codecs.tree import decoder, inspection
from tsvq_codec.codecs.tree.codebook import Codebook
from tsvq_codec.codecs.tree.encode import encoder
from tsvq_codec.codecs.tree.stream import PlainStream
from tsvq_codec.errors import FormatError, InputError, LimitError
from tsvq_codec.models.model import Model


@pytest.mark.parametrize("seed", range(112))
def test_encoder_decoder_and_reference_agree(seed, trained):
    rng = np.random.default_rng(seed)
    model = trained(("plain", "pixels")[seed % 2], BLOCKS[seed % 7])
    group_input = GroupInput.of(*random_group(rng, longest=30))
    paths = rng.choice(["entropy", "raw"])
    coded = encode(group_input, model, paths)
    if seed % 4 < 2:
        coded = encode(group_input, model, paths, max_bytes=len(coded.data) * 2 // 3) or coded
    decoded = decoder.decode(coded.data, group_input.canvas, model, 1)
    assert decoded.dtype == group_input.pixels.dtype
    assert np.array_equal(decoded, coded.pixels)
    assert np.array_equal(decoded, reference_pixels(coded.data, group_input, model))


@pytest.mark.parametrize("block", BLOCKS[:5])
def test_a_plane_of_many_bands_agrees_with_the_reference(block, trained):
    pixels = scan((1, 1, 70 * block[0], 66 + 60 * (block == (2, 2))), noise=9)
    pixels[..., outside_circle(*pixels.shape[2:])] = -2000
    group_input, model = GroupInput.of(pixels, None), trained("plain", block=block)
    coded = encode(group_input, model)
    assert np.array_equal(decoder.decode(coded.data, group_input.canvas, model, 1), coded.pixels)
    assert np.array_equal(reference_pixels(coded.data, group_input, model), coded.pixels)


def test_rare_leaves_go_through_the_second_table(trained):
    model = trained("plain", rate=3.5)
    book, group_input = Codebook.of(model), GroupInput.of(scan((1, 1, 64, 64), noise=6), None)
    coded = encode(group_input, model)
    leaves = PlainStream.read(coded.data, book, 32 * 32).leaves
    rare = book.tree.counts[leaves] * 4096 < book.tree.counts[0]
    assert rare.any() and not rare.all()
    assert np.array_equal(reference_pixels(coded.data, group_input, model), coded.pixels)


def test_threads_do_not_change_the_bytes(trained):
    group_input = GroupInput.of(scan((5, 3, 40, 50)), None)
    one, three = (encode(group_input, trained("plain"), threads=n, max_bytes=4000) for n in (1, 3))
    assert one.data == three.data
    assert np.array_equal(
        decoder.decode(one.data, group_input.canvas, trained("plain"), 3), one.pixels
    )


def test_raw_paths_cost_their_depth_and_entropy_coding_less(trained):
    group_input, model = GroupInput.of(scan((2, 1, 96, 96), seed=1), None), trained("pixels")
    raw, entropy = (encode(group_input, model, paths) for paths in ("raw", "entropy"))
    assert np.array_equal(raw.pixels, entropy.pixels)
    assert 8 * len(raw.data) / group_input.pixels.size == pytest.approx(2.0, rel=0.06)
    assert len(entropy.data) < len(raw.data)


@pytest.mark.parametrize("paths", ["entropy", "raw"])
@pytest.mark.parametrize("side", [90, 400])
def test_a_byte_limit_is_met_closely(paths, side, trained):
    group_input, model = GroupInput.of(scan((1, 1, side, side), seed=5), None), trained("plain")
    whole, errors = len(encode(group_input, model, paths).data), []
    for share in (0.4, 0.6, 0.75, 0.9):
        coded = encode(group_input, model, paths, max_bytes=int(share * whole))
        assert 0.97 <= len(coded.data) / int(share * whole) <= 1
        errors.append(error_of(coded))
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("side", [90, 400])
def test_an_error_limit_is_met_closely_in_every_slice(side, trained):
    pixels = np.concatenate([scan((1, 1, side, side), noise) for noise in (2, 4)])
    group_input, model = GroupInput.of(pixels, None), trained("plain")
    least = error_of(encode(group_input, model))
    for factor in (1.3, 2, 4):
        coded = encode(group_input, model, max_mean_squared_error=factor * least)
        assert -0.2 <= 10 * np.log10(error_of(coded) / (factor * least)) <= 0


def test_a_goal_beyond_the_model_is_declined(trained):
    group_input = GroupInput.of(scan((1, 1, 64, 64)), None)
    assert encode(group_input, trained("plain"), max_mean_squared_error=0.01) is None
    assert encode(group_input, trained("plain"), max_bytes=2) is None


@pytest.mark.parametrize("vectors", ["pixels", "plain"])
def test_values_far_outside_the_training_range_come_back_close(vectors, trained):
    model = trained(vectors)
    usual = error_of(encode(GroupInput.of(scan((1, 1, 64, 64)), None), model))
    noise = np.random.default_rng(0).integers(-32768, 32768, (1, 1, 64, 64), np.int16)
    assert error_of(encode(GroupInput.of(noise, None), model)) < 2 * usual


def test_an_image_of_far_less_range_is_not_swamped(trained):
    group_input = GroupInput.of(scan((1, 1, 64, 64)) // 20, None)
    model, span = trained("pixels", rate=0.5), group_input.canvas.high - group_input.canvas.low
    psnr = 10 * np.log10(span**2 / error_of(encode(group_input, model)))
    assert psnr > model.facts["psnr"] - 12


def test_the_size_curve_predicts_the_whole_tree(trained):
    group_input, model = GroupInput.of(scan((2, 1, 300, 300)), None), trained("plain")
    errors, sizes = zip(*encoder.size_curve(group_input, model, "entropy"), strict=True)
    coded = encode(group_input, model)
    assert sizes[-1] == pytest.approx(len(coded.data), rel=0.05)
    assert errors[-1] == pytest.approx(error_of(coded), rel=0.15)
    assert errors[0] > 10 * errors[-1] and sizes[0] < sizes[-1] / 2


def test_a_preview_sharpens_as_bytes_arrive(trained):
    group_input, model = GroupInput.of(scan((1, 1, 96, 96), seed=1), None), trained("pixels")
    coded = encode(group_input, model, "raw")
    previews = [
        decoder.preview(coded.data[: len(coded.data) * eighths // 8], group_input.canvas, model)
        for eighths in (1, 2, 4, 6, 8)
    ]
    errors = [group_input.errors(preview).worst_mean_squared for preview in previews]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] > 50 * errors[-1] and errors[-1] < 1.5 * error_of(coded)


@pytest.mark.parametrize(
    ("vectors", "paths"), [("pixels", "entropy"), ("plain", "raw"), ("residuals", "raw")]
)
def test_other_streams_have_no_preview(vectors, paths, trained):
    group_input = GroupInput.of(scan((1, 1, 20, 20)), None)
    with pytest.raises(InputError, match="pixel vectors with raw paths"):
        decoder.preview(
            encode(group_input, trained(vectors), paths).data, group_input.canvas, trained(vectors)
        )


@pytest.mark.parametrize("paths", ["entropy", "raw"])
def test_the_map_of_bits_adds_up_and_finds_the_busy_half(paths, trained):
    pixels = np.concatenate([scan((1, 1, 64, 64), noise) for noise in (1, 40)], axis=3)
    group_input = GroupInput.of(pixels, None)
    data = encode(group_input, trained("plain"), paths).data
    bits = inspection.bits_per_pixel_map(data, group_input.canvas, trained("plain"))
    assert bits.shape == (1, 64, 128) and bits.sum() == pytest.approx(8 * len(data))
    assert bits[..., 64:].mean() > 2 * bits[..., :64].mean()


@pytest.mark.parametrize("seed", range(12))
def test_mutated_streams_are_refused_or_decode_in_range(seed, trained):
    rng = np.random.default_rng(seed)
    model = trained(("plain", "pixels")[seed % 2], BLOCKS[seed % 7])
    group_input, refusals = GroupInput.of(scan((2, 1, 21, 34), noise=12), (1000, 1001)), 0
    for data in mutations(encode(group_input, model, ("raw", "entropy")[seed // 6]).data, rng, 150):
        for read in (lambda *a: decoder.decode(*a, 1), decoder.preview):
            try:
                pixels = read(data, group_input.canvas, model)
                assert (
                    group_input.canvas.low
                    <= pixels.min()
                    <= pixels.max()
                    <= group_input.canvas.high
                )
            except FormatError:
                refusals += 1
            except InputError:
                pass
    assert refusals > 30


@pytest.mark.parametrize("seed", range(4))
def test_mutated_models_are_refused_or_work(seed, trained):
    rng = np.random.default_rng(seed)
    good = trained(("plain", "pixels")[seed % 2], BLOCKS[seed // 2], rate=1.2)
    group_input, outcomes = GroupInput.of(scan((1, 1, 21, 34), noise=12), None), set()
    for name, array in good.arrays.items():
        for data in mutations(array.tobytes(), rng, 20):
            whole = np.frombuffer(data[: len(data) - len(data) % array.itemsize], array.dtype)
            changed = whole.reshape(array.shape) if whole.size == array.size else whole
            try:
                model = Model.build(good.kind, {**good.arrays, name: changed}, good.facts)
                coded = encode(group_input, model, rng.choice(["raw", "entropy"]))
            except (FormatError, LimitError):
                outcomes.add("refused")
                continue
            assert np.array_equal(
                decoder.decode(coded.data, group_input.canvas, model, 1), coded.pixels
            )
            outcomes.add("worked")
    assert outcomes == {"refused", "worked"}


def test_a_rate_beyond_the_whole_tree_is_remarked_on(trained, tmp_path):
    np.save(tmp_path / "a.npy", scan((1, 1, 96, 96), seed=1)[0, 0])
    for rate, count in ((3, 1), (0.4, 0)):
        output, model = tmp_path / f"{rate}.tsvq", trained("pixels", rate=1.0)
        notices = tsvq_codec.encode_file(tmp_path / "a.npy", output, model=model, rate=rate).notices
        assert sum("the model reaches only" in notice for notice in notices) == count
