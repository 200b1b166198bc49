"""How the codecs cut a picture into tiles, stripes and segments. This is part of the format."""


def even_ranges(total: int, parts: int) -> list[range]:
    """Cut `range(total)` into parts whose lengths differ by at most one."""
    return [range(total * part // parts, total * (part + 1) // parts) for part in range(parts)]
