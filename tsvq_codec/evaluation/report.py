"""An evaluation as one HTML page that loads nothing."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape

from tsvq_codec.evaluation import pictures, wording
from tsvq_codec.evaluation.wording import Fields, Table
from tsvq_codec.messages import counted

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>tsvq evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 89em; margin: 2em auto; padding: 0 1em;
       color: #1b1b1b; background: white }
table { margin-bottom: 1em; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .7em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child, .words td { text-align: left }
img { max-width: 100% }
figure { display: inline-block; margin: 0 .5em .5em 0; font-size: 85% }
figure img { display: block; width: 256px; image-rendering: pixelated }
</style>
<h1>tsvq evaluation</h1>"""


def write_report(fields: Fields, crops: list[dict[str, bytes]], names: bool) -> str:
    parts = [
        _HEAD,
        "<h2>What it would save on disk</h2>",
        _paragraph(wording.disk_summary(fields)),
        _table(wording.disk_table(fields)),
        "<h2>The pixels in each mode</h2>",
        _paragraph(wording.summary(fields)),
    ]
    if fields["results"]:
        parts += [
            _table(wording.results_table(fields)),
            _paragraph(wording.results_notes(fields)),
            _image(pictures.rate_distortion(fields["results"]), "PSNR against bits a pixel"),
        ]
    if fields["trust"] is not None:
        parts += _trust(fields["trust"])
    parts.append("<h2>The samples</h2>")
    for number, (sample, own) in enumerate(zip(fields["samples"], crops, strict=True), 1):
        parts += _sample(number, sample, own, names)
    return "\n".join([*parts, "</html>\n"])


def _trust(checks: list[Fields]) -> Iterator[str]:
    yield "<h2>Whether the model can be trusted</h2>"
    for check in checks:
        yield f"<h3>{escape(wording.tree_heading(check))}</h3>"
        findings = (_row("td", finding) for finding in wording.tree_findings(check).items())
        yield f'<table class="words">{"".join(findings)}</table>'
        yield _image(pictures.learning_curve(check), "Held-out distortion against training vectors")
    yield _paragraph([wording.trust_verdict(checks)])


def _sample(number: int, sample: Fields, crops: dict[str, bytes], names: bool) -> Iterator[str]:
    slices, _, rows, columns = sample["shape"]
    title = (
        f"{number}. {sample['kind']}, {counted(slices, 'slice')} of {rows} × {columns},"
        f" standing for {sample['weight']:.0%} of the pixel bytes"
    )
    yield f"<h3>{escape(title)}</h3>"
    if names:
        yield _paragraph([sample["name"].encode(errors="backslashreplace").decode()])
    own = {row["target"]: row for row in sample["results"] if row["codec"] == "tsvq"}
    yield _table(
        [
            ["Target", *own],
            ["Ratio", *(f"{row['ratio']:.2f}" for row in own.values())],
            ["PSNR", *(wording.psnr_text(row["psnr"]) for row in own.values())],
            ["Max error", *(str(row["max_error"]) for row in own.values())],
        ]
    )
    figures = "".join(
        f"<figure>{_image(data, target)}<figcaption>{escape(target)}</figcaption></figure>"
        for target, data in crops.items()
    )
    yield f"<div>{figures}</div>" if figures else _paragraph(["No crops: it may show text."])


def _paragraph(sentences: Iterable[str]) -> str:
    return f"<p>{escape(' '.join(sentences))}</p>"


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"


def _table(table: Table) -> str:
    return f"<table>{_row('th', table[0])}{''.join(_row('td', row) for row in table[1:])}</table>"


def _image(png: bytes, description: str) -> str:
    return (
        f'<img alt="{escape(description)}" src="data:image/png;base64,{b64encode(png).decode()}">'
    )
