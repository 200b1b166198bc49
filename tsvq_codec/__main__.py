"""Runs the command as ``python -m tsvq_codec``."""

from tsvq_codec.cli import main

main()
