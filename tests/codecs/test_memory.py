import tracemalloc

import pytest

from tests.pictures import outside_circle, scan
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.memory import working_bytes
from tsvq_codec.codecs.settings import Goal, Settings


def peak_bytes(job):
    job()  # loads the model and the kernels
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(1, 1, 512, 512), (6, 1, 512, 512)])
@pytest.mark.parametrize(
    "target", [{}, {"effort": "best"}, {"max_error": 2}, {"psnr": 45}, {"rate": 2}]
)
@pytest.mark.unchecked
def test_the_estimate_covers_what_many_threads_allocate(shape, target):
    pixels, settings = scan(shape, noise=30), Settings(**target)
    pixels[..., outside_circle(*shape[2:])] = -2000
    goal = Goal(pixels.size // 4 if settings.rate else None)
    group, encoding = peak_bytes(lambda: encode_group(pixels, None, settings, goal, 64))
    _, decoding = peak_bytes(lambda: decode_group(group.data, {}.get, 64))
    assert encoding + pixels.nbytes <= working_bytes(shape, settings) <= 4 * encoding
    assert decoding + len(group.data) <= working_bytes(shape) <= 8 * decoding
