"""Tables for the terminal."""

from collections.abc import Container, Iterator, Sequence


def aligned(rows: Sequence[Sequence[str]], number_columns: Container[int]) -> Iterator[str]:
    """A line for each row. Numbers are set to the right, and the other cells to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if column in number_columns else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
