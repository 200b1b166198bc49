"""Pins each effort's sizes, since no round trip notices a stage that has stopped helping."""

import pytest

from tests.codecs.transform.test_sizes import sample
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.settings import Goal, Settings


@pytest.mark.parametrize(
    ("name", "max_error", "sizes"),
    [
        ("ct/001.dcm", 0, (38074, 35815, 34756)),
        ("ct/*.dcm", 0, (300139, 280870, 269908)),
        ("ct/*.dcm", 2, (182897, 164874, 153956)),
        ("mr-16bit.png", 0, (62825, 61115, 60115)),
        ("mr-16bit.png", 2, (43892, 42308, 41100)),
        ("mr-8bit.png", 0, (34427, 32837, 31927)),
        ("mr-8bit.png", 2, (16802, 15415, 14097)),
        ("xray-16bit.png", 0, (112000, 109770, 108996)),
        ("xray-16bit.png", 2, (79275, 77145, 76757)),
        ("xray-8bit.png", 0, (25037, 23983, 23584)),
        ("xray-8bit.png", 2, (8933, 8145, 7992)),
    ],
)
def test_each_effort_keeps_its_size(name, max_error, sizes):
    for effort, size in zip(("fast", "default", "best"), sizes, strict=True):
        group = encode_group(*sample(name), Settings(max_error=max_error, effort=effort), Goal())
        assert len(group.data) == pytest.approx(size, rel=0.01), effort
