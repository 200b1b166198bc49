"""Inputs for the benchmarks of the command, and a way to time a process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pydicom

ROOT = Path(__file__).resolve().parents[1]
TSVQ = (sys.executable, "-m", "tsvq_codec")
_REAL_CT = ROOT.parent / "shared/corpus/test/ct/chest-ge-lidc0003"
CT = _REAL_CT if _REAL_CT.is_dir() else ROOT / "sample_images/ct"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # peak resident memory

    def __str__(self) -> str:
        return f"{self.seconds:8.3f} s {self.cpu_seconds:8.3f} s CPU {self.megabytes:6.0f} MB"


# A process inherits its parent's peak memory, so a small one starts and measures the command.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def run(*command: object) -> Cost:
    # An installed package has its bytecode, so let Python keep it, for the peers too.
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path.cwd() / "bytecode")}
    figures = subprocess.check_output(
        [sys.executable, "-S", "-c", _METER, *map(str, command)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **cache},
    )
    return Cost(*map(float, figures.split()))


def best_of(rounds: int, *commands: tuple[object, ...]) -> list[Cost]:
    """Each command's least cost. They run in turn, so that drift hits all alike."""
    costs = [[run(*command) for command in commands] for _ in range(rounds)]
    return [Cost(*map(min, zip(*each, strict=True))) for each in zip(*costs, strict=True)]


@contextmanager
def scratch() -> Iterator[None]:
    with TemporaryDirectory() as folder, chdir(folder):
        yield


def ct_slices() -> tuple[pydicom.Dataset, np.ndarray]:
    """A header, and 512x512 slices there and back again, so that they can be repeated."""
    files = [pydicom.dcmread(path) for path in sorted(CT.iterdir())]
    stack = np.array([file.pixel_array for file in files])
    stack = np.tile(stack, (1, *[512 // stack.shape[1]] * 2))
    return files[0], np.concatenate([stack, stack[-2:0:-1]])


def moving_slices(stack: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Shifted now and then, and given a little noise, so that no slice repeats another."""
    random, lowest = np.random.default_rng(0), stack.min()
    for index in range(count):
        pixels = np.roll(stack[index % len(stack)], index // 4 % 8, axis=1)
        yield pixels + random.integers(4, size=pixels.shape, dtype=pixels.dtype) * (pixels > lowest)


def write_image(path: Path, header: pydicom.Dataset, pixels: np.ndarray, index: int = 0) -> None:
    header.Rows, header.Columns = pixels.shape
    header.PixelData = pixels.tobytes()
    header.SOPInstanceUID = f"2.25.{index + 1}"
    header.SeriesInstanceUID = f"2.25.1.{index // 500}"
    header.InstanceNumber, header.ImagePositionPatient = index, [0, 0, index]
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)


def write_series(folder: str, count: int, side: int = 512) -> None:
    header, stack = ct_slices()
    middle = slice(256 - side // 2, 256 + side // 2)
    for index, pixels in enumerate(moving_slices(stack[:, middle, middle], count)):
        write_image(Path(folder, f"{index:05}.dcm"), header, pixels, index)


def write_frames(name: str, count: int) -> None:
    """One multi-frame file, written a frame at a time."""
    header, stack = ct_slices()
    header.Rows, header.Columns, header.NumberOfFrames = 512, 512, count
    del header[0x7FE00000:]
    header.save_as(name, enforce_file_format=True)
    vr = b"" if header.file_meta.TransferSyntaxUID.is_implicit_VR else b"OW\0\0"
    with Path(name).open("ab") as file:
        file.write(b"\xe0\x7f\x10\0" + vr + (count * stack[0].nbytes).to_bytes(4, "little"))
        file.writelines(frame.tobytes() for frame in moving_slices(stack, count))


def large_picture() -> np.ndarray:
    """A real X-ray of 2048x2500 if there is one, and otherwise a mosaic of CT slices."""
    for path in ROOT.parent.glob("shared/corpus/test/xr/hand-kodak-cr/*"):
        return pydicom.dcmread(path).pixel_array
    stack = ct_slices()[1]
    return np.block([[stack[(4 * y + x) % len(stack)] for x in range(4)] for y in range(5)])
