"""`tsvq info`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from tsvq_codec.archive.check import coded_groups
from tsvq_codec.batch.inputs import failure
from tsvq_codec.batch.verify import describe_file
from tsvq_codec.cli.batches import PATH, load_model
from tsvq_codec.cli.console import force_option, json_option, print_json, printable
from tsvq_codec.cli.reporting import report_failure
from tsvq_codec.errors import ModelError, TsvqError, UsageError
from tsvq_codec.models.builtin import builtin_model
from tsvq_codec.storage.locate import shown

_LABELS = {
    "bytes_in": "bytes",
    "bytes_out": "restored bytes",
    "ratio": "coded pixels ratio",
    "bpp": "bits a pixel",
}


@click.command("info")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option(
    "-v", "--verbose", is_flag=True, help="List an archive's files, and the share of tree paths."
)
@click.option("-m", "--model", type=PATH, metavar="MODEL", help="For -v, the model if not found.")
@click.option("--picture", type=PATH, metavar="FILE.png", help="Draw a model's trees.")
@force_option
@json_option
def command(
    paths: tuple[str, ...],
    verbose: bool,
    model: str | None,
    picture: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Describe .tsvq files and models.

    All checksums are checked. Without -v nothing is decoded, and no model is needed.
    """
    if picture is not None:
        _draw(paths, picture, force)
    failed = False
    for path in paths:
        try:
            facts = describe_file(path)
            if verbose and facts["kind"] != "model" and path != "-":
                facts |= _share_of_tree_paths(path, facts["model"], model)
        except (OSError, TsvqError) as error:
            report_failure(failure(shown(path), error), as_json)
            failed = True
            continue
        if as_json:
            print_json(facts)
        else:
            click.echo("\n".join(map(printable, _lines(facts, verbose))))
    sys.exit(failed)


def _share_of_tree_paths(path: str, model_id: str | None, model: str | None) -> dict[str, float]:
    """Nothing, unless a pixels or residuals model coded the file, and that model is found."""
    if model_id is None or builtin_model(model_id):
        return {}
    from tsvq_codec.archive.archive import open_archive
    from tsvq_codec.evaluation.inspection import path_bits

    with open_archive(path, load_model(model)) as archive, suppress(ModelError):
        counts = (path_bits(group, archive.find_model) for group in coded_groups(archive))
        if found := [count for count in counts if count]:
            in_paths, in_all = map(sum, zip(*found, strict=True))
            return {"tree_path_share": in_paths / in_all}
    return {}


def _draw(paths: tuple[str, ...], picture: str, force: bool) -> None:
    from tsvq_codec.cli.outputs import check_drawing, write_drawing
    from tsvq_codec.evaluation.tree_picture import draw_model

    check_drawing(picture, force, paths)
    if len(paths) > 1 or not (model := load_model(paths[0])):
        raise UsageError("--picture draws one model")
    write_drawing(picture, draw_model(model), force, paths)


def _lines(facts: dict[str, Any], verbose: bool) -> Iterator[str]:
    yield facts.pop("input")
    contents, training = facts.pop("contents", []), facts.pop("facts", {})
    if facts["kind"] != "model" and facts["bpp"] is None:
        facts["ratio"] = None  # No pixels are coded.
    if "tree_path_share" in facts:
        facts["tree paths"] = f"{facts.pop('tree_path_share'):.1%} of the coded bits"
    for key, value in (("kind", facts.pop("kind")), *facts.items(), *training.items()):
        if value is not None and value != []:
            label = key.upper() if key in ("psnr", "rmse") else _LABELS.get(key, key)
            yield f"  {label.replace('_psnr', ' PSNR').replace('_', ' '):<18} {_text(value)}"
    if verbose:
        for file in contents:
            yield f"  {file['mode']:<9}{file['bytes']:>15,}  {file['name']}"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(part)}" for key, part in value.items())
    if isinstance(value, list):
        shown = ", ".join(map(_text, value[:8]))
        return f"[{shown}{f', and {len(value) - 8} more' if len(value) > 8 else ''}]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.5g}" if isinstance(value, float) else str(value)
