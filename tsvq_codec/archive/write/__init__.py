"""From files to frames to records. `packer.pack` is the way in."""
