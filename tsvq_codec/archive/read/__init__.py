"""From records to files. `reader.Archive` and `unpacker.Unpacker` are the ways in."""
