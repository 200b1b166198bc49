import subprocess

from tests.command import SAMPLES, TSVQ, environment


def test_a_missing_build_is_an_error_and_no_slow_path(here):
    command = [*TSVQ, "encode", SAMPLES / "ct/001.dcm", "-o", "out.tsvq"]
    result = subprocess.run(command, env=environment(TSVQ_KERNELS="absent"), capture_output=True)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and b"make build" in line
    assert not list(here.iterdir())
