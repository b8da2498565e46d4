"""Maps from an embedding to the long vector that is discretised."""
