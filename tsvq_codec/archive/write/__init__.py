"""From files to records. `packer.pack` is the way in."""
