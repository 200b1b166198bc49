"""Times `tsvq serve` beside Orthanc with its DICOMweb plugin, which holds the study as JPEG-LS.

python benchmarks/serve.py [FOLDER] [STUDIES]. With the FOLDER of benchmarks/catalog.py it also
times searches. Each round starts a new server, so its caches are cold, but the disk's are not.
"""

import http.client
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
import pydicom
from catalog import filled, made_up_study
from workbench import ROOT, TSVQ, run, scratch, write_series

sys.path.insert(0, str(ROOT))
from tests.serve.running import ORTHANC_PLUGIN, path_of, server
from tests.servers import orthanc_server

SLICES, ROUNDS = 300, 3
UNCOMPRESSED = (
    'multipart/related; type="application/octet-stream"; transfer-syntax=1.2.840.10008.1.2.1'
)
FILES = 'multipart/related; type="application/dicom"; transfer-syntax=*'
JSON = "application/dicom+json"


class Running(NamedTuple):
    url: str
    process: psutil.Process

    def fetch(self, paths: Iterator[str], accept: str) -> int:
        """Over one connection. Returns the bytes received."""
        address, size = urlsplit(self.url), 0
        with closing(http.client.HTTPConnection(address.netloc, timeout=600)) as connection:
            for path in paths:
                connection.request("GET", address.path + path, headers={"Accept": accept})
                response = connection.getresponse()
                assert response.status in (200, 204), response.read()
                while data := response.read(1 << 20):
                    size += len(data)
        return size

    def timed(self, paths: list[str], accept: str, connections: int = 1) -> tuple[float, float]:
        """Seconds, and the server's seconds of CPU. The connections take the paths in turn."""
        waiting, cpu, start = iter(paths), sum(self.process.cpu_times()[:2]), time.perf_counter()
        with ThreadPoolExecutor(connections) as clients:
            size = sum(clients.map(self.fetch, [waiting] * connections, [accept] * connections))
        assert accept != UNCOMPRESSED or size > len(paths) * 512 * 512 * 2
        return time.perf_counter() - start, sum(self.process.cpu_times()[:2]) - cpu


@contextmanager
def tsvq(*arguments: object) -> Iterator[Running]:
    with server(*arguments) as served:
        running = Running(served.url, psutil.Process(served.pid))
        running.timed(["/studies?limit=1"], JSON)
        yield running


@contextmanager
def orthanc() -> Iterator[Running]:
    settings = {"Plugins": [str(ORTHANC_PLUGIN)], "MaximumStorageCacheSize": 128}  # its default
    with orthanc_server(Path("orthanc").resolve(), **settings) as address:
        [process] = [each for each in psutil.Process().children() if each.name() == "Orthanc"]
        yield Running(f"{address}/dicom-web", process)


def prepare() -> list[str]:
    """Both servers get the same JPEG-LS files. Returns the instances' paths."""
    write_series("study", SLICES)
    paths = []
    with orthanc() as running:
        for file in sorted(Path("study").iterdir()):
            data = pydicom.dcmread(file)
            data.compress(pydicom.uid.JPEGLSLossless, generate_instance_uid=False)
            data.save_as(file)
            paths.append(path_of(data))
            with closing(http.client.HTTPConnection(urlsplit(running.url).netloc)) as connection:
                connection.request("POST", "/instances", file.read_bytes())
                assert connection.getresponse().status == 200
    run(*TSVQ, "encode", "study", "-o", "study.tsvq", "--catalog", "catalog.db", "-q")
    sizes = (
        sum(f.stat().st_size for f in Path("study").iterdir()),
        Path("study.tsvq").stat().st_size,
    )
    print("JPEG-LS {:,} bytes, tsvq {:,} bytes".format(*sizes))
    return paths


def compare(instances: list[str]) -> None:
    series = instances[0].partition("/instances")[0]
    frames = [f"{path}/frames/1" for path in instances]
    tasks = {
        "first slice": (frames[SLICES // 2 :][:1], UNCOMPRESSED),
        "metadata of the series": ([f"{series}/metadata"], JSON),
        "all frames, 6 connections": (frames, UNCOMPRESSED, 6),
        "the series as JPEG-LS files": ([series], FILES),
    }
    servers: dict[str, Callable] = {
        "tsvq": partial(tsvq, "--catalog", "catalog.db"),
        "Orthanc": orthanc,
    }
    for task, arguments in tasks.items():
        costs: dict[str, list[tuple[float, float]]] = {name: [] for name in servers}
        for name in [*servers] * ROUNDS:
            with servers[name]() as running:
                costs[name].append(running.timed(*arguments))
        best = (f"{n} {min(c)[0]:6.3f} s ({min(c)[1]:5.2f} s CPU)" for n, c in costs.items())
        print(f"{task:30}", *best, sep="  ", flush=True)


def crowd(instances: list[str], clients: int = 30) -> None:
    """Each client reads 32 frames from a place of its own, and every tenth the whole series."""
    frames = [f"{path}/frames/1" for path in instances] * 2

    def client(number: int) -> None:
        running.timed(frames[number * SLICES // clients :][:32], UNCOMPRESSED)
        if number % 10 == 0:
            running.timed([instances[0].partition("/instances")[0]], FILES)

    with tsvq("--catalog", "catalog.db") as running, ThreadPoolExecutor(clients) as threads:
        list(threads.map(client, range(clients)))
        status = Path(f"/proc/{running.process.pid}/status").read_text()
        peak_kib = int(status.partition("VmHWM:")[2].split()[0])
        print(f"{clients} clients at once: no error, {peak_kib / 1024:.0f} MB at most")


def searches(folder: Path, studies: int) -> None:
    found = made_up_study(studies // 2).entries[0].identifiers
    keys = ["", f"PatientID={found.patient}", f"AccessionNumber={found.accession}"]
    keys += [f"PatientName={name}" for name in (found.name, "ba*", f"*{found.name[2:9]}*")]
    keys += [f"StudyInstanceUID={found.study}", f"PatientID=*{found.patient[2:]}*"]
    keys += ["StudyDate=20100101-20191231&ModalitiesInStudy=CT", "ModalitiesInStudy=OCT"]
    keys += ["ModalitiesInStudy=CT", "StudyDescription=*499*", "ReferringPhysicianName=nobody"]
    paths = [f"/studies?limit=101&{key}" for key in keys]
    paths += ["/studies", "/series?limit=101", "/instances?limit=101"]
    paths += [f"/studies/{found.study}/series", f"/instances?SOPInstanceUID={found.instance}"]
    with tsvq("--catalog", filled(folder, studies)) as running:
        for path in paths:
            seconds, cpu_seconds = min(running.timed([path], JSON) for _ in range(5))
            print(f"{seconds:6.3f} s ({cpu_seconds:5.2f} s CPU)  {path[:76]}", flush=True)


if __name__ == "__main__":
    kept = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
    with scratch():
        if kept:
            searches(kept, int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
        paths = prepare()
        compare(paths)
        crowd(paths)
