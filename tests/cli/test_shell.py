"""The habits that users bring from zstd and xz."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tsvq_codec
from tests.command import contents, environment, refused, run, run_json, spawn
from tests.dicom_files import ct_pixels, write_dicom, write_model, write_series
from tsvq_codec.cli import COMMANDS

pytestmark = pytest.mark.usefixtures("here")
FIELDS = {"input", "output", "mode", "bytes_in", "bytes_out", "ratio", "bpp", "psnr", "peak"}
FIELDS |= {"rmse", "max_error", "model", "notices"}


@pytest.fixture
def scan(here):
    return write_dicom("a.dcm")


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "tsvq_codec", *arguments]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_import_nothing_heavy(option):
    assert imported(option) & {"click", "numpy", "pydicom"} == {"click"}


def test_plain_dicom_needs_no_library_but_numpy(scan):
    modules = imported("encode", scan, "--ratio", "5") | imported("decode", "a.dcm.tsvq", "-ob")
    assert modules & {"numpy", "pydicom", "PIL", "tqdm", "skimage", "scipy"} == {"numpy"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    option = "--port" if command == "serve" else "--json"  # A server has no results to print.
    assert command in run("--help").stdout and option in run(command, "-h").stdout


def test_the_shell_can_complete_options():
    words = {
        "_TSVQ_COMPLETE": "bash_complete",
        "COMP_WORDS": "tsvq encode --max",
        "COMP_CWORD": "2",
    }
    assert spawn(env=environment(**words))[0] == b"plain,--max-error\n"


def test_output_takes_the_sources_mode_and_time(scan):
    scan.chmod(0o640)
    os.utime(scan, ns=(0, 1_234_567_890_123))
    original = scan.read_bytes()
    run("encode", scan, "--rm")
    status = Path("a.dcm.tsvq").stat()
    run("decode", "a.dcm.tsvq", "--rm")
    assert contents(".") == {"a.dcm": original}
    for found in (status, scan.stat()):
        assert (found.st_mode & 0o777, found.st_mtime_ns) == (0o640, 1_234_567_890_123)


def test_json_has_the_same_figures_from_every_command(scan):
    [encoded] = run_json("encode", scan, "--max-error", 2)
    assert encoded.keys() >= FIELDS and encoded["bytes_in"] == scan.stat().st_size
    assert encoded["bytes_out"] == Path("a.dcm.tsvq").stat().st_size
    assert (encoded["mode"], encoded["max_error"]) == ("bounded", 2)
    assert encoded["ratio"] == pytest.approx(16 / encoded["bpp"])
    for command in (("decode", "-o", "b"), ("verify",), ("info",)):
        [report] = run_json(*command, "a.dcm.tsvq")
        assert all(report[key] == encoded[key] for key in ("mode", "ratio", "psnr", "model"))
    assert run_json("encode", "missing", status=1)[0].keys() == {"input", "error"}


def test_pipes(scan):
    coded, _ = spawn("encode", "-", stdin_bytes=scan.read_bytes())
    restored, report = spawn("decode", "-", "--json", stdin_bytes=coded)
    assert restored == scan.read_bytes() and json.loads(report)["mode"] == "lossless"
    assert spawn("decode", "-", stdin_bytes=coded[:-1], status=1)[0] == b""


def test_a_descriptor_is_written_to_and_not_replaced(scan):
    with Path("piped").open("wb") as file:
        spawn("encode", scan, "-o", "/dev/fd/1", stdout=file)
    run("verify", "piped")


def test_one_file_of_an_archive_goes_to_standard_output():
    first, _ = write_series("in", 2)
    run("encode", "in")
    assert (
        run("decode", "in.tsvq", "--only", first.name, "-o", "-").stdout_bytes == first.read_bytes()
    )


def test_a_terminal_gets_no_binary_data(scan):
    reader, terminal = pty.openpty()
    try:
        assert b"terminal" in spawn("encode", scan, "-o", "-", stdout=terminal, status=2)[1]
    finally:
        os.close(reader)
        os.close(terminal)


def test_messages_go_to_standard_error_and_quiet_has_none(scan):
    shown = run("encode", scan)
    assert not shown.stdout and shown.stderr.startswith("a.dcm -> a.dcm.tsvq: lossless, ")
    assert not run("encode", scan, "-qf").output


def test_nothing_is_overwritten_without_force(scan):
    Path("a.dcm.tsvq").write_text("precious")
    assert "already exists" in refused("encode", scan)
    assert Path("a.dcm.tsvq").read_text() == "precious"
    run("encode", scan, "-f")
    assert "already exists" in refused("decode", "a.dcm.tsvq")
    assert "input itself" in refused("encode", scan, "-f", "-o", "./a.dcm")


def test_inputs_of_one_name_do_not_overwrite_each_other():
    first, second = write_dicom("x/a"), write_dicom("y/a", ct_pixels(seed=1))
    reports = run_json("encode", first, second, "--output-dir", "out", "-f", "--rm", status=1)
    assert "also the output" in reports[1]["error"] and second.exists() and not first.exists()


@pytest.mark.parametrize(
    "listed",
    [b"a b\n-c\n", b"a b\r\n\r\n-c", b"\xef\xbb\xbfa b\n-c\n \n", b"a b\0-c\0", b"a b\r-c\r"],
)
def test_files_from(listed):
    write_dicom("a b"), write_dicom("-c")
    Path("list").write_bytes(listed)
    assert [report["input"] for report in run_json("encode", "--files-from", "list")] == [
        "a b",
        "-c",
    ]


def test_a_stray_space_in_a_list_is_named(scan):
    Path("list").write_text("a.dcm \n")
    assert "ends with a space" in refused("encode", "--files-from", "list")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("encode a.dcm --rate 1 --ratio 8", "only one"),
        ("encode a.dcm --lossless --psnr 40", "only one"),
        ("encode a.dcm --lossless --max-error 1", "only one"),
        ("encode a.dcm --ratio nan", "above 0"),
        ("encode a.dcm --max-error -1", "whole number"),
        ("encode a.dcm --paths raw", "pixels or residuals"),
        ("encode a.dcm --ratio 8 --rm", "--discard-originals"),
        ("encode a.dcm --max-error 1 --rm", "--discard-originals"),
        ("encode a.dcm --no-verify --rm", "--no-verify"),
        ("encode a.dcm -o - --rm", "streams"),
        ("encode a.dcm b.dcm -o c", "one input"),
        ("encode a.dcm -o c --output-dir d", "not both"),
        ("encode a.dcm -f --skip-existing", "not both"),
        ("encode a.dcm --transcode --rm", "--discard-originals"),
        ("encode a.dcm --update --skip-existing", "not both"),
        ("encode a.dcm --each --by study", "not both"),
        ("encode a.dcm --by study -o c", "--output-dir"),
        ("encode a.dcm --relative-to .", "--output-dir"),
        ("encode a.dcm --ratio 1:10", "10:1"),
        ("encode a.dcm --group 0", "from 1"),
        ("encode a.dcm --output-dir s3:/bucket --rm", "two slashes"),
        ("decode a.tsvq --only x --rm", "everything restored"),
    ],
)
def test_usage_errors_do_nothing(arguments, cause, scan):
    assert cause in refused(*arguments.split(), status=2)
    assert contents(".").keys() == {"a.dcm"}


def test_a_folder_without_archives_does_not_verify():
    Path("unmounted").mkdir()
    assert "no .tsvq files" in refused("verify", "unmounted")


def test_an_array_is_restored_as_npy():
    Path("a.tsvq").write_bytes(tsvq_codec.encode(ct_pixels(3)))
    run("decode", "a.tsvq", "-o", "a.npy")
    assert np.array_equal(np.load("a.npy"), ct_pixels(3))
    assert run_json("info", "a.tsvq")[0]["shape"] == [3, 1, 48, 48]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--fast", "--fast"),
        ("squeeze a.dcm", "squeeze"),
        ("encode", "at least one input"),
        ("encode a.dcm --rate high", "--rate"),
        ("encode --files-from missing", "No such file"),
        ("encode a.dcm -o backup/", "--output-dir"),
        ("train a.dcm", "--output"),
    ],
)
def test_a_mistyped_command_gets_one_line(arguments, cause):
    assert cause in refused(*arguments.split(), status=2)


def test_an_unset_variable_does_not_stand_for_the_current_folder(scan):
    assert "empty" in refused("train", "", "-o", "a.model", "--rate", 1)
    assert "empty" in refused("evaluate", "")


def test_standard_error_may_be_closed(scan):
    spawn("encode", scan, preexec_fn=lambda: os.close(2))
    run("verify", "a.dcm.tsvq")


@pytest.mark.parametrize(("descriptor", "arguments"), [(1, "a.dcm -o -"), (0, "- -o b")])
def test_a_closed_stream_is_named(descriptor, arguments, scan):
    closing = {"preexec_fn": lambda: os.close(descriptor)}
    assert spawn("encode", *arguments.split(), status=1, **closing)[1].endswith(b"put is closed\n")


def test_a_plain_ratio_is_that_of_the_sizes_beside_it():
    write_dicom("cd/a"), write_dicom("b", ct_pixels(seed=1))
    Path("cd/viewer.exe").write_bytes(np.random.default_rng(0).bytes(50_000))
    reports = run_json("encode", "cd", "b", "--ratio", "8:1", "--output-dir", "first")
    *lines, summary = run("encode", "cd", "b", "--ratio", 8, "-v").stderr.splitlines()
    sizes = [(report["bytes_in"], report["bytes_out"]) for report in reports]
    sizes.append(tuple(map(sum, zip(*sizes, strict=True))))
    shown = re.findall(r"[\d,]+ -> [\d,]+ bytes, ratio [\d.]+", " ".join([*lines, summary]))
    assert shown == [f"{old:,} -> {new:,} bytes, ratio {old / new:.2f}" for old, new in sizes]
    assert f"coded pixels {reports[1]['ratio']:.2f}:1" in lines[-1] and reports[1]["ratio"] >= 8
    assert f"worst PSNR {min(report['worst_psnr'] for report in reports):.2f} dB" in summary


def test_help_does_not_promise_the_bytes_of_a_png():
    assert "PNG and .nii.gz" in " ".join(run("--help").stdout.split())
    assert "PNG and .nii.gz" in " ".join(run("encode", "--help").stdout.split())


def test_a_model_that_is_not_used_is_mentioned(scan):
    write_model("own.model")
    assert "model is not used" in run("encode", scan, "-m", "own.model", "--lossless").stderr


def test_effort_and_group_reach_the_encoder():
    write_series("in", 4, side=96)
    sizes = [
        run_json("encode", "in", "-f", *options)[0]["bytes_out"]
        for options in ((), ("--effort", "fast"), ("--group", 1))
    ]
    assert sizes[0] < min(sizes[1:])
