"""The choice of axis and order where a series shows each place several times."""

import io

import numpy as np
import pytest
from pydicom import uid

from tests.dicom_files import enhanced_dataset, save, time_series, write_dicom, write_series
from tsvq_codec.formats import series as series_module
from tsvq_codec.formats.identify import identify
from tsvq_codec.formats.reading import open_image
from tsvq_codec.formats.series import form_series, load_group
from tsvq_codec.storage.source import Source

pytestmark = pytest.mark.usefixtures("here")


def write_volumes(volumes, syntax=None, drift_mm=0.0):
    """A file for each slice of each volume, in the order of acquisition."""
    paths = []
    for time, z in np.ndindex(volumes.shape[:2]):
        position = [0, 0, 3 * z + drift_mm * (time * 7 % 5)]
        place = {"ImagePositionPatient": position, "InstanceNumber": len(paths) + 1}
        paths.append(write_dicom(f"in/{len(paths):03}", volumes[time, z], syntax=syntax, **place))
    return paths


def file_groups(paths, **keywords):
    found = form_series(map(open_image, paths), reorder=True, **keywords)
    groups = (runs for series in found for runs in series.groups)
    return sorted([int(run.image.source.path.name) for run in runs] for runs in groups)


def frame_groups(image, **keywords):
    [series] = form_series([image], reorder=True, **keywords)
    return [
        [run.first + frame for run in runs for frame in range(run.frames)] for runs in series.groups
    ]


def as_npy(pixels):
    file = io.BytesIO()
    np.save(file, pixels)
    return identify(Source.of_bytes(file.getvalue())).image


def every(step, count):
    return [list(range(first, count, step)) for first in range(step)]


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_still_anatomy_is_grouped_along_time(syntax):
    assert file_groups(write_volumes(time_series(8, 5), syntax)) == every(5, 40)


def test_a_slice_that_drifts_is_still_one_place():
    assert file_groups(write_volumes(time_series(8, 5), drift_mm=0.03)) == every(5, 40)


def test_volumes_that_differ_more_than_their_slices_stay_volumes():
    paths = write_volumes(time_series(6, 5).swapaxes(0, 1))
    assert file_groups(paths) == [list(range(first, first + 6)) for first in range(0, 30, 6)]


def test_mosaics_of_two_kinds_in_turn_are_sorted_by_kind():
    paths = write_volumes(time_series(16, 2).reshape(32, 1, 40, 40))
    assert [sorted(group) for group in file_groups(paths)] == every(2, 32)


def test_the_length_of_a_group_is_honoured():
    groups = file_groups(write_volumes(time_series(8, 5)), group_slices=4)
    assert groups[0] == [0, 5, 10, 15] and {len(group) for group in groups} == {4}


def test_an_ordinary_series_needs_no_trial(monkeypatch):
    monkeypatch.delattr(series_module, "load_group")
    pixels = time_series(1, 20)[0]
    paths = [
        *write_series("ct", 6),
        save(enhanced_dataset(pixels, range(20)), "enhanced"),
        write_dicom("cine", pixels, Modality="XA"),
    ]
    found = form_series([*map(open_image, paths), as_npy(pixels)], reorder=True)
    assert len(found) == 4 and not any(series.frame_groups for series in found)


def test_a_file_that_cannot_be_read_leaves_the_usual_order():
    paths = write_volumes(time_series(8, 5))
    images = [open_image(path) for path in paths]
    for path in paths:
        path.unlink()
    assert [len(series.images) for series in form_series(images, reorder=True)] == [5] * 8


@pytest.mark.parametrize("positions", [True, False], ids=["with positions", "without"])
def test_frames_of_one_file_are_grouped_along_time(positions):
    pixels = time_series(8, 5).reshape(40, 40, 40)
    data = enhanced_dataset(pixels, [*range(5)] * 8)
    if not positions:
        del data.PerFrameFunctionalGroupsSequence
    image = open_image(save(data, "a"))
    assert [sorted(group) for group in frame_groups(image)] == every(5, 40)
    [series] = form_series([image], reorder=True)
    assert np.array_equal(load_group(series.groups[1])[0, 0], pixels[1])


def test_two_kinds_at_each_position_are_taken_apart():
    data = enhanced_dataset(time_series(12, 2).reshape(24, 40, 40), np.arange(24) // 2)
    assert frame_groups(open_image(save(data, "a"))) == every(2, 24)


def test_the_axis_of_an_array_is_chosen_by_trial():
    pixels = time_series(16, 5)
    assert [sorted(group) for group in frame_groups(as_npy(pixels))] == every(5, 80)
    in_order = frame_groups(as_npy(pixels.swapaxes(0, 1).copy()))
    assert in_order == np.arange(80).reshape(5, 16).tolist()


def test_a_decoder_holds_few_frames_that_come_early(monkeypatch):
    image, most_frames = as_npy(time_series(30, 5)), 37
    monkeypatch.setattr(series_module, "_MOST_HELD_BYTES", most_frames * image.frame_bytes)
    groups, held, written = frame_groups(image), set(), 0
    for group in groups:
        held.update(group)
        assert len(held) <= most_frames and len({number % 5 for number in group}) == 1
        while written in held:
            held.remove(written)
            written += 1
    assert written == 150 == sum(map(len, groups))
