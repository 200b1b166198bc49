"""A real Dask scheduler and two workers, on loopback."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.batch.studies import files_in, image
from tests.command import contents, environment, refused, run, run_json, start
from tests.dicom_files import write_series

distributed = pytest.importorskip("distributed", reason="Dask is missing: install tsvq[cluster]")


@contextmanager
def dask(*arguments, cwd):
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(
        command, cwd=cwd, env=environment(), stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def cluster(tmp_path_factory):
    """The address and the processes, whose working folder is not the command's."""
    home = tmp_path_factory.mktemp("cluster")
    place = ("--scheduler-file", home / "scheduler.json")
    with ExitStack() as stack:
        scheduler = stack.enter_context(dask("scheduler", *place, "--port", 0, cwd=home))
        worker = ("worker", *place, "--nthreads", 1, "--no-nanny", "--local-directory", home)
        workers = [stack.enter_context(dask(*worker, cwd=home)) for _ in range(2)]
        with distributed.Client(scheduler_file=place[1], timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, scheduler, workers


def test_a_cluster_gives_the_same_bytes_and_may_die_in_parts(cluster, here):
    address, scheduler, workers = cluster
    remote = ("--scheduler", address)
    write_series("small", 3)
    for name, place in (("local", ()), ("remote", remote)):
        run("encode", "small", "small/IM00000", "--ratio", 5, "--output-dir", name, *place)
        run("decode", name, "--output-dir", f"{name}-out", *place)
    assert contents("remote") == contents("local")
    assert contents("remote-out/remote") == contents("local-out/local")

    for seed in range(1, 6):
        write_series("in", 20, side=96, seed=seed)
    originals = contents(shutil.copytree("in", "copy"))
    with start("encode", "in", "--each", "--rm", "--json", "--output-dir", "out", *remote) as batch:
        lines = [batch.stdout.readline() for _ in range(5)]
        workers[0].kill()
        reports = [json.loads(line) for line in [*lines, *batch.stdout]]
    assert sorted(Path(report["input"]).name for report in reports) == sorted(originals)
    assert batch.returncode == 0 and not contents("in")
    assert sum(each["mode"] == "lossless" for each in run_json("verify", "out", *remote)) == 100
    run("decode", "out/in", "--output-dir", "back")
    assert contents("back/in") == originals

    with start("encode", "copy", "--each", "--json", *remote) as batch:
        batch.stdout.readline()
        scheduler.kill()
        try:
            shown = batch.communicate(timeout=60)[1]
        finally:
            batch.kill()
    assert (
        batch.returncode == 1 and b"cluster gave no result" in shown and b"Traceback" not in shown
    )


def test_workers_sort_studies_into_s3_and_read_them_back(s3, cluster, here):
    """The workers start after `s3` has set the environment, and so have its made-up keys."""
    remote, expected = ("--scheduler", cluster[0]), {}
    for night in range(2):
        for uid in (1, 2):
            image(f"store/{night}/{uid}", 2 * night + uid, f"1.2.{uid}")
        expected |= files_in("store")
        place = ("--output-dir", "s3://archive/pacs")
        run("encode", "store", "--by", "study", "--update", "--rm", *place, *remote)
        assert not contents("store")
    run("decode", "s3://archive/pacs", "--output-dir", "back", *remote)
    assert files_in("back/pacs/1.2.1") | files_in("back/pacs/1.2.2") == expected


def test_streams_cannot_go_to_a_cluster(here):
    write_series("in", 1)
    assert "streams" in refused("encode", "in", "-o", "-", "--scheduler", "unused", status=2)
