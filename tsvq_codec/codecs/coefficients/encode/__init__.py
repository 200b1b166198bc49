"""The encoder's side of the coefficient codec, which is free to change."""
