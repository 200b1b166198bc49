"""Random access to an open archive from Python."""
