"""What setup.py refuses and chooses, and the check of GCC's report."""

import platform
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from setuptools.errors import CompileError

from tests.command import ROOT, environment

SETUP = runpy.run_path(str(ROOT / "setup.py"))


@pytest.fixture(params=["gcc", "clang"])
def compiler(request, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("CC", request.param)
    return request.param


def check_arithmetic():
    SETUP["Toolchain"]().refuse_inexact_arithmetic()


def test_the_usual_flags_are_accepted(compiler, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O2 -g -fstack-protector-strong -fno-fast-math")
    check_arithmetic()


@pytest.mark.parametrize(
    ("variable", "flag"),
    [
        ("CFLAGS", "-ffast-math"),
        ("CFLAGS", "-Ofast"),
        ("CFLAGS", "-funsafe-math-optimizations"),
        ("CFLAGS", "-ffinite-math-only"),
        ("CFLAGS", "-fassociative-math -fno-signed-zeros"),
        ("CPPFLAGS", "-freciprocal-math"),
        ("LDFLAGS", "-ffast-math"),
    ],
)
def test_inexact_arithmetic_is_refused(compiler, variable, flag, monkeypatch):
    monkeypatch.setenv(variable, flag)
    with pytest.raises(CompileError, match="no other build can decode"):
        check_arithmetic()


def test_a_flag_that_a_wrapper_adds_is_refused(compiler, here, monkeypatch):
    Path("wrapper").write_text(f'#!/bin/sh\nexec {compiler} "$@" -ffast-math\n')
    Path("wrapper").chmod(0o755)
    monkeypatch.setenv("CC", str(here / "wrapper"))
    with pytest.raises(CompileError, match="no other build can decode"):
        check_arithmetic()


def test_a_refused_build_says_why_and_builds_nothing(here):
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--build-lib", here]
    settings = environment(CFLAGS="-ffast-math", TSVQ_BUILD="base")
    result = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
    assert result.returncode == 1 and "-ffast-math" in result.stderr.splitlines()[-1]
    assert not list(here.iterdir())


@pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")
@pytest.mark.parametrize(
    ("target", "variants"), [("aarch64", {"base"}), ("x86_64", {"base", "avx2", "avx512"})]
)
def test_the_target_chooses_the_variants(target, variants, monkeypatch):
    monkeypatch.setenv("CC", f"clang --target={target}-linux-gnu")
    monkeypatch.delenv("TSVQ_BUILD", raising=False)
    monkeypatch.chdir(ROOT)
    assert {kernel.variant for kernel in SETUP["kernels"](SETUP["Toolchain"]())} == variants


KERNEL = """
import cython

def run(numbers: cython.int[::1]):
    first: cython.p_int = cython.address(numbers[0])
    count: cython.Py_ssize_t = numbers.shape[0]
    i: cython.Py_ssize_t
    for i in range(1, count):  # vectorised
        first[i] = 3 * first[{source}] + 1
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only the avx2 variant has a report")
@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_the_check_fails_when_a_loop_stops_being_vectorised(here, monkeypatch):
    monkeypatch.setenv("CC", "gcc")
    Path("tsvq_codec").mkdir()
    Path("tsvq_codec/__init__.py").touch()

    def check(name, source):
        Path(f"tsvq_codec/{name}.py").write_text(KERNEL.format(source=source))
        kernel = SETUP["Kernel"]("avx2", f"tsvq_codec.{name}")
        [translated] = SETUP["translate"]({kernel.module}, checked=False).values()
        SETUP["Toolchain"]().compile(kernel, translated)
        command = [sys.executable, ROOT / "tools/check_vectorised.py"]
        return subprocess.run(command, capture_output=True, text=True)

    assert check("parallel_kernel", "i").returncode == 0
    result = check("serial_kernel", "i - 1")
    assert result.returncode == 1 and "serial_kernel.py:8: not vectorised" in result.stdout
