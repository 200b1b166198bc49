"""Takes a .tsvq file apart and puts it together with fresh checksums, to get past them."""

from tsvq_codec.archive.container import Container, file_header, frame


def take_apart(data):
    """The kind, and the arguments of `frame` for each record."""
    container = Container.of_bytes(data)
    names = ("number", "holds", "table", "chunked", "last")
    return container.kind, [
        {"body": bytes(container.body(record)), **{name: getattr(record, name) for name in names}}
        for record in container.records()
    ]


def put_together(kind, records):
    parts = [part for record in records for part in frame(kind, **record)]
    return b"".join([file_header(kind), *parts])
