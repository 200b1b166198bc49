"""From records to frames to files. `Assembler` gives one file, and `Restoration` many in turn."""
