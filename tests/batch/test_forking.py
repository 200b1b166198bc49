"""Many small files, which the command shares out among processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.batch.studies import files_in, image
from tests.command import environment, run, spawn, start

EACH = ("encode", "in", "--each", "--json", "--output-dir")


def write_many(count):
    data = image("in/0", 0).read_bytes()
    for number in range(count):
        Path(f"in/{number}").write_bytes(data[:-2] + number.to_bytes(2))
    return files_in("in")


def test_processes_give_the_same_bytes_in_the_same_order(here):
    write_many(70)
    Path("in/5").write_bytes(bytes(2 << 20))  # this one goes to a thread
    names = sorted(f"in/{name}" for name in files_in("in"))
    run(*EACH, "one", "-T1")
    lines = spawn(*EACH, "two", "-T2", "--rm")[0].splitlines()
    assert [json.loads(line)["input"] for line in lines] == names
    assert files_in("two") == files_in("one") and not files_in("in")


@pytest.mark.parametrize("victim", ["command", "child"])
def test_stopping_one_process_leaves_no_draft_and_loses_nothing(victim, here):
    originals = write_many(1000)
    with start(*EACH, "out", "-T2", "--rm") as command:
        command.stdout.readline()
        children = psutil.Process(command.pid).children()
        os.kill(command.pid if victim == "command" else children[0].pid, signal.SIGTERM)
        errors = command.communicate(timeout=120)[1]
    assert len(children) == 2 and not any(child.is_running() for child in children)
    assert victim == "command" or (command.returncode == 1 and b"process has died" in errors)
    assert not list(Path().rglob("*.tsvq-part"))
    written = {path.stem for path in Path("out/in").iterdir()}
    assert files_in("in") and written | files_in("in").keys() == originals.keys()


def test_the_workers_of_a_killed_command_stop(here):
    write_many(1000)
    with start(*EACH, "out", "-T2") as command:
        command.stdout.readline()
        children = psutil.Process(command.pid).children()
        command.kill()
        command.communicate(timeout=60)  # The pipes stay open as long as a worker lives.
    assert len(children) == 2 and not list(Path().rglob("*.tsvq-part"))


def test_a_program_that_calls_the_library_is_never_forked(here):
    write_many(70)
    program = """
import os, tsvq_codec
os.register_at_fork(before=lambda: os._exit(9))
assert len(list(tsvq_codec.encode_files("in", each=True, output_dir="out", threads=2))) == 70
"""
    subprocess.run([sys.executable, "-c", program], env=environment(), check=True)
    assert len(files_in("out")) == 70
