import ctypes
import ctypes.util
import multiprocessing
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import tsvq_codec
from tests.command import SAMPLES, run
from tests.pictures import scan
from tsvq_codec.codecs.self_test import KNOWN_GROUPS, decodes_known_group
from tsvq_codec.errors import TsvqError
from tsvq_codec.threads import local_workers

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
# FE_DOWNWARD, FE_UPWARD and FE_TOWARDZERO of <fenv.h>, in some order.
MODES = [n << (10 if platform.machine() == "x86_64" else 22) for n in (1, 2, 3)]
IMAGE = scan((1, 1, 40, 40))[0, 0]


@contextmanager
def rounding(mode):
    assert LIBM.fesetround(mode) == 0
    try:
        yield
    finally:
        LIBM.fesetround(0)
        decodes_known_group.cache_clear()


@pytest.mark.parametrize("codec", KNOWN_GROUPS)
def test_each_codec_decodes_its_known_group(codec):
    assert decodes_known_group.__wrapped__(codec)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("codec", ["lossless default", "lossless best", "transform", "tree"])
def test_a_known_group_shows_an_error_in_the_last_bit(codec, mode):
    decodes_known_group(codec)  # so that its model is unpacked under the usual rounding
    with rounding(mode):
        assert not decodes_known_group.__wrapped__(codec)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("target", [{}, {"effort": "fast"}, {"max_error": 2}, {"psnr": 40}])
def test_encoding_is_refused_even_after_an_earlier_success(target, mode):
    tsvq_codec.encode(IMAGE, **target)
    with rounding(mode), pytest.raises(TsvqError, match="rounding mode"):
        tsvq_codec.encode(IMAGE, **target)


def test_no_archive_is_written_and_no_original_removed(tmp_path):
    shutil.copytree(SAMPLES / "ct", tmp_path / "ct")
    before = sorted(tmp_path.rglob("*"))
    with rounding(MODES[0]):
        assert "rounding mode" in run("encode", "--rm", tmp_path / "ct", status=1).stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_the_mode_is_checked_in_the_thread_that_does_the_work():
    tsvq_codec.encode(IMAGE)
    pool = ThreadPoolExecutor(1, initializer=LIBM.fesetround, initargs=MODES[:1])
    with pool, pytest.raises(TsvqError, match="rounding mode"):
        pool.submit(tsvq_codec.encode, IMAGE).result()


def spoil_a_thread_of_the_pool():
    with local_workers(2, 2) as workers, pytest.raises(TsvqError, match="rounding mode"):
        workers.all(LIBM.fesetround, MODES)  # two threads, so one of them takes a second job


def encode_with_a_faulty_codec():
    KNOWN_GROUPS["lossless default"] = (0, KNOWN_GROUPS["lossless default"][1])
    with pytest.raises(TsvqError, match="fails its self-test"):
        tsvq_codec.encode(IMAGE)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("job", [spoil_a_thread_of_the_pool, encode_with_a_faulty_codec])
def test_a_forked_worker_makes_its_own_checks(job):
    assert np.array_equal(tsvq_codec.decode(tsvq_codec.encode(IMAGE)), IMAGE)
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    child.join()
    assert child.exitcode == 0
