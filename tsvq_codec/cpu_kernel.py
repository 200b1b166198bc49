# mypy: ignore-errors
"""Asks the CPU which instructions it has."""


def best_variant() -> str:
    return "avx2" if CPU_HAS_AVX2 else "base"  # noqa: F821
