"""`encode`: from inputs to archives, without ever dropping an only copy."""
