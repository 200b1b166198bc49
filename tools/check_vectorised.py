"""Fails if GCC has not vectorised a loop that a kernel marks with the comment `# vectorised`.

    python tools/check_vectorised.py [KERNEL.py ...]

It reads the reports that GCC wrote while it built the avx2 variant. Where a loop is compiled
several times, for several types or callers, every copy must be vectorised.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

MARK = re.compile(r"#.*\bvectorised$")
GENERATED = Path("build/fast")
_SOURCE_LINE = re.compile(r'\s*/\* "(.+)":(\d+)$')  # Cython writes this above a statement's C
_VERDICT = re.compile(r":(\d+):\d+: (optimized: loop vectorized|missed: couldn't vectorize loop)")


def marked_lines(kernel: Path) -> list[int]:
    lines = kernel.read_text().splitlines()
    return [
        number
        for number, line in enumerate(lines, 1)
        if MARK.search(line) and line.lstrip().startswith(("for ", "while "))
    ]


def verdicts(kernel: Path) -> dict[int, list[bool]]:
    """For the line of each loop, whether each of its copies was vectorised."""
    origins, origin = {}, 0
    for number, line in enumerate((GENERATED / kernel).with_suffix(".c").open(), 1):
        if found := _SOURCE_LINE.match(line):
            origin = int(found[2]) if found[1] == kernel.as_posix() else 0
        origins[number] = origin
    result = defaultdict(list)
    for line in (GENERATED / kernel).with_suffix(".report").read_text().splitlines():
        if (found := _VERDICT.search(line)) and line[: found.start()].endswith(f"{kernel.stem}.c"):
            result[origins[int(found[1])]].append(found[2].startswith("optimized"))
    return result


def faults(kernel: Path) -> Iterator[str]:
    report = (GENERATED / kernel).with_suffix(".report")
    if not report.exists() or report.stat().st_mtime < kernel.stat().st_mtime:
        yield f"{kernel}: its report is missing or out of date: run 'make build' with GCC on x86-64"
        return
    copies = verdicts(kernel)
    for line in marked_lines(kernel):
        if not copies[line]:
            yield f"{kernel}:{line}: the vectoriser saw no loop here, so it was unrolled or removed"
        elif not all(copies[line]):
            missed = copies[line].count(False)
            yield f"{kernel}:{line}: not vectorised, in {missed} of {len(copies[line])} copies"


def main(*names: str) -> int:
    paths = map(Path, names) if names else sorted(Path("tsvq_codec").rglob("*_kernel.py"))
    kernels = [path for path in paths if marked_lines(path)]
    found = [fault for kernel in kernels for fault in faults(kernel)]
    loops = sum(len(marked_lines(kernel)) for kernel in kernels)
    print(*found, f"{loops} marked loops in {len(kernels)} kernels, {len(found)} faults", sep="\n")
    return 1 if found or not loops else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
