"""Compile every ``*_kernel.py`` once for each instruction set; see ``tsvq_codec/kernels.py``."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

X86 = platform.machine().lower() in ("x86_64", "amd64")
SHARED = "tsvq_codec.shared_kernel"  # Cython's own support code, generated once for all kernels

# Decoded pixels must not depend on the compiler, so a multiply is never fused with an add.
COMMON_FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"]
FAST_FLAGS = [
    "-O3",
    "-g0",
    # GCC vectorises a loop only once it has unrolled those inside, and not if it has merged two.
    "--param=max-completely-peeled-insns=4000",
    "--param=unroll-jam-max-unroll=0",
]
VARIANT_FLAGS = {
    "base": FAST_FLAGS,
    "avx2": [*FAST_FLAGS, "-mavx2", "-mbmi2"],
    "avx512": [
        *FAST_FLAGS,
        "-mavx512f",
        "-mavx512bw",
        "-mavx512vl",
        "-mbmi2",
        "-mprefer-vector-width=512",
    ],
    "checked": ["-O1", "-g1", "-fsanitize=address,bounds,integer-divide-by-zero"],
}
VECTOR_LANES = {"avx2": 8, "avx512": 16}  # floats in a register; else 4
HAS_AVX2 = '(__builtin_cpu_supports("avx2")&&__builtin_cpu_supports("bmi2"))' if X86 else "0"
AVX512_TESTS = [f'__builtin_cpu_supports("avx512{part}")' for part in ("f", "bw", "vl")]
HAS_AVX512 = f"({'&&'.join(AVX512_TESTS)})" if X86 else "0"
# Only these gain enough from AVX-512 to be built for it as well, along with the AVX2 variant.
AVX512_KERNELS = [
    "tsvq_codec/codecs/tree/estimator_kernel.py",
    "tsvq_codec/codecs/lossless/detail_kernel.py",
    "tsvq_codec/codecs/lossless/local_fit_kernel.py",
    "tsvq_codec/codecs/lossless/network_kernel.py",
    "tsvq_codec/codecs/transform/context_kernel.py",
    "tsvq_codec/codecs/transform/network_kernel.py",
    "tsvq_codec/codecs/transform/encode/trellis_kernel.py",
    "tsvq_codec/vectors/rows_kernel.py",
]


def extensions(variant: str) -> list[Extension]:
    checked = variant == "checked"
    folder = Path("build", "checked" if checked else "fast")
    modules = [
        Extension(".".join(path.with_suffix("").parts), [str(path)])
        for path in sorted(Path("tsvq_codec").rglob("*_kernel.py"))
        if variant != "avx512" or path.as_posix() in AVX512_KERNELS
    ]
    folder.mkdir(parents=True, exist_ok=True)
    if variant == "base":
        modules.append(Extension(SHARED, [str(folder / "shared_kernel.c")]))
    modules = cythonize(
        modules,
        build_dir=str(folder),
        shared_utility_qualified_name=SHARED,
        quiet=True,
        compiler_directives={
            "language_level": 3,
            "boundscheck": checked,
            "initializedcheck": checked,
            "wraparound": False,
            "cdivision": True,
            "show_performance_hints": False,
        },
    )
    flags = COMMON_FLAGS + VARIANT_FLAGS[variant]
    return [
        Extension(
            f"tsvq_codec._compiled.{variant}.{module.name.removeprefix('tsvq_codec.')}",
            module.sources,
            depends=["setup.py"],
            define_macros=[
                ("CPU_HAS_AVX2", HAS_AVX2),
                ("CPU_HAS_AVX512", HAS_AVX512),
                ("VECTOR_LANES", str(VECTOR_LANES.get(variant, 4))),
            ],
            extra_compile_args=flags + module.extra_compile_args,
            extra_link_args=flags,
        )
        for module in modules
    ]


class BuildVariants(build_ext):
    """Builds the variants one after another, since they share object files' names."""

    def build_extensions(self) -> None:
        everything, self.parallel = self.extensions, os.cpu_count()
        for variant in VARIANTS:
            self.extensions = [e for e in everything if e.name.split(".")[2] == variant]
            super().build_extensions()
        self.extensions = everything

    def copy_extensions_to_source(self) -> None:
        for extension in self.extensions:
            Path(self.get_ext_filename(extension.name)).parent.mkdir(parents=True, exist_ok=True)
        super().copy_extensions_to_source()


VARIANTS = os.environ.get("TSVQ_BUILD", "base avx2" if X86 else "base").split()
if "avx2" in VARIANTS:
    VARIANTS.append("avx512")
setup(
    ext_modules=[extension for variant in VARIANTS for extension in extensions(variant)],
    cmdclass={"build_ext": BuildVariants},
)
