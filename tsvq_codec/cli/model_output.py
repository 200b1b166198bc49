"""What train and prune share: writing a model, and saying what it is."""

import click

from tsvq_codec.cli.batches import PATH
from tsvq_codec.cli.console import print_json, say
from tsvq_codec.models.model import Model
from tsvq_codec.storage.new_file import write_bytes

output_option = click.option(
    "-o", "--output", type=PATH, required=True, metavar="MODEL", help="The model file to write."
)


def save_and_report(
    model: Model,
    source: str | list[str],
    output: str,
    notices: list[str],
    force: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    write_bytes(output, model.data, force=force)
    leaves, depth, rate, psnr = (
        model.facts[name] for name in ("leaves", "depth", "bits_per_pixel", "psnr")
    )
    if as_json:
        fields = {"input": source, "output": output, "model": model.id, "vectors": model.kind}
        sizes = {"bytes_out": len(model.data), "leaves": leaves, "depth": depth}
        print_json(
            fields | sizes | {"bpp": rate, "psnr": psnr, "notices": notices}, err=output == "-"
        )
    elif not quiet:
        for notice in notices:
            say(notice)
        coded = model.facts.get("entropy_bpp")
        say(
            f"{output}: {model.kind} model {model.id}, {leaves:,} leaves, depth {depth},"
            f" {rate:.3f} bpp{'' if coded is None else f' ({coded:.3f} entropy-coded)'},"
            f" {'exact' if psnr is None else f'PSNR {psnr:.2f} dB'} on the training sample"
        )
