"""Draws the README's plot: rate and distortion of tsvq and its peers on some folders' images.

python benchmarks/readme_plot.py docs/rate-distortion.png FOLDER...
"""

import argparse
from io import BytesIO

from PIL import Image

import tsvq_codec
from tsvq_codec.evaluation import pictures, wording


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--samples", type=int, default=16, help="groups of slices to code")
    parser.add_argument("--title", default="")
    arguments = parser.parse_args()
    fields = tsvq_codec.evaluate(
        arguments.folders,
        ratios=(8, 10, 15, 20, 30),
        against=True,
        samples=arguments.samples,
        trust=False,
    ).fields
    plot = Image.open(BytesIO(pictures.rate_distortion(fields["results"], arguments.title)))
    plot.convert("RGB").quantize(64).save(arguments.output, optimize=True)
    for row in wording.results_table(fields):
        print(*row, sep="\t")


if __name__ == "__main__":
    main()
