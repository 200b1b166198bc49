"""What the two lossless JPEGs share. Bits are strings of "0" and "1"."""


def lowest_bits(number, count):
    return f"{number % 2**count:0{count}b}" if count else ""


def with_restarts(code_interval, rows, restart_rows):
    step, data = restart_rows or len(rows), b""
    for number, top in enumerate(range(0, len(rows), step)):
        if number:
            data += bytes([0xFF, 0xD0 + (number - 1) % 8])
        data += code_interval(rows[top : top + step])
    return data
