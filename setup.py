"""Compiles every ``*_kernel.py`` once for each instruction set; see ``tsvq_codec/kernels.py``.

``TSVQ_BUILD`` lists the variants to build. Without it, they are all that the target can run.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Errors
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext, customize_compiler, new_compiler
from setuptools.errors import CompileError
from setuptools.modified import newer_group

SHARED_KERNEL = "tsvq_codec.shared_kernel"  # Cython's own support code, generated once for all
CPU_KERNEL = "tsvq_codec.cpu_kernel"
# Only these gain enough from AVX-512 to be built for it.
AVX512_KERNELS = [
    "tsvq_codec.codecs.tree.estimator_kernel",
    "tsvq_codec.codecs.lossless.detail_kernel",
    "tsvq_codec.codecs.lossless.local_fit_kernel",
    "tsvq_codec.codecs.lossless.network_kernel",
    "tsvq_codec.codecs.transform.context_kernel",
    "tsvq_codec.codecs.transform.network_kernel",
    "tsvq_codec.codecs.transform.encode.trellis_kernel",
    "tsvq_codec.vectors.rows_kernel",
]

# Decoded pixels must not depend on the compiler, so a multiply is never fused with an add.
COMMON_FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"]
COMMON_FLAGS += ["-Wno-psabi"]  # only static functions pass vectors, so their ABI does not matter
FAST_FLAGS = ["-O3", "-g0"]
CHECKED_FLAGS = ["-O1", "-g1", "-fsanitize=address,bounds,integer-divide-by-zero"]
# GCC vectorises a loop only once it has unrolled those inside, and not if it has merged two.
GCC_FLAGS = ["--param=max-completely-peeled-insns=4000", "--param=unroll-jam-max-unroll=0"]
# These make Clang treat loops as GCC does. They differ between versions, so each is tried first.
LLVM_OPTIONS = [
    "-inlinehint-threshold=20000",  # inline what asks for it, to be compiled for its constants
    "-unroll-threshold=4000",  # unroll the short loops within a lane
    "-unroll-full-max-count=15",  # but leave a loop over 16 lanes to the vectoriser
    "-force-vector-interleave=1",  # rows are short
    "-unroll-runtime=false",
    "-vectorizer-maximize-bandwidth",  # as many lanes as the narrowest type allows
]
AVX2_FLAGS = ["-mavx2", "-mbmi", "-mbmi2", "-mlzcnt"]  # what has AVX2 and BMI2 has the others too
AVX512_FLAGS = ["-mavx512f", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]
X86_FLAGS = {"avx2": AVX2_FLAGS, "avx512": AVX2_FLAGS + AVX512_FLAGS}
VECTOR_LANES = {"avx2": 8, "avx512": 16}  # floats in a register; else 4

# What changes the results of arithmetic, in the words in which a compiler's driver passes it on.
INEXACT_OPTION = re.compile(
    r"(?<![\w-])(-Ofast|-f(fast-math|unsafe-math-optimizations|associative-math|reciprocal-math"
    r"|finite-math-only|no-signed-zeros|approx-func|single-precision-constant)"
    r"|-m(reassociate|enable-no-nans|enable-no-infs|fpmath=(\S*387|both))|crtfastmath\.o)"
)


class Kernel(Extension):
    """One variant of a module."""

    def __init__(self, variant: str, module: str) -> None:
        self.variant, self.module = variant, module
        super().__init__(f"tsvq_codec._compiled.{variant}.{module.removeprefix('tsvq_codec.')}", [])


class Toolchain:
    """The C compiler as it will be run, with Python's own flags and those of the environment."""

    def __init__(self) -> None:
        self.compiler = new_compiler()
        customize_compiler(self.compiler)
        # Kernels need no library of Python's, so a wheel should not name the folder of this one.
        self.compiler.linker_so = [
            word for word in self.compiler.linker_so if not word.startswith("-Wl,-rpath,")
        ]
        if not self._accepts("int main(void);"):
            raise CompileError(f"the C compiler fails: {' '.join(self.compiler.compiler_so)}")
        self.is_clang = not self._accepts("#ifdef __clang__\n#error\n#endif")
        # A universal build for macOS has two targets, and a file must pass for both.
        self.has_x86 = not self._accepts("#ifdef __x86_64__\n#error\n#endif")
        self.has_only_x86 = self._accepts("#ifndef __x86_64__\n#error\n#endif")
        self._clang_flags = []
        for option in LLVM_OPTIONS:
            if self.is_clang and self._accepts("", "-mllvm", option):
                self._clang_flags += ["-mllvm", option]

    def _accepts(self, source: str, *flags: str) -> bool:
        command = [*self.compiler.compiler_so, *flags, "-fsyntax-only", "-x", "c", "-"]
        result = subprocess.run(command, input=source + "\n", text=True, capture_output=True)
        return result.returncode == 0

    def refuse_inexact_arithmetic(self) -> None:
        """Ask the driver what it would run, which shows the flags of wrappers and files too."""
        for command in ([*self.compiler.compiler_so, "-c"], self.compiler.linker_so):
            steps = subprocess.run(
                [*command, "-###", "-x", "c", os.devnull], text=True, capture_output=True
            )
            if found := INEXACT_OPTION.search(steps.stderr):
                raise CompileError(
                    f"with {found[0]}, tsvq would write files that no other build can decode. "
                    "Take -ffast-math and its relatives out of CC, CFLAGS, CPPFLAGS and LDFLAGS."
                )

    def compile(self, kernel: Kernel, translated: Extension) -> Path:
        """The kernel's library. Each compiler keeps its own, for all later builds to use."""
        commands = repr([self.compiler.compiler_so, self.compiler.linker_so, sys.version])
        folder = Path("build/objects", hashlib.sha256(commands.encode()).hexdigest()[:8])
        library = folder / f"{kernel.name}.so"
        if not newer_group([*translated.sources, __file__], str(library)):
            return library
        flags = self._flags(kernel.variant, translated.extra_compile_args)
        report_flags = []
        if kernel.variant == "avx2" and not self.is_clang:  # for tools/check_vectorised.py
            report = Path(translated.sources[0]).with_suffix(".report")
            report.unlink(missing_ok=True)
            report_flags = [f"-fopt-info-vec-optimized-missed={report}"]
        objects = self.compiler.compile(
            translated.sources,
            output_dir=str(folder / kernel.variant),
            macros=[("VECTOR_LANES", str(VECTOR_LANES.get(kernel.variant, 4)))],
            include_dirs=[sysconfig.get_path("include")],
            extra_postargs=flags + report_flags,
        )
        link_flags = CHECKED_FLAGS if kernel.variant == "checked" else []
        self.compiler.link_shared_object(objects, str(library), extra_postargs=link_flags)
        return library

    def _flags(self, variant: str, kernel_flags: list[str]) -> list[str]:
        """The flags at the top of a kernel's own file tune GCC, and are not for Clang."""
        if variant == "checked":
            return COMMON_FLAGS + CHECKED_FLAGS
        tuning = self._clang_flags if self.is_clang else GCC_FLAGS + kernel_flags
        instructions = X86_FLAGS.get(variant, [])
        if not self.has_only_x86:
            instructions = [word for flag in instructions for word in ("-Xarch_x86_64", flag)]
        return COMMON_FLAGS + FAST_FLAGS + tuning + instructions


def kernels(toolchain: Toolchain) -> list[Kernel]:
    usual = "base avx2 avx512" if toolchain.has_x86 else "base"
    variants = os.environ.get("TSVQ_BUILD", usual).split()
    paths = sorted(Path("tsvq_codec").rglob("*_kernel.py"))
    modules = [".".join(path.with_suffix("").parts) for path in paths]
    modules.remove(CPU_KERNEL)
    # These two are loaded before the variant is known.
    first = [Kernel("base", CPU_KERNEL), Kernel("base", SHARED_KERNEL)] if variants else []
    return first + [
        Kernel(variant, module)
        for variant in variants
        for module in (AVX512_KERNELS if variant == "avx512" else modules)
    ]


def translate(modules: set[str], checked: bool) -> dict[str, Extension]:
    """Have Cython write the C of each module, which all variants but the checked one share."""
    folder = Path("build", "checked" if checked else "fast")
    folder.mkdir(parents=True, exist_ok=True)
    sources = {module: module.replace(".", "/") + ".py" for module in modules}
    if SHARED_KERNEL in sources:
        sources[SHARED_KERNEL] = str(folder / "shared_kernel.c")
    Errors.LEVEL = 3  # or it warns at each function of the implicit noexcept
    translated = cythonize(
        [Extension(module, [source]) for module, source in sorted(sources.items())],
        build_dir=str(folder),
        shared_utility_qualified_name=SHARED_KERNEL,
        nthreads=os.cpu_count() if len(modules) > 1 else 0,
        quiet=True,
        compiler_directives={
            "language_level": 3,
            "boundscheck": checked,
            "initializedcheck": checked,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            # A C function raises nothing unless it says so; see tests/test_kernels.py.
            "legacy_implicit_noexcept": True,
            "show_performance_hints": False,
        },
    )
    return {extension.name: extension for extension in translated}


class BuildKernels(build_ext):
    """Compiles what has changed, on all cores."""

    def build_extensions(self) -> None:
        TOOLCHAIN.refuse_inexact_arithmetic()
        for checked in (False, True):
            chosen = [each for each in self.extensions if (each.variant == "checked") == checked]
            if not chosen:
                continue
            translated = translate({kernel.module for kernel in chosen}, checked)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(self._build, chosen, [translated[each.module] for each in chosen]))

    def _build(self, kernel: Kernel, translated: Extension) -> None:
        install(TOOLCHAIN.compile(kernel, translated), self.get_ext_fullpath(kernel.name))

    def copy_extensions_to_source(self) -> None:
        for kernel in self.extensions:
            name = self.get_ext_filename(kernel.name)
            install(Path(self.build_lib, name), name)


def install(library: Path, name: str) -> None:
    """As a new file, since a running program may have the old one mapped."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).unlink(missing_ok=True)
    shutil.copy(library, name)


if __name__ == "__main__":  # Cython's worker processes may import this file
    TOOLCHAIN = Toolchain()
    setup(ext_modules=kernels(TOOLCHAIN), cmdclass={"build_ext": BuildKernels})
