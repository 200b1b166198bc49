# mypy: ignore-errors
"""Asks the CPU which instructions it has."""


def best_variant() -> str:
    if not HAS_AVX2:  # noqa: F821
        return "base"
    return "avx512" if HAS_AVX512 else "avx2"  # noqa: F821
