"""However many threads a command has, the inputs that run side by side share one budget."""

import subprocess
import sys

import pytest

from tests.command import environment, run
from tests.dicom_files import ct_pixels, write_dicom

INPUTS = 16
# Runs the command with a smaller budget, and prints the peak of its memory.
MEASURE = """
import sys, tracemalloc
from tsvq_codec.codecs import memory
memory.BUDGET_BYTES = int(sys.argv.pop(1))
import tsvq_codec.batch.encode, tsvq_codec.batch.decode
from tsvq_codec.cli import tsvq
tracemalloc.start()
try:
    tsvq(sys.argv[1:])
finally:
    print(tracemalloc.get_traced_memory()[1])
"""


def peak_bytes(budget_bytes, *arguments):
    command = [sys.executable, "-c", MEASURE, str(budget_bytes), *map(str, arguments), "-q"]
    return int(subprocess.run(command, env=environment(), check=True, capture_output=True).stdout)


@pytest.mark.parametrize("command", ["encode", "verify", "decode"])
def test_more_threads_take_no_more_memory_than_the_budget(command, here):
    pixels, budget_bytes = ct_pixels(side=1024), 32 << 20
    for number in range(INPUTS):
        write_dicom(f"in/{number}", pixels + number)
    if command != "encode":
        run("encode", "in", "--each", "--rm", "--effort", "fast")
    output = ["--output-dir", "out", "-f"]
    arguments = {"encode": ["--each", *output], "decode": output}
    first, second = (
        peak_bytes(budget_bytes, command, "in", *arguments.get(command, []), "-T", threads)
        for threads in (1, INPUTS)
    )
    assert pixels.nbytes < first and second < first + budget_bytes
