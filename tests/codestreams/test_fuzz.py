"""Damaged codestreams and recipes get a result or one of the package's own errors.

TSVQ_FUZZ_RUNS and TSVQ_FUZZ_SEED lengthen and vary the run. Out-of-range access in a kernel shows
on the bounds-checked build, which `make fuzz` uses.
"""

import os
from collections import Counter

import numpy as np
import pytest
from pydicom import uid

from tests.codestreams.made_up import TABLE, codestream, random_parameters, whole_copy_recipe
from tests.compressed_files import (
    by_imagecodecs,
    by_pydicom_rle,
    frames_of,
    image_of,
    picture,
    wrapped,
)
from tests.dicom_files import dataset
from tests.pictures import mutations, random_group
from tsvq_codec.codestreams import jpeg_lossless, jpeg_ls
from tsvq_codec.codestreams.recipe import Encoder, rebuild
from tsvq_codec.errors import FormatError, LimitError
from tsvq_codec.formats.dicom.rebuilding import frame_bounds, split_frame
from tsvq_codec.formats.identify import read_frames
from tsvq_codec.formats.image import Unmodelled

RUNS = int(os.environ.get("TSVQ_FUZZ_RUNS", 100))
SEED = int(os.environ.get("TSVQ_FUZZ_SEED", 0))
GREY, COLOUR = picture("signed", 20, 37, frames=2), picture("colour", 20, 37)


def with_restarts(scan):
    return wrapped(dataset(COLOUR, True), uid.JPEGLossless, [codestream(COLOUR, 8, [scan])])


FILES = {
    "JPEG Lossless": lambda: by_imagecodecs(uid.JPEGLossless, GREY, fragments=2, predictor=5),
    "JPEG Lossless restarts": lambda: with_restarts(
        jpeg_lossless.Scan((0, 1, 2), 8, 0, 1, 2, jpeg_lossless.Habits(), (TABLE,) * 3)
    ),
    "JPEG-LS": lambda: by_imagecodecs(uid.JPEGLSLossless, GREY),
    "JPEG-LS restarts": lambda: with_restarts(
        jpeg_ls.Scan((0, 1, 2), 0, True, 7, 255, (3, 7, 21), 64)
    ),
    "JPEG 2000": lambda: by_imagecodecs(uid.JPEG2000Lossless, GREY),
    "JP2 colour": lambda: by_imagecodecs(uid.JPEG2000, COLOUR, True, codecformat="JP2"),
    "RLE": lambda: by_pydicom_rle(dataset(GREY)),
}


@pytest.mark.parametrize("name", FILES)
def test_damaged_codestreams(name):
    file, rng, outcomes = FILES[name](), np.random.default_rng(SEED), Counter()
    start = frame_bounds(image_of(file))[0]
    for tail in mutations(file[start:], rng, RUNS):
        damaged = file[:start] + tail
        if not (image := image_of(damaged)):
            continue
        try:
            (_, channels, rows, columns), (first, end, *_) = image.shape, frame_bounds(image)
            samples, recipe = split_frame(image, damaged[first:end])
            array = np.frombuffer(samples, image.dtype).reshape(rows, columns, channels)
            assert rebuild(recipe, array) == damaged[first:end]
            outcomes["rebuilt"] += 1
        except Unmodelled:
            outcomes["refused"] += 1
        try:
            assert len(next(read_frames(image, 0, 1))) == image.frame_bytes
        except Unmodelled:
            outcomes["unread"] += 1
    assert outcomes["rebuilt"] and outcomes["refused"] and outcomes["unread"]


def count_refusals(recipe, samples, rng, runs):
    refused = 0
    for damaged in mutations(recipe, rng, runs):
        try:
            assert len(rebuild(damaged, samples)) < 40 * samples.size + (9 << 20)
        except (FormatError, LimitError):
            refused += 1
    return refused


@pytest.mark.parametrize("name", FILES)
def test_damaged_recipes(name):
    _, samples, recipe = next(frames_of(FILES[name]()))
    assert count_refusals(recipe, samples, np.random.default_rng(SEED), 3 * RUNS)


@pytest.mark.parametrize("encoder", Encoder, ids=lambda encoder: encoder.name)
def test_odd_parameters_on_odd_samples(encoder):
    rng, refused = np.random.default_rng(SEED), 0
    for _ in range(RUNS):
        samples = random_group(rng, 70)[0][0].transpose(1, 2, 0)
        parameters = random_parameters(encoder, np.ascontiguousarray(samples), rng)
        recipe = whole_copy_recipe(encoder, 8 * samples.itemsize, parameters)
        refused += count_refusals(recipe, samples, rng, 4)
    assert refused
