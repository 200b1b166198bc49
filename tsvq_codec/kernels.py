"""Loads each ``*_kernel`` module from the compiled variant that suits this CPU.

A kernel's ``.py`` file is source for Cython and is never interpreted. ``TSVQ_KERNELS`` forces a
variant: ``base``, ``avx2``, ``avx512``, or the bounds-checked ``checked`` that the tests build.
Few kernels have an ``avx512`` build, and the others then use their ``avx2`` one.
"""

import os
from functools import cache
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from pathlib import Path

from tsvq_codec.errors import BuildError

_PACKAGE = "tsvq_codec."
_CPU_KERNEL = "tsvq_codec.cpu_kernel"
_ALWAYS_BASE = (_CPU_KERNEL, "tsvq_codec.shared_kernel")  # both load before the CPU is known


@cache
def variant() -> str:
    """The name of the build in use."""
    return os.environ.get("TSVQ_KERNELS") or str(import_module(_CPU_KERNEL).best_variant())


def _compiled_file(name: str, build: str) -> str:
    stem = Path(__file__).parent.joinpath("_compiled", build, *name.split(".")[1:])
    return f"{stem}{EXTENSION_SUFFIXES[0]}"


class KernelFinder:
    """An import hook, ahead of the finder that would take the ``.py`` file."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (name.startswith(_PACKAGE) and name.endswith("_kernel")):
            return None
        build = "base" if name in _ALWAYS_BASE else variant()
        if build == "avx512" and not Path(_compiled_file(name, build)).exists():
            build = "avx2"
        file = _compiled_file(name, build)
        if not Path(file).exists():
            raise BuildError(
                f"the {build} build of {name} is missing: run 'make build' or 'pip install .'"
            )
        return ModuleSpec(name, ExtensionFileLoader(name, file), origin=file)
