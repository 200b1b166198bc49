import ast
import subprocess

from tests.command import ROOT, SAMPLES, TSVQ, environment


def test_a_missing_build_is_an_error_and_no_slow_path(here):
    command = [*TSVQ, "encode", SAMPLES / "ct/001.dcm", "-o", "out.tsvq"]
    result = subprocess.run(command, env=environment(TSVQ_KERNELS="absent"), capture_output=True)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and b"make build" in line
    assert not list(here.iterdir())


def test_a_c_function_that_may_raise_says_so():
    """Any other would print the exception and carry on. Without the GIL, none can arise."""
    silent = []
    for path in ROOT.glob("tsvq_codec/**/*_kernel.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", [])))
            if "cfunc" in decorators and "exceptval" not in decorators:
                raises = any(isinstance(each, ast.Raise) for each in ast.walk(node))
                if raises or "nogil" not in decorators:
                    silent.append(f"{path.name}: {node.name}")
    assert not silent
