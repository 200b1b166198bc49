import numpy as np
import pytest

from tests.pictures import mutations, outside_circle, random_group, scan
from tests.reference.background import read_canvas
from tests.reference.rans import Fields
from tsvq_codec.codecs.canvas import Canvas
from tsvq_codec.codecs.group_input import GroupInput
from tsvq_codec.errors import FormatError
from tsvq_codec.wire import Reader, Writer


def written(group_input):
    writer = Writer()
    group_input.canvas.write(writer)
    return bytes(writer.data)


def read(data, like):
    reader = Reader(data)
    canvas = Canvas.read(reader, like.shape, like.dtype)
    reader.end()
    return canvas


@pytest.mark.parametrize("seed", range(150))
def test_finish_keeps_background_range_and_padding(seed):
    rng = np.random.default_rng(seed)
    pixels, padding = random_group(rng)
    group_input = GroupInput.of(pixels, padding, ("lossy", "bounded")[seed % 2])
    data = written(group_input)
    rough = (pixels + rng.integers(-9, 10, pixels.shape)).astype(pixels.dtype)
    expected = read_canvas(Fields(data), pixels.shape, pixels.dtype).finish(rough)
    read(data, pixels).finish(rough)

    assert np.array_equal(rough, expected)
    for original, finished in zip(pixels, rough, strict=True):
        assert original.min() <= finished.min() <= finished.max() <= original.max()
    if padding:
        padded = (pixels >= padding[0]) & (pixels <= padding[1])
        assert np.array_equal((rough >= padding[0]) & (rough <= padding[1]), padded)
        assert np.array_equal(rough[padded], pixels[padded])

    shown = (
        np.ones(pixels.shape, bool) if group_input.background is None else ~group_input.background
    )
    distances = abs(rough.astype(int) - pixels) * shown
    errors = group_input.errors(rough)
    assert errors.squared.tolist() == (distances**2).sum((1, 2, 3)).tolist()
    assert errors.largest.tolist() == distances.max((1, 2, 3)).tolist()
    assert errors.samples.tolist() == shown.sum((1, 2, 3)).tolist()
    values = pixels[shown]
    assert group_input.value_range == ((values.min(), values.max()) if values.size else None)


@pytest.mark.parametrize(("slices", "most_bytes"), [(1, 100), (16, 140)])
def test_a_scan_circle_costs_little(slices, most_bytes):
    pixels = scan((slices, 1, 512, 512))
    pixels[..., outside_circle(512, 512)] = -2000
    group_input = GroupInput.of(pixels, None)
    assert np.array_equal(read(written(group_input), pixels).hidden, pixels == -2000)
    assert len(written(group_input)) <= most_bytes


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_scattered_padding_costs_little_more_than_its_entropy(share):
    pixels = (np.random.default_rng(0).random((1, 1, 512, 512)) > share).astype(np.uint8)
    entropy_bytes = -(share * np.log2(share) + (1 - share) * np.log2(1 - share)) * pixels.size / 8
    assert len(written(GroupInput.of(pixels, (0, 0)))) < 1.1 * entropy_bytes


def test_rows_longer_than_a_stretch():
    pixels = np.ones((1, 1, 3, 70_000), np.uint8)
    pixels[0, 0, 1, [5, 40_000, 69_999]] = 0
    data = written(GroupInput.of(pixels, (0, 0)))
    assert np.array_equal(read(data, pixels).hidden, pixels == 0)
    assert np.array_equal(read_canvas(Fields(data), pixels.shape, "u1").hidden, pixels == 0)


def test_a_flat_area_is_hidden_but_counts_toward_the_error():
    pixels = scan((1, 1, 128, 128))
    pixels[..., :50] = 1400
    group_input = GroupInput.of(pixels, None, "bounded")
    assert np.array_equal(group_input.canvas.hidden, pixels == 1400)
    assert group_input.background is None
    assert group_input.canvas.high < group_input.value_range[1] == 1400


def test_damaged_canvases_are_refused_or_stay_in_range():
    rng = np.random.default_rng(1)
    refused = 0
    for _ in range(60):
        pixels, padding = random_group(rng)
        for data in mutations(written(GroupInput.of(pixels, padding)), rng, 25):
            try:
                canvas = read(data, pixels)
            except FormatError:
                refused += 1
                continue
            finished = pixels.copy()
            canvas.finish(finished)
            shown = finished if canvas.hidden is None else finished[~canvas.hidden]
            assert ((canvas.low <= shown) & (shown <= canvas.high)).all()
    assert refused > 750
