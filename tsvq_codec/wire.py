"""The fields that headers are made of: variable-length integers and counted bytes."""

from tsvq_codec.errors import FormatError

Bytes = bytes | bytearray | memoryview
_ENDS_EARLY = "truncated: the data ends early"


class Writer:
    """Appends fields to `data`."""

    def __init__(self) -> None:
        self.data = bytearray()

    def unsigned(self, *values: int) -> None:
        """LEB128: seven bits a byte, lowest first."""
        for value in values:
            while value > 0x7F:
                self.data.append(value & 0x7F | 0x80)
                value >>= 7
            self.data.append(value)

    def signed(self, *values: int) -> None:
        self.unsigned(*(2 * value if value >= 0 else -2 * value - 1 for value in values))

    def raw(self, data: Bytes) -> None:
        self.data += data

    def counted(self, data: Bytes) -> None:
        self.unsigned(len(data))
        self.data += data


class Reader:
    """Takes a `Writer`'s fields back, and checks each number against the range it may have."""

    def __init__(self, data: Bytes) -> None:
        self._data = memoryview(data)
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def unsigned(self, most: int = (1 << 63) - 1, least: int = 0) -> int:
        value = 0
        for shift in (0, 7, 14, 21, 28, 35, 42, 49, 56):
            try:
                byte = self._data[self.position]
            except IndexError:
                raise FormatError(_ENDS_EARLY) from None
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                if least <= value <= most:
                    return value
                break
        raise FormatError("damaged: a number is out of range")

    def signed(self, least: int, most: int) -> int:
        folded = self.unsigned()
        value = -(folded + 1) // 2 if folded & 1 else folded // 2
        if not least <= value <= most:
            raise FormatError("damaged: a number is out of range")
        return value

    def raw(self, count: int) -> memoryview:
        start, end = self.position, self.position + count
        if end > len(self._data):
            raise FormatError(_ENDS_EARLY)
        self.position = end
        return self._data[start:end]

    def counted(self) -> memoryview:
        return self.raw(self.unsigned())

    def rest(self) -> memoryview:
        return self.raw(self.remaining)

    def end(self) -> None:
        if self.remaining:
            raise FormatError("damaged: bytes are left over")
