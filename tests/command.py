"""Runs `tsvq`, in this process or as a real one, and finds the files that tests read."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tsvq_codec.cli import tsvq

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_images"
SHARED = ROOT.parent / "shared"
TSVQ = [sys.executable, "-m", "tsvq_codec"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real files are not in ../shared")


def run(*arguments, status=0):
    """In this process. The result has `stdout` and `stderr`, as text."""
    result = CliRunner().invoke(tsvq, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_json(*arguments, status=0):
    lines = run(*arguments, "--json", status=status).stdout.splitlines()
    return [json.loads(line) for line in lines]


def refused(*arguments, status=1):
    """The error, which must be the only line printed."""
    [line] = run(*arguments, status=status).output.splitlines()
    assert line.startswith("tsvq: error: ")
    return line


def environment(**more):
    return {**os.environ, "PYTHONPATH": str(ROOT), **more}


def start(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    settings = {**pipes, "env": environment(), **options}
    return subprocess.Popen([*TSVQ, *map(str, arguments)], **settings)


def spawn(*arguments, stdin_bytes=b"", status=0, **options):
    """As a real process. Returns standard output and standard error, as bytes."""
    with start(*arguments, **options) as process:
        out, err = process.communicate(stdin_bytes, timeout=120)
    assert process.returncode == status and b"Traceback" not in (err or b""), err
    return out, err


def contents(folder):
    """Everything below a folder by name: a file's bytes, or None for a folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in Path(folder).rglob("*")
    }
