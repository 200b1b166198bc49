from pathlib import Path

import numpy as np
import pytest

from tests.dicom_files import ct_pixels, write_dicom, write_series
from tsvq_codec.formats.reading import find_series, open_image, read_display, training_groups

pytestmark = pytest.mark.usefixtures("here")


def stacks(folder):
    series, _ = find_series([folder])
    return sorted([image.source.path for image in one.images] for one in series)


def test_series_follow_positions_and_not_names():
    first, second = write_series("cd", 6), write_series("cd", 5, seed=1)
    assert first != sorted(first) and stacks("cd") == sorted([first, second])


def test_slices_whose_series_uid_was_emptied_still_form_a_stack():
    first = write_series("cd", 4, SeriesInstanceUID="")
    second = write_series("cd", 3, seed=1, SeriesInstanceUID="", PatientID="other")
    assert stacks("cd") == sorted([first, second])


def test_a_localizer_within_a_series_stands_apart():
    axial = write_series("cd", 4, SeriesInstanceUID="1.2.3")
    across = {"SeriesInstanceUID": "1.2.3", "ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}
    scout = write_dicom("cd/scout", **across)
    assert stacks("cd") == sorted([axial, [scout]])


def test_each_echo_is_a_stack():
    echoes = [
        write_series("cd", 5, seed=seed, SeriesInstanceUID="1.2.3", EchoTime=time)
        for seed, time in enumerate([80, 20])
    ]
    assert stacks("cd") == sorted(echoes)


def test_time_points_at_one_position_are_a_stack():
    files = [write_dicom(f"cd/{9 - index}", TriggerTime=30 * index) for index in range(6)]
    assert stacks("cd") == [files]


def test_training_groups_hold_the_slices_in_order():
    write_series("cd", 20, side=16)
    Path("cd/notes").write_text("no image")
    [series], skipped = find_series(["cd"])
    pixels = np.concatenate([group.load() for group in training_groups(series)])
    assert skipped == 1 and np.array_equal(pixels[:, 0], ct_pixels(20, 16))


def test_the_header_gives_the_display():
    display = read_display(open_image(write_dicom("a")))
    assert (display.modality, display.rescale, display.window) == ("CT", (1, -1024), (40, 400))
