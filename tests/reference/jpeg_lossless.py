"""The encoder of docs/format/jpeg-lossless.md. Slow and plain on purpose."""

from tests.reference.scans import lowest_bits, with_restarts


def encode(fields, values):
    data, coded = b"", 0
    while coded < values.shape[2]:
        channels = list(fields.counted())
        data += scan(fields, values[:, :, channels])
        coded += len(channels)
    return data


def read_table(fields):
    codes, code = {}, 0
    for length, count in enumerate(fields.raw(16), start=1):
        for symbol in fields.raw(count):
            codes.setdefault(symbol, lowest_bits(code, length))
            code += 1
        code *= 2
    return codes


def scan(fields, values):
    precision, shift, predictor, restart_rows = (fields.unsigned() for _ in range(4))
    padding_bit, difference_bits, wide, signed = (fields.unsigned() for _ in range(4))
    flip, middle = (0, 2**15, 2**7, 2**7)[signed], 2 ** (precision - shift - 1)
    first_prediction = middle + 128 if signed == 2 else middle ^ flip
    tables = [read_table(fields) for _ in range(values.shape[2])]

    def predict(rows, y, x, k):
        if y == 0:
            return rows[y][x - 1][k] if x else first_prediction
        if x == 0:
            return rows[y - 1][x][k]
        a, b, c = rows[y][x - 1][k], rows[y - 1][x][k], rows[y - 1][x - 1][k]
        return [a, b, c, a + b - c, a + (b - c) // 2, b + (a - c) // 2, (a + b) // 2][predictor - 1]

    def interval(rows):
        bits, half = "", 2 ** (difference_bits - 1)
        for y, row in enumerate(rows):
            for x, pixel in enumerate(row):
                for k, value in enumerate(pixel):
                    d = (value - predict(rows, y, x, k) + half) % (2 * half) - half
                    category = min(abs(d).bit_length(), 16)
                    bits += tables[k].get(category, "")
                    if category < 16 or wide:
                        bits += lowest_bits(d - 1 if d < 0 else d, category)
        bits += str(padding_bit) * (-len(bits) % 8)
        data = bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits), 8))
        return data.replace(b"\xff", b"\xff\0")

    return with_restarts(interval, ((values >> shift) ^ flip).tolist(), restart_rows)
