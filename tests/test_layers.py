"""A package imports only those before it in docs/architecture.md, and no module is in a cycle."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.command import ROOT

SOURCE = ROOT / "tsvq_codec"
TABLE = (
    (ROOT / "docs/architecture.md").read_text().partition("## Packages")[2].partition("\n## ")[0]
)
ORDER = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", TABLE, re.MULTILINE)))


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in SOURCE.rglob("*.py")}


def imported_modules(path):
    """Wherever the import stands: at the top, in a function, or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            module = node.module.removeprefix("cython.cimports.")
            for alias in node.names:
                yield f"{module}.{alias.name}" if f"{module}.{alias.name}" in MODULES else module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imported_packages(path):
    for name in imported_modules(path):
        parts = name.split(".")
        if parts[0] == "tsvq_codec" and len(parts) > 1 and parts[1] in ORDER:
            yield parts[1]


def test_no_module_is_in_a_cycle():
    """The package's own `__init__` names what it exports, and imports none of that until asked."""
    graph = {
        name: set(imported_modules(path)) - {name, "tsvq_codec"} for name, path in MODULES.items()
    }
    TopologicalSorter(graph).prepare()  # It raises CycleError, which lists the modules.


def test_only_storage_touches_a_file_system():
    """Others read just the package's own files and the system's, or let SQLite open its file."""
    pattern = re.compile(
        r"\b(os\.(open|listdir|scandir|stat|walk|path\.)|shutil\.|tempfile\b)"
        r"|\.(is_dir|is_file|iterdir|rglob|mkdir|unlink|write_text|read_text)\(|(?<!click\.)\bPath\("
    )
    found = {
        name.removeprefix("tsvq_codec.")
        for name, path in MODULES.items()
        if ".storage." not in name and pattern.search(path.read_text())
    }
    assert found <= {
        "kernels",
        "threads",
        "models.builtin",
        "cli",
        "catalog.database",
        "formats.dicom.plugins",
    }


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
