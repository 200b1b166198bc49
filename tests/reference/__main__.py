"""Restores a .tsvq file without tsvq. It needs only Python, NumPy and Zstandard, and is slow.

Run it in the folder of the source package, whose format pages and built-in models it reads. A
folder comes back as a folder, a file as a file, and an array as a .npy file. Only their owner may
read them: permissions and times are not restored.
"""

import argparse
import io
import os
import shutil
import sys
from pathlib import Path

import numpy as np

from tests.reference import container


def restore(archive, output, model_files):
    """Nothing is written until all is decoded and checked, and nothing is ever replaced."""
    if os.path.lexists(output):
        raise FileExistsError(f"{output} exists")
    data = archive.read_bytes()
    # A model is named by the first 8 bytes of the hash with which it ends.
    models = {model[-32:-24].hex(): model for model in map(Path.read_bytes, model_files)}
    content = container.decode(data, models)
    if isinstance(content, dict):
        write_folder(output, folders_of(data, content), content)
    elif isinstance(content, np.ndarray):
        buffer = io.BytesIO()
        np.save(buffer, content)
        write_file(output, buffer.getvalue())
    else:
        write_file(output, content)


def folders_of(data, files):
    """The folders below the top one, from the archive's contents, which must list these files."""
    holds, table, _body = next(container.records(data))
    assert holds == container.CONTENTS
    contents = container.unpack(table)
    folder_count, file_count = contents.unsigned(), contents.unsigned()
    folders = [container.read_name(contents) for _ in range(folder_count)]
    assert {contents.counted() for _ in range(file_count)} == set(files)
    return folders[1:]


def write_folder(output, folders, files):
    for name in [*folders, *files]:
        assert not {b"", b".", b".."} & set(name.split(b"/")), f"the name {name!r} is not safe"
    output.mkdir()
    try:
        for name in folders:
            (output / os.fsdecode(name)).mkdir()
        for name, content in files.items():
            write_file(output / os.fsdecode(name), content)
    except BaseException:
        shutil.rmtree(output)
        raise


def write_file(path, content):
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()
        raise


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.reference", description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("output", type=Path, help="must not exist yet")
    parser.add_argument(
        "-m",
        "--model",
        type=Path,
        action="append",
        default=[],
        help="a trained model that it needs",
    )
    arguments = parser.parse_args()
    if sys.flags.optimize:
        parser.error("Python's -O would switch off the checks for damage")
    os.umask(0o077)
    try:
        restore(arguments.archive, arguments.output, arguments.model)
    except OSError as error:
        sys.exit(f"error: {error}")
    except Exception as error:  # the decoder meets damage with plain assertions and lookups
        causes = "is damaged, is of a later version, or needs a model that was not given"
        sys.exit(f"error: {arguments.archive} {causes}: {error!r}")


if __name__ == "__main__":
    main()
