"""The estimates against the memory that the operating system really gives to a fresh process."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.command import environment
from tests.golden.cases_groups import page
from tests.golden.cases_palettes import doppler
from tests.pictures import outside_circle, scan
from tsvq_codec.codecs.group_decoder import decode_group
from tsvq_codec.codecs.group_encoder import encode_group
from tsvq_codec.codecs.memory import working_bytes
from tsvq_codec.codecs.settings import Goal, Settings

# Takes a function, a small input that loads the models and kernels, and the input to measure.
MEASURE = """
import pickle, re, sys
def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
function, small, large, rest = pickle.load(sys.stdin.buffer)
function(small, *rest)
open("/proc/self/clear_refs", "w").write("5")  # forgets the peak so far
before = kilobytes("VmRSS")
function(large, *rest)
print(1024 * (kilobytes("VmHWM") - before))
"""


def peak_bytes(function, small, large, *rest):
    # glibc then gives each large block back at once, so that none is left from the small input.
    variables = environment(MALLOC_MMAP_THRESHOLD_="65536")
    job = pickle.dumps((function, small, large, rest))
    return int(subprocess.check_output([sys.executable, "-c", MEASURE], input=job, env=variables))


def ct():
    pixels = scan((6, 1, 512, 512), noise=30)
    pixels[..., outside_circle(512, 512)] = -2000
    return pixels


CASES = {
    "lossless": (ct, {}),
    "best": (lambda: ct()[:2], {"effort": "best"}),
    "bounded": (ct, {"max_error": 2}),
    "lossy": (ct, {"psnr": 45}),
    "ranks of doubles": (lambda: ct() / 7, {}),
    "byte planes": (lambda: np.random.default_rng(0).random((6, 1, 512, 512)), {}),
    "colours": (lambda: np.moveaxis(doppler(768, 768), 2, 0)[None].copy(), {}),
    "drawn": (lambda: page(1200, 1200)[None, None], {}),
}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.unchecked
def test_the_estimate_covers_the_peak_of_many_threads(case):
    pixels, settings = CASES[case][0](), Settings(**CASES[case][1])
    pictures = pixels[:1, :, 200:264, 200:264].copy(), pixels
    groups = [encode_group(each, None, settings, Goal()).data for each in pictures]
    encoding = pixels.nbytes + peak_bytes(encode_group, *pictures, None, settings, Goal(), 64)
    decoding = len(groups[1]) + peak_bytes(decode_group, *groups, {}.get, 64)
    assert encoding <= working_bytes(pixels.shape, settings, pixels.itemsize) <= 10 * encoding
    assert decoding <= working_bytes(pixels.shape, None, pixels.itemsize)
