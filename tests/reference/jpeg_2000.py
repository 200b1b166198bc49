"""The encoder of docs/format/jpeg-2000.md, down to its code-blocks. Slow and plain on purpose."""

from itertools import groupby, product

from tests.reference.code_blocks import CodeBlock


def encode(fields, values):
    rows, columns, count = values.shape
    left, tile_left, tile_width, top, tile_top, tile_height = (fields.unsigned() for _ in range(6))
    colour_transform, planes, codings = fields.unsigned(), [], []
    for k in range(count):
        precision, signed = fields.unsigned(), fields.unsigned()
        h = 2 ** (min(precision, 16) - 1)
        plane = values[:, :, k]
        planes.append((plane ^ h) - h if signed else plane - 2 ** (precision - 1))
        codings.append([2 ** fields.unsigned(), 2 ** fields.unsigned(), fields.unsigned()])
        codings[-1].append(fields.counted())
    if colour_transform:
        r, g, b = planes[:3]
        planes[:3] = (r + 2 * g + b) // 4, b - g, r - g
    all_xs, all_ys, data = range(left, left + columns), range(top, top + rows), b""
    for plane, coding in zip(planes, codings, strict=True):
        grid = dict(zip(product(all_ys, all_xs), plane.ravel().tolist(), strict=True))
        for ys, xs in product(
            cut(all_ys, tile_height, tile_top), cut(all_xs, tile_width, tile_left)
        ):
            data += tile(grid, xs, ys, *coding)
    return data


def cut(coordinates, size, origin=0):
    return [list(part) for _, part in groupby(coordinates, lambda at: (at - origin) // size)]


def filter_line(grid, points, first_is_odd):
    if len(points) == 1:
        grid[points[0]] *= 2 if first_is_odd else 1
        return
    for odd in (True, False):
        for n in range(int(odd != first_is_odd), len(points), 2):
            p = grid[points[n - 1 if n > 0 else n + 1]]
            q = grid[points[n + 1 if n + 1 < len(points) else n - 1]]
            grid[points[n]] += -((p + q) // 2) if odd else (p + q + 2) // 4


def tile(grid, xs, ys, block_width, block_height, style, precincts):
    levels, data = len(precincts) - 1, b""
    for level in range(levels):
        step = 2**level
        across, down = [x for x in xs if x % step == 0], [y for y in ys if y % step == 0]
        if across and down:
            for x in across:
                filter_line(grid, [(y, x) for y in down], down[0] // step % 2)
            for y in down:
                filter_line(grid, [(y, x) for x in across], across[0] // step % 2)
    for r, precinct in enumerate(precincts):
        spacing = 2 ** (levels - r + 1) if r else 2**levels
        width, height = (2**log2 * 2 ** (levels - r) for log2 in (precinct % 16, precinct // 16))
        for down, across in product(cut(ys, height), cut(xs, width)):
            for band in ("HL", "LH", "HH") if r else ("LL",):
                band_xs = [x for x in across if x % spacing == (band[0] == "H") * spacing // 2]
                band_ys = [y for y in down if y % spacing == (band[1] == "H") * spacing // 2]
                for block_ys in cut(band_ys, block_height * spacing):
                    for block_xs in cut(band_xs, block_width * spacing):
                        block = [[grid[y, x] for x in block_xs] for y in block_ys]
                        data += CodeBlock(block, band, style).encode()
    return data
