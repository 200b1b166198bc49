"""Whatever goes wrong, the source is unharmed and no partial file has its final name."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from pydicom import uid

import tsvq_codec
from tests.command import TSVQ, contents, environment, refused, run, run_json, spawn, start
from tests.dicom_files import ct_pixels, dataset, save, write_dicom, write_series
from tsvq_codec.archive.write import pixels as group_coding
from tsvq_codec.batch import encode as encoding
from tsvq_codec.batch import runner as batch
from tsvq_codec.formats.dicom import plugins
from tsvq_codec.storage import local

pytestmark = pytest.mark.usefixtures("here")

# Runs the command once for each step at which it changes the file system, in a forked process
# and a fresh copy of "start", and sends that process the signal just before the step.
INTERRUPTER = """
import itertools, os, shutil, sys
import tsvq_codec.cli.encode, tsvq_codec.cli.decode
number = int(sys.argv.pop(1))
changes = {"os.link", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "open"}
for step in itertools.count():
    shutil.copytree("start", f"runs/{step}")
    if not os.fork():
        os.chdir(f"runs/{step}")
        steps = itertools.count()
        def hook(event, arguments):
            if event in changes and (event != "open" or arguments[2] & 3) and next(steps) == step:
                os.kill(os.getpid(), number)
        sys.addaudithook(hook)
        tsvq_codec.cli.main()
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -number:
        sys.exit(status)
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=str)
@pytest.mark.parametrize("arguments", [("encode", "in"), ("decode", "in.tsvq")], ids=str)
def test_a_signal_at_any_step_loses_nothing(arguments, number):
    write_series("start/in/ct", 2, side=8)
    originals = contents("start/in")
    if arguments[0] == "decode":
        run("encode", "start/in", "--rm")
    subprocess.run(
        [sys.executable, "-B", "-c", INTERRUPTER, str(int(number)), *arguments, "--rm", "-q"],
        env=environment(OPENBLAS_NUM_THREADS="1"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        check=True,
    )
    runs = list(Path("runs").iterdir())
    assert len(runs) > 6
    for folder in runs:
        assert number == signal.SIGKILL or not list(folder.rglob("*.tsvq-part"))
        left, archived = contents(folder / "in"), (folder / "in.tsvq").exists()
        if archived:
            run("decode", folder / "in.tsvq", "-o", folder / "back")
            assert contents(folder / "back") == originals
        removing = archived and arguments[0] == "encode"
        assert left == originals or (archived and not left) or removing
        assert left.items() <= originals.items()


@pytest.mark.parametrize("arguments", [("encode", "in"), ("decode", "coded.tsvq")], ids=str)
def test_a_full_disk_leaves_nothing(arguments):
    write_series("in", 2)
    run("encode", "in", "-o", "coded.tsvq")
    before = contents(".")

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    quietly = environment(PYTHONDONTWRITEBYTECODE="1")
    _, shown = spawn(*arguments, "--rm", status=1, preexec_fn=fill, env=quietly)
    assert b"too large" in shown and contents(".") == before


@pytest.mark.parametrize("options", [("-o", "-"), ("--json",)], ids=str)
def test_a_closed_pipe_is_a_failure_without_noise(options):
    reader, writer = os.pipe()
    os.close(reader)
    _, shown = spawn("encode", write_dicom("a"), *options, stdout=writer, status=1)
    os.close(writer)
    assert len(shown.splitlines()) <= 1 and b"Exception" not in shown


def bound_by_modes():
    """The command, as a user to whom file modes apply."""
    if os.geteuid():
        return TSVQ
    setpriv = shutil.which("setpriv") or pytest.skip("root ignores modes, and has no setpriv")
    return [setpriv, "--bounding-set=-dac_override,-dac_read_search", *TSVQ]


def test_no_copy_of_a_read_only_study_is_left_behind(here):
    write_dicom("cd/series/a").parent.chmod(0o555)
    Path("cd").chmod(0o555)
    Path("scratch").mkdir()
    run("encode", "cd")
    command = [*bound_by_modes(), "compare", "cd", "cd.tsvq"]
    subprocess.run(command, env=environment(TMPDIR=str(here / "scratch")), check=True)
    assert not contents("scratch")


def test_unwritable_and_unreadable_places():
    command = bound_by_modes()
    write_dicom("closed/a").parent.chmod(0o555)
    write_dicom("partly/a"), write_dicom("partly/b").chmod(0)
    arguments = ["encode", "closed/a", "partly", "partly/b", "--rm", "-q"]
    done = subprocess.run(
        [*command, *arguments], env=environment(), capture_output=True, check=False
    )
    assert done.returncode == 1 and done.stderr.count(b"Permission denied") == 3
    assert {str(p) for p in Path().rglob("*/*")} == {"closed/a", "partly/a", "partly/b"}
    assert not list(Path().glob("*.tsvq*"))


def test_of_two_runs_at_one_output_one_wins(monkeypatch):
    sources = [write_dicom(name, ct_pixels(seed=seed)) for seed, name in enumerate("ab")]
    originals = [source.read_bytes() for source in sources]
    together, publish = Barrier(2, timeout=60), local.give_name
    monkeypatch.setattr(local, "give_name", lambda *a: (together.wait(), publish(*a)))

    def encode(source):
        return next(tsvq_codec.encode_files([source], output="out.tsvq", remove=True))

    with ThreadPoolExecutor(2) as pool:
        won = [isinstance(result, tsvq_codec.Report) for result in pool.map(encode, sources)]
    monkeypatch.setattr(local, "give_name", publish)
    run("decode", "out.tsvq", "--rm")
    loser = won.index(False)
    assert contents(".") == {"out": originals[1 - loser], "ab"[loser]: originals[loser]}


def after(monkeypatch, module, name, action):
    function = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: (function(*a, **k), action())[0])


def rewrite(path):
    """In place, at the same size, and with its time put back."""
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(path.read_bytes()[:-4] + b"news")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("module", "step"),
    [(encoding, "identify"), (group_coding, "encode_group"), (encoding, "check")],
)
def test_a_source_that_changes_is_not_archived(module, step, monkeypatch):
    path = write_dicom("a")
    after(monkeypatch, module, step, lambda: rewrite(path))
    assert "changed while" in refused("encode", "a", "--rm")
    assert contents(".").keys() == {"a"}


def test_rm_spares_what_changed_or_arrived_after_archiving(monkeypatch):
    changed, _ = write_series("in", 2)
    after(monkeypatch, batch, "_run_job", lambda: (rewrite(changed), write_dicom("in/late")))
    [report] = run_json("encode", "in", "--rm")
    assert contents("in").keys() == {changed.name, "late"} and "not removed" in report["notices"][0]


def test_a_fault_in_the_encoder_is_caught_before_the_source_goes(monkeypatch):
    encode = group_coding.encode_group
    monkeypatch.setattr(group_coding, "encode_group", lambda pixels, *a: encode(pixels ^ 1, *a))
    assert "failed verification" in refused("encode", write_dicom("a"), "--rm")
    assert contents(".").keys() == {"a"}


def test_output_is_on_disk_before_its_source_is_removed(monkeypatch):
    path, events = write_dicom("a"), []
    after(monkeypatch, os, "fsync", lambda: events.append((Path("a.tsvq").exists(), path.exists())))
    run("encode", path, "--rm")
    assert events == [(False, True), (True, True)] and not path.exists()


def test_a_decoder_that_aborts_stops_nothing(monkeypatch):
    data = dataset()
    data.compress(uid.JPEG2000Lossless)
    save(data, "in/packed"), write_dicom("in/plain")
    plugins.end_idle_workers()
    abort = "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()"
    monkeypatch.setattr(plugins, "WORKER", [sys.executable, "-c", abort])
    reports = run_json("encode", "in", "--each", "--ratio", 5)
    assert [report["mode"] for report in reports] == ["stored", "lossy"]
    assert "decoder stopped" in reports[0]["notices"][0]
    run("decode", "in/packed.tsvq", "-o", "back")
    assert Path("back").read_bytes() == Path("in/packed").read_bytes()


def test_a_batch_goes_on_past_a_failure_and_can_be_resumed():
    names = [write_dicom("a"), "b", write_dicom("c", Modality="MG")]
    shown = run("encode", *names, "--ratio", 5, status=1).stderr
    assert shown.endswith("2 done (1 kept exact), 0 skipped, 1 failed\n")
    write_dicom("b")
    shown = run(
        "encode", *names, "--ratio", 5, "--skip-existing", "--rm", "--discard-originals"
    ).stderr
    assert shown.endswith("2 skipped, 0 failed\n")
    assert contents(".").keys() == {"a.tsvq", "b.tsvq", "c.tsvq"}


def test_an_interrupt_while_reading_standard_input_leaves_nothing(here):
    with start("encode", "-", "-o", "a.tsvq", env=environment(TMPDIR=str(here))) as process:
        process.stdin.write(bytes(1 << 20))  # more than a pipe holds, so the command has started
        process.stdin.flush()
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM and not contents(here)
