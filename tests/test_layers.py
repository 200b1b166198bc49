"""A package imports only those before it, as docs/architecture.md lists them."""

import ast
import re

import pytest

from tests.command import ROOT

SOURCE = ROOT / "tsvq_codec"
TABLE = (
    (ROOT / "docs/architecture.md").read_text().partition("## Packages")[2].partition("\n## ")[0]
)
ORDER = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", TABLE, re.MULTILINE)))


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in names:
            parts = name.removeprefix("cython.cimports.").split(".")
            if parts[0] == "tsvq_codec" and len(parts) > 1 and parts[1] in ORDER:
                yield parts[1]


def test_the_page_lists_every_package():
    packages = {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    assert packages <= set(ORDER)


@pytest.mark.parametrize("path", sorted(SOURCE.glob("[a-z]*")), ids=lambda path: path.name)
def test_imports_go_one_way(path):
    """The small modules at the top are in no row, and may import no package at all."""
    allowed = ORDER[: ORDER.index(path.stem) + 1] if path.stem in ORDER else []
    files = path.rglob("*.py") if path.is_dir() else [path] * (path.suffix == ".py")
    for file in files:
        assert set(imported_packages(file)) <= set(allowed), file
