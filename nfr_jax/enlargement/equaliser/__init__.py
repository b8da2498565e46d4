"""The equaliser that needs identities, but no attribute labels."""
