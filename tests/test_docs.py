"""Runs each page's `sh` and `python` examples in order, and follows its links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import ROOT, SAMPLES, environment

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_examples(page, here):
    shutil.copytree(SAMPLES, "sample_images")
    (here / "bin").mkdir()
    (here / "bin/tsvq").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tsvq_codec "$@"\n')
    (here / "bin/tsvq").chmod(0o755)
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        else:
            folders = [here / "bin", Path(sys.executable).parent, os.environ["PATH"]]
            shell = environment(PATH=":".join(map(str, folders)))
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], env=shell, check=True)


# The recipes need servers, and are run by tests/batch/test_recipes.py.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name != "recipes.md"], ids=lambda page: page.name
)
def test_examples_run(page, here):
    run_examples(page, here)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
