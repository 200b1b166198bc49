"""What train and prune share: writing a model, and saying what it is."""

import click

from tsvq_codec.cli.batches import PATH
from tsvq_codec.cli.console import print_json, say
from tsvq_codec.models.model import Model
from tsvq_codec.storage.locate import locate, shown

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
    locate(output).write_bytes(model.data, force=force)
    facts = model.facts
    if as_json:
        fields = {
            "input": shown(source) if isinstance(source, str) else list(map(shown, source)),
            "output": shown(output),
            "model": model.id,
            "vectors": model.kind,
            "bytes_out": len(model.data),
            "leaves": facts.get("leaves"),
            "depth": facts.get("depth"),
            "bpp": facts.get("bits_per_pixel"),
            "psnr": facts.get("psnr"),
            "held_back": facts.get("held_back"),
            "notices": notices,
        }
        print_json(fields, err=output == "-")
    elif not quiet:
        for line in (*notices, f"{shown(output)}: {_description(model)}", *_held_back_lines(model)):
            say(line)


def _description(model: Model) -> str:
    facts, parts = model.facts, [f"{model.kind} model {model.id}", f"{len(model.data):,} bytes"]
    if "classes" in facts:
        parts.append(f"{facts['classes']} {'class' if facts['classes'] == 1 else 'classes'}")
    if "leaves" in facts:
        parts.append(f"{facts['leaves']:,} leaves, depth {facts['depth']}")
    if "classes" in facts:
        return ", ".join([*parts, f"for {facts['rate']:g} bpp"])
    rate = f"{facts['bits_per_pixel']:.3f} bpp"
    if "entropy_bpp" in facts:
        rate += f" ({facts['entropy_bpp']:.3f} entropy-coded)"
    return ", ".join([*parts, rate, f"{_quality(facts['psnr'])} on the training sample"])


def _quality(psnr: float | None) -> str:
    return "exact" if psnr is None else f"PSNR {psnr:.2f} dB"


def _held_back_lines(model: Model) -> list[str]:
    if "held_back" not in model.facts:
        return []
    if (held := model.facts["held_back"]) is None:
        return ["There were too few images to hold any back, so the model is untested."]
    images = "1 image" if held["images"] == 1 else f"{held['images']} images"
    whose = "of other patients" if held["by_patient"] else "perhaps of the same patients"
    excess = held["bytes"] / held["built_in_bytes"] - 1
    verdict = "The model never repays its own size: the built-in codec's files are no larger."
    if held["repaid_after"] is not None:
        verdict = f"The model repays its own size after {held['repaid_after']:,} such images."
        if model.kind != "transform":
            verdict = f"At this rate the trees write the smaller files. {verdict}"
    return [
        f"Held back: {images}, {whose}; {held['bpp']:.3f} bpp, {_quality(held['psnr'])}.",
        f"At equal error: {held['bytes']:,} bytes with this model, and {held['built_in_bytes']:,}"
        f" with the built-in transform codec ({excess:+.1%}).",
        verdict,
    ]
