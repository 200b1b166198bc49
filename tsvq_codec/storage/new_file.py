"""The old name of `Location.write_bytes`."""

from tsvq_codec.storage.locate import locate


def write_bytes(name: str, data: bytes, *, force: bool = False) -> None:
    locate(name).write_bytes(data, force=force)
